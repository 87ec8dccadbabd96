"""Jobs give on a cluster what they give in one process."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest
from pydantic import SecretStr

from hostloom import (
    Apply,
    AsyncioRunner,
    Builder,
    ByHost,
    DaskRunner,
    DiskCache,
    DryRun,
    Fleet,
    Host,
    HostProgress,
    Job,
    RunOptions,
    Ssh,
    ThreadedRunner,
    cache,
    changes,
    config,
    current_task,
    verdict,
)
from hostloom.lab import Lab
from tests.fleet.dask.clusters import local_client, wait_until_idle
from tests.fleet.rig import eventually, inventory_of, our_threads


@dataclass(frozen=True)
class Release:
    major: int


def release(host: Host, major: int) -> Release:
    if host.name == "h3":
        raise LookupError(f"{host.password} was refused")
    return Release(major)


def usual(release: ByHost[Release]) -> Release:
    return Counter(release.values()).most_common(1)[0][0]


@verdict
def in_step(release: Release, usual: Release) -> bool | str:
    return release == usual or f"it has {release.major}"


@config.when(platform="junos")
def command__junos(usual: Release) -> str:
    return f"request {usual.major}"


@config.default
def command__other(usual: Release) -> str:
    return f"install {usual.major}"


@changes
def upgrade(host: Host, command: str) -> None:
    raise AssertionError("a change ran")


AUDIT = Builder().with_functions(release, usual, in_step, command__junos, command__other, upgrade)


def fleet_on(runner, count=8):
    inventory = inventory_of(count, password="correct-horse")
    for number, host in enumerate(inventory.hosts.values()):
        host["major"] = 21 if number == 5 else 22
        host.platform = "junos" if number % 3 else "eos"
    return Fleet(inventory, runner)


def job_of(client, *nodes, count=4, runner=None):
    return Job(Builder().with_functions(*nodes), fleet_on(DaskRunner(client, runner), count))


def wait_until_stopped():
    while True:
        current_task().checkpoint()
        time.sleep(0.005)


@pytest.mark.parametrize("inside", [ThreadedRunner, AsyncioRunner])
def test_stages_gathers_variants_findings_and_a_dry_run_agree_with_one_process(client, inside):
    def told(runner):
        outputs = ["release", "usual", "in_step", "upgrade"]
        result = Job(AUDIT, fleet_on(runner)).execute(outputs, changes=DryRun())
        failures = {
            name: (each.status, each.node, type(each.error), each.message, each.traceback)
            for name, each in result.failures.items()
        }
        return result.outputs, failures, result.findings, result.withheld

    outputs, failures, findings, withheld = spread = told(DaskRunner(client, inside()))
    assert spread == told(inside())
    assert (outputs["usual"], list(failures), findings[0].host) == (Release(22), ["h3"], "h5")
    assert withheld["upgrade"]["h1"]["command"] == "request 22"
    assert "correct-horse" not in str(failures)
    wait_until_idle(client)
    eventually(lambda: not any(client.run(lambda: len(our_threads())).values()))


def test_apply_is_refused(client):
    with pytest.raises(ValueError, match="Apply runs on one machine"):
        Job(AUDIT, fleet_on(DaskRunner(client))).execute(["upgrade"], changes=Apply())


def test_a_shared_node_runs_once_and_here(client):
    def here() -> int:
        return os.getpid()

    async def there(host: Host, here: int, folder: Path = Path()) -> bool:
        return os.getpid() != here

    result = job_of(client, here, there, runner=AsyncioRunner()).execute(["here", "there"])
    assert (result["here"], set(result["there"].values())) == (os.getpid(), {True})


def test_hosts_are_reached_over_ssh_from_the_workers(client):
    async def name(ssh: Ssh) -> str:
        return (await ssh.arun("hostname")).stdout.strip()

    with Lab(6) as lab:
        fleet = Fleet(lab.inventory(), DaskRunner(client, AsyncioRunner()))
        result = Job(Builder().with_functions(name), fleet).execute(["name"])
    assert result["name"] == {name: name for name in fleet.inventory.hosts}


def test_a_value_that_cant_come_back_fails_its_host_at_its_node(client):
    def fine(host: Host) -> str:
        return host.name

    def inner(host: Host) -> object:
        return threading.Lock()  # read on the worker only

    def handle(fine: str, inner: object) -> object:
        return inner if fine == "h2" else 1

    def last(handle: object) -> int:
        return 2

    result = job_of(client, fine, inner, handle, last).execute(["fine", "handle", "last"])
    [(name, failure)] = result.failures.items()
    assert (name, failure.status, failure.node) == ("h2", "failed", "handle")
    assert "can't be sent back" in failure.message
    assert result["fine"]["h2"] == "h2"


def test_what_cant_go_to_a_worker_is_named(client):
    def guard() -> object:
        return threading.Lock()

    def guarded(host: Host, guard: object) -> int:
        return 1

    with pytest.raises(TypeError, match="because of the value of 'guard'") as raised:
        job_of(client, guard, guarded).execute(["guarded"])
    assert {each.status for each in raised.value.result.failures.values()} == {"not_started"}
    builder = Builder().with_modules(sys.modules["__main__"]).with_functions(release)
    with pytest.raises(TypeError, match="can't import __main__"):
        Job(builder, fleet_on(DaskRunner(client))).execute(["release"])


def test_a_secret_made_on_a_worker_is_masked_here(client):
    def token(host: Host) -> SecretStr:
        return SecretStr(f"minted-for-{host.name}")

    def login(token: SecretStr) -> bool:
        raise PermissionError(token.get_secret_value())

    failure = job_of(client, token, login).execute(["login"]).failures["h1"]
    assert "minted" not in failure.message + failure.traceback


def test_a_hosts_time_is_summed_over_stages_and_its_node_is_named(client):
    def first(host: Host) -> int:
        time.sleep(0.6 if host.name == "h1" else 0)
        return 1

    def total(first: ByHost[int]) -> int:
        return sum(first.values())

    def second(host: Host, total: int) -> int:
        time.sleep(0.7 if host.name == "h1" else 0)
        return total

    job = job_of(client, first, total, second)
    result = job.execute(["second"], run_options=RunOptions(per_host_timeout=1.2))
    [(name, failure)] = result.failures.items()
    assert (name, failure.status, failure.node) == ("h1", "timed_out", "second")


def test_a_cancelled_job_gathers_nothing(client):
    def stuck(host: Host) -> int:
        return wait_until_stopped()

    def total(stuck: ByHost[int]) -> int:
        raise AssertionError("it saw a cut-off fleet")

    with job_of(client, stuck, total, count=8, runner=ThreadedRunner(1)).stream(["total"]) as run:
        assert next(e for e in run if isinstance(e, HostProgress)).partial.result == "stuck"
    assert {each.status for each in run.result().failures.values()} == {"cancelled", "not_started"}


def test_a_lost_shards_hosts_are_unknown_and_the_others_go_on():
    def fatal(host: Host) -> int:
        if host.name == "h0":
            os.kill(os.getpid(), signal.SIGKILL)
        return 1

    def missing(fatal: ByHost[int]) -> list[str]:
        return list(fatal.failures)

    with local_client(workers=1) as client:
        fleet = fleet_on(DaskRunner(client, ThreadedRunner(1), shard_size=2), 4)
        result = Job(Builder().with_functions(fatal, missing), fleet).execute(["missing"])
    assert result["missing"] == ["h0", "h2"]
    assert {each.status for each in result.failures.values()} == {"unknown"}


def test_shards_share_a_cache_folder(client, tmp_path):
    @cache()
    def stamp(name: str) -> tuple:
        return name, time.time_ns()

    builder = Builder().with_functions(stamp).with_cache(DiskCache(tmp_path / "store"))
    job = Job(builder, Fleet(inventory_of(4), DaskRunner(client)))
    first, second = (dict(job.execute(["stamp"])["stamp"]) for _ in range(2))
    assert first == second and [name for name, _ in first.values()] == ["h0", "h1", "h2", "h3"]
