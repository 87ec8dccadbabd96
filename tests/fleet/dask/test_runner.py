import os
import random
import subprocess
import sys

import pytest

from hostloom.fleet import (
    AsyncioRunner,
    AsyncTaskOnSyncRunError,
    Config,
    DaskRunner,
    Fleet,
    RunOptions,
    SerialRunner,
    StreamingRunner,
    SyncTaskOnAsyncRunError,
    ThreadedRunner,
)
from hostloom.fleet.dask.runner import split
from tests.fleet.dask.clusters import local_client
from tests.fleet.rig import inventory_of


def pid(task):
    return os.getpid()


async def apid(task):
    return os.getpid()


def pids(result):
    return {each.result for each in result.values()}


def test_the_hosts_run_on_every_worker(client):
    runner = DaskRunner(client, SerialRunner())
    assert isinstance(runner, StreamingRunner)
    assert pids(Fleet(inventory_of(40), runner).run(pid)) == set(client.run(os.getpid).values())


def test_shards_are_even_bounded_and_hold_each_host_once():
    chance = random.Random(8)
    for _ in range(300):
        count, threads, most = chance.randint(1, 300), chance.randint(0, 9), chance.randint(1, 50)
        shards = split(range(count), threads, most)
        sizes = [len(shard) for shard in shards]
        assert sorted(host for shard in shards for host in shard) == list(range(count))
        assert 1 <= min(sizes) <= max(sizes) <= min(most, min(sizes) + 1)
        assert len(shards) == count or len(shards) % max(threads, 1) == 0


def test_a_configuration_names_the_cluster_and_the_runner_inside(client):
    inside = {"plugin": "asyncio", "options": {"num_workers": 7, "timeout": 90}}
    options = {"client": client.scheduler.address, "runner": inside, "per_host_timeout": 60}
    config = Config.from_dict(runner={"plugin": "dask", "options": options})
    fleet = Fleet(inventory_of(4), config=config)
    assert (fleet.runner.runner.num_workers, fleet.runner.run_options) == (7, RunOptions(60, 90))
    assert pids(fleet.run(apid)) <= set(client.run(os.getpid).values())


def test_a_runner_that_wraps_it_can_call_its_run(client):
    class Wrapper:
        def run(self, task, hosts):
            return DaskRunner(client).run(task, hosts)

    assert pids(Fleet(inventory_of(4), Wrapper()).run(pid)) <= set(client.run(os.getpid).values())


def test_a_cluster_of_threads_shares_this_processs_modules():
    module = sys.modules[__name__]
    with local_client(workers=1, threads=2, processes=False, protocol="tcp://") as client:
        assert pids(Fleet(inventory_of(4), DaskRunner(client)).run(pid)) == {os.getpid()}
    assert sys.modules[__name__] is module


def test_the_task_must_suit_the_runner_inside(client):
    with pytest.raises(AsyncTaskOnSyncRunError):
        Fleet(inventory_of(1), DaskRunner(client, ThreadedRunner())).run(apid)
    with pytest.raises(SyncTaskOnAsyncRunError):
        Fleet(inventory_of(1), DaskRunner(client, AsyncioRunner())).run(pid)


def test_bad_arguments_are_refused_with_the_fix(client):
    for make, why in (
        (lambda: DaskRunner(ThreadedRunner()), "takes a distributed.Client"),
        (lambda: DaskRunner(client, ThreadedRunner), r"write ThreadedRunner\(\)"),
        (lambda: DaskRunner(client, DaskRunner(client)), "can't run on DaskRunner"),
        (lambda: DaskRunner(client, shard_size=0), "shard_size is a number of hosts"),
        (lambda: DaskRunner(client, lease="30s"), "lease is a number of seconds"),
        (lambda: DaskRunner("tcp://[::1"), "is not an address"),
    ):
        with pytest.raises((TypeError, ValueError), match=why):
            make()


def test_without_dask_the_name_imports_and_making_one_names_the_extra():
    script = """
import sys
sys.modules["distributed"] = sys.modules["dask"] = sys.modules["cloudpickle"] = None
from hostloom import DaskRunner
DaskRunner("127.0.0.1:0")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.endswith("needs Dask: install hostloom's `dask` extra\n")
