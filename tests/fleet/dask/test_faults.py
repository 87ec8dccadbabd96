"""Workers, clients and schedulers that go away."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import dask
import pytest
from distributed import Client

from hostloom.fleet import (
    DaskRunner,
    Fleet,
    HostCompleted,
    RunOptions,
    TaskCancelledError,
    TaskLostError,
    TaskTimeoutError,
    ThreadedRunner,
)
from hostloom.fleet.dask import coordinator
from tests.fleet.dask.clusters import local_client, starts, wait_until_idle
from tests.fleet.rig import eventually, inventory_of


def held(task, marks, free=()):
    """Note the start, then wait for the mark "go"."""
    marks.add(f"start-{task.host.name}-{os.getpid()}-{time.monotonic_ns()}")
    try:
        while task.host.name not in free and "go" not in marks:
            task.checkpoint()
            time.sleep(0.005)
    except TaskCancelledError:
        marks.add(f"cancelled-{task.host.name}")
        raise
    return os.getpid()


def fleet_on(client, count=8, **options):
    """With two workers, one has the even hosts and the other the odd, one at a time."""
    return Fleet(inventory_of(count), DaskRunner(client, ThreadedRunner(1), **options))


def address_of(client, pid):
    return next(address for address, own in client.run(os.getpid).items() if own == pid)


def lost(result):
    return [name for name, each in result.items() if isinstance(each.exception, TaskLostError)]


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def kill(client, pid):
    os.kill(pid, signal.SIGKILL)


def retire(client, pid):
    client.retire_workers([address_of(client, pid)])


@pytest.mark.parametrize("fault", [kill, retire])
def test_a_lost_workers_unfinished_hosts_fail_and_none_starts_twice(marks, fault):
    with local_client() as client:
        handle = fleet_on(client).submit(held, marks=marks, free=["h0"])
        results = handle.results()
        next(results)
        eventually(lambda: {"h1", "h2"} <= starts(marks).keys())
        fault(client, starts(marks)["h2"][0])
        next(results)
        marks.add("go")
        result = handle.result()
        wait_until_idle(client)
    assert lost(result) == list(result.failed_hosts) == ["h2", "h4", "h6"]
    assert all(result[name].exception.started for name in lost(result))  # nobody can tell
    assert {name: len(pids) for name, pids in starts(marks).items()} == dict.fromkeys(
        ["h0", "h1", "h2", "h3", "h5", "h7"], 1
    )


def test_a_finished_shard_that_dask_runs_again_starts_nothing(marks):
    with local_client() as client:
        handle = fleet_on(client, 2).submit(held, marks=marks, free=["h0"])
        eventually(lambda: len(starts(marks)) == 2 and any(client.has_what().values()))
        kill(client, starts(marks)["h0"][0])
        eventually(lambda: not any(client.has_what().values()))
        eventually(lambda: any(client.has_what().values()))  # on the worker that took its place
        marks.add("go")
        assert not handle.result().failed
    assert [len(pids) for pids in starts(marks).values()] == [1, 1]


def test_shards_that_had_not_begun_outlive_the_worker(marks):
    with local_client(workers=1) as client:
        handle = fleet_on(client, 6, shard_size=2).submit(held, marks=marks)
        eventually(lambda: starts(marks))
        [[pid]] = starts(marks).values()
        kill(client, pid)
        marks.add("go")
        result = handle.result()
    assert len(lost(result)) == len(result.failed_hosts) == 2
    assert [len(pids) for pids in starts(marks).values()] == [1] * 5


def test_when_the_scheduler_goes_every_host_gets_a_result_and_no_more_start(marks):
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "3s"})  # or closing takes 30
    with impatient, local_client(workers=1) as client:
        handle = fleet_on(client, 4, shard_size=2).submit(held, marks=marks)
        eventually(lambda: starts(marks))
        client.cluster.sync(client.cluster.scheduler.close)
        result = handle.result()
        [running] = starts(marks)
        eventually(lambda: f"cancelled-{running}" in marks)
    assert running in lost(result)
    assert sorted(each.exception.started for each in result.values()) == [False, False, True, True]
    assert len(starts(marks)) == 1


def test_closing_the_client_ends_the_run(client, marks):
    with Client(client.scheduler.address, set_as_default=False) as own:
        handle = fleet_on(own, 4).submit(held, marks=marks)
        eventually(lambda: len(starts(marks)) == 2)
    assert lost(handle.result()) == ["h0", "h1", "h2", "h3"]
    wait_until_idle(client)
    assert len(starts(marks)) == 2
    with pytest.raises(ConnectionError, match="client is closed"):
        fleet_on(own).run(held, marks=marks)


@contextmanager
def client_process(client, marks, lease):
    script = f"""
