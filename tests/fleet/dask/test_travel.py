"""What goes to a shard, and what comes back."""

import errno
import logging
import sys
import threading

import pytest

from hostloom.fleet import (
    Config,
    DaskRunner,
    Fleet,
    GlobalState,
    HostProgress,
    PartialResult,
    Result,
    SubtaskCompleted,
)
from hostloom.fleet.dask import client_connection as client_connection
from hostloom.fleet.dask.messages import WINDOW
from hostloom.inventory import (
    CapabilityConnectionPluginRegister,
    Defaults,
    Group,
    Host,
    Hosts,
    Inventory,
)
from tests.fleet.dask.clusters import wait_until_idle
from tests.fleet.rig import Recorder, eventually, inventory_of, our_threads, subtask


@pytest.fixture
def fleet(client):
    return Fleet(inventory_of(4), DaskRunner(client))


class RefusedError(OSError):
    def __init__(self, host, *, sock=None):
        super().__init__(errno.ECONNREFUSED, f"{host} refused")
        self.host, self.sock = host, sock


class WontLoad:
    def __reduce__(self):
        return int, ("many",)


def test_a_result_that_wont_pickle_fails_its_own_host_and_keeps_the_rest(rig):
    async def edit(task):
        value = threading.Lock() if task.host.name == "h2" else "ok"
        return Result(task.host, value, changed=True, diff="+x")

    async def parent(task):
        await subtask(task, edit)
        return "done"

    events, result = rig.follow(rig.fleet(6), parent)
    assert list(result.failed_hosts) == ["h2"]
    own, edited = result["h2"]
    assert (own.result, edited.changed, edited.diff) == ("done", True, "+x")
    assert "result of edit can't be sent back from its worker: cannot pickle" in str(edited)
    assert sum(isinstance(event, SubtaskCompleted) for event in events) == 6


def test_a_result_that_wont_unpickle_fails_its_own_host(fleet):
    result = fleet.run(lambda task: WontLoad() if task.host.name == "h2" else 1)
    assert list(result.failed_hosts) == ["h2"]
    assert "can't be unpickled here" in str(result["h2"].exception)


def test_progress_is_as_it_was_when_reported_and_never_fails_a_host(fleet):
    def report(task):
        lines = ["a"]
        yield PartialResult(task.host, lines)
        lines.append("b")
        yield PartialResult(task.host, threading.Lock(), percent=50)
        yield PartialResult(task.host, WontLoad())

    with fleet.filter(name="h0").stream(report) as events:
        seen = [e.partial for e in events if isinstance(e, HostProgress)]
    assert [(each.result, each.percent) for each in seen] == [(["a"], None), (None, 50)]
    assert not events.result().failed


@pytest.mark.parametrize("holds_a_lock", [False, True])
def test_an_error_comes_back_whatever_its_constructor_takes(fleet, caplog, holds_a_lock):
    def connect(task):
        sock = threading.Lock() if holds_a_lock else None
        raise RefusedError(task.host, sock=sock) from KeyError("route")

    error = fleet.run(connect)["h1"].exception
    assert (type(error), error.errno) == (RefusedError, errno.ECONNREFUSED)
    assert str(error) == str(RefusedError("h1"))
    assert error.host is fleet.inventory.hosts["h1"]
    assert repr(error.__cause__) == "KeyError('route')"
    logged = [r.getMessage() for r in caplog.records if r.levelno == logging.ERROR]
    assert sum("h1 refused" in line for line in logged) == 1


def test_a_class_from_a_script_comes_back_as_it_is_here(fleet):
    seen = []

    class Reading:
        def note(self):
            seen.append(self)

    reading = fleet.run(lambda task: Reading())["h0"].result
    reading.note()
    assert (type(reading), seen) == (Reading, [reading])


def test_an_exit_in_a_task_is_raised_with_the_results_and_spares_the_worker(fleet):
    with pytest.raises(SystemExit) as raised:
        fleet.run(lambda task: task.host.name == "h1" and sys.exit(3))
    assert raised.value.code == 3
    assert list(raised.value.result.failed_hosts) == ["h1"]


def test_what_cant_be_sent_is_refused_by_name_before_any_host(fleet):
    recorder = Recorder()
    with pytest.raises(TypeError, match="its argument 'guard': cannot pickle"):
        fleet.with_processors([recorder]).run(lambda task, guard: 1, guard=threading.Lock())
    with pytest.raises(TypeError, match=r"use task\.fleet"):
        fleet.run(lambda task: fleet.inventory)
    assert recorder.hooks("h0") == []
    assert not fleet.data.failed_hosts


