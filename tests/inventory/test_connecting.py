import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hostloom.inventory import (
    CapabilityConnectionPluginRegister,
    ConnectionAlreadyOpen,
    ConnectionCapabilityError,
    ConnectionNotOpen,
    ConnectionOptions,
    ConnectionPluginRegister,
    Host,
    PluginNotRegistered,
    connection_capabilities,
)


class Recording:
    made: list

    def __init__(self):
        self.connection, self.closed = self, None
        self.made.append(self)


class Blocking(Recording):
    def open(self, **parameters):
        self.parameters = parameters

    def close(self):
        self.closed = threading.current_thread()


class Awaiting(Recording):
    capabilities = frozenset({"asyncio"})
    wants_name = True

    async def aopen(self, **parameters):
        self.parameters = parameters
        await asyncio.sleep(0)

    async def aclose(self):
        self.closed = "async"


class Both(Blocking, Awaiting):
    capabilities = frozenset({"sync", "asyncio"})


@pytest.fixture(autouse=True)
def plugins(monkeypatch):
    monkeypatch.setattr(Recording, "made", [], raising=False)
    monkeypatch.setattr(ConnectionPluginRegister, "available", {})
    monkeypatch.setattr(CapabilityConnectionPluginRegister, "available", {})
    ConnectionPluginRegister.register("blocking", Blocking)
    ConnectionPluginRegister.register("legacy", Both)
    CapabilityConnectionPluginRegister.register("awaiting", Awaiting)
    CapabilityConnectionPluginRegister.register("both", Both)


@pytest.fixture
def host():
    options = {"blocking": ConnectionOptions(port=830, extras={"a": 1})}
    return Host("r1", "192.0.2.1", 22, "ops", connection_options=options)


def test_a_connection_opens_once_with_the_hosts_parameters(host):
    opened = host.get_connection("blocking", "config")
    assert host.get_connection("blocking", "config") is opened
    assert opened.parameters == {
        "hostname": "192.0.2.1",
        "port": 830,
        "username": "ops",
        "password": None,
        "platform": None,
        "extras": {"a": 1},
        "configuration": "config",
    }
    with pytest.raises(ConnectionAlreadyOpen, match="blocking"):
        host.open_connection("blocking", None)
    host.close_connection("blocking")
    assert opened.closed
    with pytest.raises(ConnectionNotOpen, match="blocking"):
        host.close_connection("blocking")


@pytest.mark.parametrize(("inherit", "username"), [(True, "ops"), (False, None)])
def test_parameters_given_win(host, inherit, username):
    given = {"port": 1, "default_to_host_attributes": inherit}
    for opened in (
        host.open_connection("blocking", None, **given),
        asyncio.run(host.aopen_connection("awaiting", None, **given)),
    ):
        assert (opened.parameters["port"], opened.parameters["username"]) == (1, username)


def test_the_async_entry_points_mirror_the_sync_ones(host):
    async def main():
        opened = await host.aget_connection("awaiting")
        assert opened.parameters["name"] == "r1"
        with pytest.raises(ConnectionAlreadyOpen):
            await host.aopen_connection("awaiting")
        await host.aclose_connection("awaiting")
        assert opened.closed == "async"
        with pytest.raises(ConnectionNotOpen):
            await host.aclose_connection("awaiting")

    asyncio.run(main())


def test_an_entry_point_must_match_the_plugins_capabilities(host):
    assert connection_capabilities("legacy") == {"sync"}
    assert connection_capabilities("both") == {"sync", "asyncio"}
    with pytest.raises(ConnectionCapabilityError, match=r"await host\.aget_connection"):
        host.get_connection("awaiting")
    with pytest.raises(ConnectionCapabilityError, match="sync only"):
        asyncio.run(host.aget_connection("legacy"))
    with pytest.raises(PluginNotRegistered, match="did you mean 'blocking'"):
        host.get_connection("bloking")
    assert not Recording.made


def test_a_sync_close_leaves_an_async_connection_for_later_and_closes_the_rest(host):
    asyncio.run(host.aget_connection("awaiting"))
    host.get_connection("blocking")
    with pytest.raises(ConnectionCapabilityError, match="aclose_connection"):
        host.close_connections()
    assert list(host.connections) == ["awaiting"]


def test_an_async_close_takes_blocking_plugins_off_the_loop(host):
    legacy, both = host.get_connection("legacy"), host.get_connection("both")
    asyncio.run(host.aclose_connections())
    assert (legacy.closed.daemon, both.closed, host.connections) == (True, "async", {})


@pytest.mark.parametrize(
    "close", [Host.close_connections, lambda host: asyncio.run(host.aclose_connections())]
)
def test_one_failing_close_does_not_keep_the_others_open(host, close):
    host.get_connection("blocking").close = lambda: 1 / 0
    other = host.get_connection("both")
    with pytest.raises(ZeroDivisionError):
        close(host)
    assert other.closed
    assert not host.connections


def test_a_failed_open_leaves_no_connection(host, monkeypatch):
    monkeypatch.setattr(Blocking, "open", lambda self, **_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        host.get_connection("blocking")
    assert not host.connections


def test_racing_threads_share_one_connection_and_close_the_other(host, monkeypatch):
    both_opening = threading.Barrier(2)
    monkeypatch.setattr(Blocking, "open", lambda self, **_: both_opening.wait(30))
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(host.get_connection, ["blocking"] * 2)
    assert first is second
    assert [each for each in Recording.made if not each.closed] == [first]


def test_racing_coroutines_share_one_connection_and_close_the_other(host):
    async def main():
        return await asyncio.gather(*(host.aget_connection("awaiting") for _ in range(3)))

    assert set(asyncio.run(main())) == {each for each in Recording.made if not each.closed}
    assert len(host.connections) == 1


def test_a_cancelled_open_is_closed(host):
    async def main():
        opening = asyncio.create_task(host.aget_connection("awaiting"))
        await asyncio.sleep(0)
        opening.cancel()
        await asyncio.wait([opening])
        assert opening.cancelled()

    asyncio.run(main())
    assert ([each.closed for each in Recording.made], host.connections) == (["async"], {})


def test_a_connection_closes_after_its_plugin_is_deregistered(host):
    opened = asyncio.run(host.aget_connection("awaiting"))
    CapabilityConnectionPluginRegister.deregister("awaiting")
    asyncio.run(host.aclose_connections())
    assert opened.closed == "async"


def test_a_plugin_that_edits_its_extras_changes_no_inventory(monkeypatch):
    class Meddling:
        connection = close = None

        def open(self, extras, **others):
            extras["deep"]["a"].append(2)

    monkeypatch.setitem(ConnectionPluginRegister.available, "meddling", Meddling)
    options = ConnectionOptions(extras={"deep": {"a": [1]}})
    Host("r1", connection_options={"meddling": options}).get_connection("meddling")
    assert options.extras == {"deep": {"a": [1]}}
