"""A fleet's own methods, and what it refuses before any host."""

import asyncio
import threading

import pytest

from hostloom.fleet import (
    AsyncioRunner,
    Config,
    Fleet,
    GlobalState,
    NornirExecutionError,
    Processor,
    RunOptions,
    SerialRunner,
    ThreadedRunner,
)
from hostloom.inventory import CapabilityConnectionPluginRegister, ConnectionPluginRegister, F
from tests.fleet.rig import PATIENCE, Recorder, inventory_of


def name(task):
    return task.host.name


def test_copies_share_the_failed_hosts_and_leave_the_original_alone():
    fleet, recorder = Fleet(inventory_of(3)), Recorder()
    one = fleet.filter(F(name="h1")).with_processors([recorder]).with_runner(SerialRunner())
    assert list(one.run(lambda task: 1 / 0)) == ["h1"]
    assert list(fleet.run(name)) == ["h0", "h2"]
    assert (fleet.processors, type(fleet.runner)) == ([], ThreadedRunner)
    assert recorder.hooks("h0") == []

    one.data.recover_host("h1")
    assert len(fleet.run(lambda task: 1 / 0)) == 3
    one.data.reset_failed_hosts()
    assert fleet.dict()["data"] == {"dry_run": False, "failed_hosts": set()}


def test_a_task_sees_its_fleet_and_the_dry_run_flag():
    fleet = Fleet(inventory_of(1), data=GlobalState(dry_run=True))
    seen = fleet.run(
        lambda task: (task.nornir, task.fleet, task.is_dry_run(), task.is_dry_run(False))
    )
    assert seen["h0"].result == (fleet, fleet, True, False)


def test_raise_on_error_comes_from_the_configuration_unless_given():
    fleet = Fleet(inventory_of(1), config=Config.from_dict(core={"raise_on_error": True}))
    with pytest.raises(NornirExecutionError):
        fleet.run(lambda task: 1 / 0)
    assert fleet.run(lambda task: 1 / 0, raise_on_error=False).failed


def test_a_host_that_changes_its_params_does_not_change_anothers():
    def task(task, vlan):
        task.params["vlan"] += 1
        return vlan

    result = Fleet(inventory_of(3), SerialRunner()).run(task, vlan=10)
    assert [each.result for each in result.values()] == [10, 10, 10]


def test_a_task_may_run_a_fleet_of_its_own():
    inner = Fleet(inventory_of(2), SerialRunner())
    result = Fleet(inventory_of(2)).run(lambda task: (list(inner.run(name)), task.run(name).result))
    assert result["h1"].result == (["h0", "h1"], "h1")


def test_a_host_that_a_started_hook_refused_does_not_run(rig):
    ran = []

    class Guard(Processor):
        def task_instance_started(self, task, host):
            if host.name == "h1":
                raise PermissionError("frozen")

    async def task(task):
        ran.append(task.host.name)

    with pytest.raises(PermissionError) as raised:
        rig.run(rig.fleet(3, processors=[Guard()]), task)
    assert (sorted(ran), list(raised.value.result.failed_hosts)) == (["h0", "h2"], ["h1"])


def test_an_error_in_task_completed_carries_the_results():
    class Late(Processor):
        def task_completed(self, task, result):
            raise OSError

    with pytest.raises(OSError) as raised:
        Fleet(inventory_of(2), processors=[Late()]).run(name)
    assert raised.value.result["h1"].result == "h1"


class Misspelled:
    def task_instance_complete(self, task, host, result): ...


class Awaiting:
    async def task_started(self, task): ...


def one():
    return Fleet(inventory_of(1))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Fleet("inventory/"), "load_inventory"),
        (lambda: one().with_runner(ThreadedRunner), r"write ThreadedRunner\(\)"),
        (lambda: one().with_runner("serial"), "a str is no runner"),
        (lambda: ThreadedRunner(0), "at least 1"),
        (lambda: AsyncioRunner("20"), "whole number"),
        (lambda: SerialRunner(timeout=-1), "zero or more"),
        (lambda: RunOptions(per_host_timeout=float("nan")), "zero or more"),
        (lambda: RunOptions(timeout="5"), "number of seconds"),
        (lambda: one().submit(name, run_options={"timeout": 1}), "takes RunOptions"),
        (lambda: one().run("name"), "a task is a function"),
        (lambda: one().run(lambda: None), "can't be called"),
        (lambda: one().run(lambda task, vlan: None), "missing a required argument: 'vlan'"),
        (lambda: one().run(name, timeout=5), "set deadlines on the runner"),
        (lambda: one().with_processors([Recorder]).run(name), r"write Recorder\(\)"),
        (lambda: one().with_processors([Misspelled()]).run(name), "'task_instance_completed'"),
        (lambda: one().with_processors([Awaiting()]).run(name), "task_started is async"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


class Plain:
    """Closes only when three are closing at once; the first host's then fails to."""

    def open(self, hostname, **parameters):
        self.connection = self
        self.is_open = True

    def close(self):
        self.is_open = False
        if self.together.wait() == 0:
            raise OSError("the peer has gone")


class Awaited:
    capabilities = frozenset({"asyncio"})

    async def aopen(self, **parameters):
        self.connection = self
        self.is_open = True

    async def aclose(self):
        self.is_open = False


@pytest.fixture
def plugins():
    Plain.together = threading.Barrier(3, timeout=PATIENCE)
    ConnectionPluginRegister.register("plain", Plain)
    CapabilityConnectionPluginRegister.register("awaited", Awaited)
    yield
    ConnectionPluginRegister.deregister("plain")
    CapabilityConnectionPluginRegister.deregister("awaited")


@pytest.mark.parametrize("how", ["close_connections", "with"])
def test_closing_reaches_failed_hosts_at_once_and_past_an_error(plugins, how):
    opened, recorder = [], Recorder()

    def connect(task):
        opened.append(task.host.get_connection("plain", task.nornir.config))
        assert task.host.name != "h1"

    fleet = Fleet(inventory_of(3), processors=[recorder])
    fleet.run(connect)
    recorder.calls.clear()
    if how == "with":
        with fleet:
            pass
    else:
        fleet.close_connections()
    assert [each.is_open for each in opened] == [False] * 3
    assert not Plain.together.broken
    assert (fleet.data.failed_hosts, recorder.calls) == ({"h1"}, [])


def test_leaving_an_async_with_block_closes_connections_of_both_kinds(plugins):
    opened = []

    async def connect(task):
        opened.append(await task.host.aget_connection("awaited", task.nornir.config))
        opened.append(task.host.get_connection("plain", task.nornir.config))
        raise OSError

    async def main():
        async with Fleet(inventory_of(3), AsyncioRunner()) as fleet:
            await fleet.arun(connect)
            assert [each.is_open for each in opened] == [True] * 6

    Plain.together = threading.Barrier(1)
    asyncio.run(main())
    assert [each.is_open for each in opened] == [False] * 6


def test_a_connection_that_only_a_loop_can_close_is_not_left_open_in_silence(plugins):
    async def connect(task):
        await task.host.aget_connection("awaited")

    fleet = Fleet(inventory_of(2), AsyncioRunner())
    asyncio.run(fleet.arun(connect))
    with pytest.warns(RuntimeWarning, match="2 hosts still .* h0: .*aclose_connection"):
        fleet.close_connections()