def test_a_host_whose_data_wont_pickle_fails_alone(fleet, caplog):
    fleet.inventory.hosts["h2"]["guard"] = threading.Lock()
    result = fleet.run(lambda task: 1)
    assert list(result.failed_hosts) == ["h2"]
    assert "data can't be sent" in str(result["h2"].exception)
    assert "unknown outcome" not in caplog.text


def test_a_task_that_wont_load_on_the_worker_fails_its_hosts_with_the_cause(fleet):
    result = fleet.run(lambda task, given: 1, given=WontLoad())
    assert [type(each.exception) for each in result.values()] == [ValueError] * 4


def test_what_a_task_stores_on_its_host_is_there_for_the_next_run(fleet):
    def rotate(task):
        task.host["facts"]["up"] = True
        task.host.password = f"new-{task.host.name}"
        if task.host.name == "h3":
            task.host["guard"] = threading.Lock()

    for host in fleet.inventory.hosts.values():
        host["facts"] = {}
    assert "put in the host's data" in str(fleet.run(rotate)["h3"].exception)
    later = fleet.run(lambda task: (task.host["facts"], task.host.password), on_failed=True)
    assert later["h1"].result == ({"up": True}, "new-h1")
    assert later["h3"].result == ({}, "new-h3")


def test_a_shard_has_only_its_own_hosts_with_what_they_inherit(client):
    defaults = Defaults(username="ops")
    groups = [Group(name, data={"site": name}, defaults=defaults) for name in ("ams", "fra")]
    hosts = [Host(f"h{i}", groups=[groups[i % 2]], defaults=defaults) for i in range(4)]
    config = Config.from_dict(user_defined={"a": 1}, inventory={"options": {"token": "t"}})
    inventory = Inventory(Hosts({host.name: host for host in hosts}), defaults=defaults)
    fleet = Fleet(inventory, DaskRunner(client), config=config, data=GlobalState(dry_run=True))

    def look(task):
        inventory, config = task.fleet.inventory, task.fleet.config
        seen = [*inventory.hosts, *inventory.groups, task.host["site"], task.host.username]
        return seen, task.is_dry_run(), config.user_defined, config.inventory.options

    assert fleet.run(look)["h1"].result == (["h1", "h3", "fra", "fra", "ops"], True, {"a": 1}, {})


class Line:
    capabilities = frozenset({"sync"})

    def open(self, hostname, **parameters):
        self.connection = self

    def close(self):
        self.on_close()


def test_a_plugin_registered_in_code_travels_and_its_connections_close(rig, marks, monkeypatch):
    async def connect(task):
        task.host.get_connection("line").on_close = lambda: marks.add(task.host.name)

    monkeypatch.setitem(CapabilityConnectionPluginRegister.available, "line", Line)
    assert not rig.run(rig.fleet(3), connect).failed
    assert marks.all() == ["h0", "h1", "h2"]


def test_a_flood_of_progress_waits_for_the_client_and_arrives_whole(client, marks):
    count = 2 * (WINDOW + 2) * client_connection._MOST_EVENTS
    seen = []

    def flood(task):
        for number in range(count):
            yield PartialResult(task.host, number)
        marks.add("done")

    class Watcher:
        def task_instance_progress(self, task, host, partial):
            if partial.result == count // 4:
                assert "done" not in marks
            seen.append(partial.result)

    Fleet(inventory_of(1), DaskRunner(client), [Watcher()]).run(flood)
    assert seen == list(range(count))


def test_a_run_leaves_nothing_behind(rig, client):
    def held(dask_scheduler):
        return {*dask_scheduler.extensions["queues"].queues, *dask_scheduler.tasks}

    async def nothing(task): ...

    before, threads = client.run_on_scheduler(held), our_threads()
    rig.run(rig.fleet(50), nothing)
    rig.follow(rig.fleet(50), nothing, lambda event, stream: "leave")
    wait_until_idle(client)
    eventually(lambda: client.run_on_scheduler(held) <= before and our_threads() <= threads)
    eventually(lambda: not any(client.run(lambda: len(our_threads())).values()))


def test_plain_progress_keeps_its_place_among_other_events(fleet):
    def report(task):
        yield PartialResult(task.host, "plain", percent=10)
        yield PartialResult(task.host, ["pickled alone"])
        yield PartialResult(task.host, 3)

    with fleet.filter(name="h0").stream(report) as events:
        seen = [e.partial for e in events if isinstance(e, HostProgress)]
    assert [(each.result, each.percent) for each in seen] == [
        ("plain", 10),
        (["pickled alone"], None),
        (3, None),
    ]
    assert all(each.host is fleet.inventory.hosts["h0"] for each in seen)
