"""`On`: a connection to another host."""

from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Annotated

import pytest

from hostloom import Apply, Connection, Fleet, Host, Lab, On, Ssh, changes
from hostloom.job.running import connections
from tests.job.rig import counting_plugin, fleet_of, job_of

LB = "host0004"


def but_lb(lab, runner=None):
    return Fleet(lab.inventory(), runner).filter(filter_func=lambda host: host.name != LB)


def there(ssh: Annotated[Ssh, On(LB)], name: str) -> str:
    return ssh.run("hostname").stdout.strip()


def here(ssh: Ssh) -> str:
    return ssh.run("hostname").stdout.strip()


def once(ssh: Annotated[Ssh, On(LB)]) -> str:
    return ssh.run("hostname").stdout.strip()


def peers(peer: Annotated[Ssh | None, On(key="peer")] = None) -> str:
    return peer.run("hostname").stdout.strip()


def test_hosts_share_one_login_to_a_host_that_is_not_selected(runner):
    with Lab(4) as lab:
        result = job_of(but_lb(lab, runner()), there, here, once).execute()
        assert lab.hosts[LB].logins == 1
    assert result["there"] == dict.fromkeys(result.hosts, LB)
    assert result["here"] == {name: name for name in result.hosts}
    assert result["once"] == LB


def test_a_key_names_each_hosts_own_other_and_idle_ones_are_closed(monkeypatch):
    monkeypatch.setattr(connections, "_MOST_IDLE", 1)
    with Lab(3) as lab:
        inventory = lab.inventory()
        wanted = dict(zip(inventory.hosts, ["host0002", "host0003", "host0001"], strict=True))
        for name, peer in wanted.items():
            inventory.hosts[name].data["peer"] = peer
        assert job_of(Fleet(inventory), peers).execute()["peers"] == wanted


def test_only_a_change_may_write_there():
    def audit(lb: Annotated[Ssh, On(LB)], name: str) -> None:
        lb.put(b"", f"/tmp/{name}")

    @changes
    def enlist(lb: Annotated[Ssh, On(LB)], name: str) -> None:
        lb.put(b"", f"/tmp/{name}")

    with Lab(4) as lab:
        job = job_of(but_lb(lab), audit, enlist)
        assert len(job.execute(["audit"]).failures) == 3
        assert job.execute(["enlist"], changes=Apply()).ok
        assert "/tmp/host0003" in lab.hosts[LB].files


def test_a_thread_needs_its_changes_context_to_write_there():
    @changes
    def enlist(lb: Annotated[Ssh, On(LB)], name: str) -> None:
        with ThreadPoolExecutor(1) as pool:
            assert "copy_context" in str(pool.submit(lb.put, b"", "/tmp/anyones").exception())
            pool.submit(copy_context().run, lb.put, b"", "/tmp/own").result()

    with Lab(4) as lab:
        assert job_of(but_lb(lab), enlist).execute(changes=Apply()).ok
        assert {"/tmp/own", "/tmp/anyones"} & set(lab.hosts[LB].files) == {"/tmp/own"}


def test_a_refused_login_is_tried_once_and_names_the_other_host(runner):
    with Lab(4) as lab:
        fleet = but_lb(lab, runner(1))
        fleet.inventory.whole.hosts[LB].password = "mistaken"
        failures = job_of(fleet, there).execute().failures.values()
    assert [f"AuthenticationError: on {LB}" in one.message for one in failures] == [True] * 3
    assert len({id(one.error.__context__) for one in failures}) == 1


def test_another_plugin_is_not_shared_between_threads():
    plugin, log = counting_plugin()

    def seen(
        other: Annotated[object, Connection(plugin), On("h0")],
        host: Annotated[Host, On("h0")],
        name: str,
    ) -> str:
        return host.name

    assert job_of(fleet_of(2), seen).execute()["seen"] == {"h0": "h0", "h1": "h0"}
    assert sorted(log) == ["close", "close", "open", "open"]


def number(count: Annotated[int, On("h0")]) -> None: ...


@pytest.mark.parametrize(
    ("function", "data", "words"),
    [
        (there, {"host0003": {}}, "names no known host (did you mean 'host0003'?)"),
        (peers, {"a": {"peer": "b"}}, "names no known host"),
        (peers, {"a": {}}, "needs one host's name"),
        (peers, {"a": {"peer": ["a"]}}, "needs one host's name"),
        (number, {"h0": {"count": 1}}, "goes with a connection"),
    ],
)
def test_the_pre_flight_resolves_it(function, data, words):
    (line,) = job_of(fleet_of(data), function).validate()
    assert words in line


@pytest.mark.parametrize("arguments", [{}, {"host": "a", "key": "b"}, {"host": 1}, {"key": ""}])
def test_it_takes_one_name_or_one_key(arguments):
    with pytest.raises(TypeError, match="On takes"):
        On(**arguments)