import logging, sys
from pathlib import Path
from tests.fleet.dask.test_faults import fleet_on, held
from tests.fleet.rig import Marks
logging.getLogger('hostloom').addHandler(logging.StreamHandler())
try:
    result = fleet_on(sys.argv[1], 4, lease={lease}).run(held, marks=Marks(Path(sys.argv[2])))
except KeyboardInterrupt as interrupt:
    result = interrupt.result
for name, results in result.items():
    print(name, results.exception)
"""
    command = [sys.executable, "-c", script, client.scheduler.address, marks.folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as p:
        try:
            eventually(lambda: len(starts(marks)) == 2)
            yield p
        finally:
            p.kill()


def test_when_the_client_dies_its_shards_stop_without_waiting_for_the_lease(client, marks):
    with client_process(client, marks, lease=3600) as process:
        process.kill()
        eventually(lambda: "cancelled-h0" in marks and "cancelled-h1" in marks)
    wait_until_idle(client)
    assert sorted(starts(marks)) == ["h0", "h1"]


def test_a_silent_client_loses_its_lease_and_is_told_so(client, marks):
    with client_process(client, marks, lease=2) as process:
        with frozen(process.pid):
            eventually(lambda: "cancelled-h0" in marks and "cancelled-h1" in marks)
        lines = process.communicate()[0].splitlines()
    assert len(lines) == 4
    assert all("no word from its client for 2 s" in line or "lost" in line for line in lines)
    assert sorted(starts(marks)) == ["h0", "h1"]


def test_ctrl_c_drains_the_shards_and_keeps_the_results(client, marks):
    with client_process(client, marks, lease=30) as process:
        process.send_signal(signal.SIGINT)
        assert "Ctrl-C again" in process.stderr.readline()
        time.sleep(0.5)  # for the drain to travel: nothing shows that it has arrived
        marks.add("go")
        lines = process.communicate()[0].splitlines()
    drained = "the run was drained before this host started"
    assert lines == ["h0 None", "h1 None", f"h2 {drained}", f"h3 {drained}"]


def test_a_slow_hook_does_not_cost_the_lease(client, marks):
    class Slow:
        def task_instance_started(self, task, host):
            if host.name == "h0":
                time.sleep(3)
                marks.add("go")

    # While h0 waits for its lease to be renewed, the other worker's next shard waits for hosts.
    fleet = fleet_on(client, 6, lease=2, shard_size=1).with_processors([Slow()])
    assert not fleet.run(held, marks=marks, free=["h1", "h2"]).failed


@pytest.mark.parametrize("deadline", ["timeout", "per_host_timeout"])
def test_a_frozen_worker_does_not_hold_up_a_deadline(client, marks, monkeypatch, deadline):
    monkeypatch.setattr(coordinator, "_GRACE", 0.2)
    options = RunOptions(**{deadline: 1})
    with fleet_on(client, 1).stream(held, marks=marks, run_options=options) as events:
        next(events)
        eventually(lambda: starts(marks))
        with frozen(starts(marks)["h0"][0]):
            [end] = events
    assert isinstance(end, HostCompleted)
    assert isinstance(end.result.exception, TaskTimeoutError)
    wait_until_idle(client)


def test_a_missing_batch_loses_its_shard_and_stops_it(client, marks, monkeypatch):
    take = coordinator.Coordinator._take

    def drop_the_first(self, shard, batch):
        if batch.number == 1:
            marks.add("go")
        else:
            take(self, shard, batch)

    monkeypatch.setattr(coordinator.Coordinator, "_take", drop_the_first)
    result = fleet_on(client, 1).run(held, marks=marks)
    assert lost(result) == ["h0"]
    assert "went missing" in str(result["h0"].exception)


def test_a_cluster_without_workers_waits_for_one_or_for_the_timeout(marks):
    marks.add("go")
    with local_client(workers=0) as client:
        result = fleet_on(client, 2, timeout=0.2).run(held, marks=marks)
        assert [each.exception.started for each in result.values()] == [False, False]
        handle = fleet_on(client, 2).submit(held, marks=marks)
        client.cluster.scale(1)
        assert not handle.result().failed


def test_a_worker_that_advertises_a_dns_name_keeps_its_hosts(monkeypatch):
    monkeypatch.setattr(coordinator, "_WATCH_SECONDS", 0.02)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    advertised = {"port": port, "contact_address": f"tcp://localhost:{port}"}
    with local_client(1, processes=False, protocol="tcp", **advertised) as client:
        assert list(client.nthreads()) == [f"tcp://127.0.0.1:{port}"]
        result = Fleet(inventory_of(3), DaskRunner(client)).run(lambda task: time.sleep(0.3))
    assert not result.failed
