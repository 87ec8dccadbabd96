"""A local cluster against one process: what a second core gains, and what each host costs."""

import time
import tracemalloc
from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.harness import Row, compare
from hostloom import (
    AsyncioRunner,
    Builder,
    ByHost,
    Fleet,
    Host,
    HostCompleted,
    Hosts,
    Inventory,
    Job,
    LabProcess,
    Ssh,
    ThreadedRunner,
)
from hostloom.cli.running.cluster import on_cluster
from hostloom.fleet.dask import DaskRunner

USUAL = 20_000
BUDGET = 0.001  # seconds a host


def fleet_of(count: int, runner: Any) -> Fleet:
    def host(number: int) -> Host:
        data = {"site": f"site{number % 40}", "vlans": [10, 20, number % 4000]}
        return Host(f"r{number}", f"r{number}.example.net", 22, "ops", f"pw{number}", data=data)

    return Fleet(Inventory(Hosts({f"r{n}": host(n) for n in range(count)})), runner)


def trivial(task: Any) -> str:
    return f"{task.host.name} in {task.host['site']}"


async def awaited(task: Any) -> str:
    return trivial(task)


def with_subtasks(task: Any) -> str:
    return max(task.run(trivial).result for _ in range(3))


def computes(task: Any, steps: int) -> int:
    return sum(step * step % 7 for step in range(steps + task.host["vlans"][2]))


def label(host: Host, site: str) -> str:
    return f"{host.name} in {site}"


def longest(label: ByHost[str]) -> int:
    return max(map(len, label.values()))


def padded(label: str, longest: int) -> str:
    return label.ljust(longest).rstrip()


def run(task: Any, fleet: Fleet, **params: Any) -> list[Any]:
    return [results.result for results in fleet.run(task, **params).values()]


def stream(fleet: Fleet) -> list[Any]:
    with fleet.stream(with_subtasks) as events:
        found = {e.host.name: e.result.result for e in events if type(e) is HostCompleted}
    return [found[name] for name in fleet.inventory.hosts]


def job(fleet: Fleet) -> list[Any]:
    result = Job(Builder().with_functions(label, longest, padded), fleet).execute(["padded"])
    return list(result["padded"].values())


def per_host(work: str, how: Any, count: int, runner: DaskRunner) -> Row:
    """The whole run's time a host. The hosts' own work is next to nothing, so all is overhead."""
    fleet, best = fleet_of(count, runner), float("inf")
    expected = [f"{name} in {host['site']}" for name, host in fleet.inventory.hosts.items()]
    for _ in range(1 if count > USUAL else 3):
        began = time.perf_counter()
        answers = how(fleet)
        best = min(best, time.perf_counter() - began)
        if answers != expected:
            raise AssertionError(f"{work}: wrong answers")
    within = 1 if count >= USUAL else None
    return Row(f"{work}, {count:,} hosts, a host", best / count, "1 ms", BUDGET, within=within)


async def kernel(ssh: Ssh) -> str:
    return (await ssh.arun("uname -r")).stdout


def over_ssh(fleet: Fleet) -> dict[str, str]:
    return Job(Builder().with_functions(kernel), fleet).execute(["kernel"])["kernel"]


def costs(runner: DaskRunner) -> Iterator[Row]:
    """What docs/scaling-out.md estimates from. The scheduler is in the client's process."""

    def on_workers() -> float:
        return sum(runner.client.run(time.process_time).values())

    def spent(how: Any, fleet: Fleet, clock: Any) -> tuple[float, Any]:
        began = clock()
        answers = how(fleet)
        return (clock() - began) / len(answers), answers

    def memory() -> float:
        return tracemalloc.get_traced_memory()[1]

    def in_memory(runner: Any) -> tuple[float, Any]:
        tracemalloc.start()
        try:
            return spent(lambda _: job(fleet_of(USUAL, runner)), None, memory)
        finally:
            tracemalloc.stop()

    def row(work: str, ours: tuple[float, Any], alone: tuple[float, Any], unit: str = "s") -> Row:
        if ours[1] != alone[1]:
            raise AssertionError(f"{work}: wrong answers")
        return Row(work, ours[0], "1 process", alone[0], unit=unit)

    sides = (runner, runner.runner)
    cpu = (spent(job, fleet_of(USUAL, side), time.process_time) for side in sides)
    yield row("job of 2 stages, client's CPU a host", *cpu)
    yield row("job of 2 stages, client's peak memory a host", *map(in_memory, sides), unit="bytes")
    with LabProcess(500) as lab:
        fleets = [Fleet(lab.inventory(), side) for side in sides]
        for fleet in fleets:
            over_ssh(fleet)  # for the imports
        cpu = map(partial(spent, over_ssh), fleets, (on_workers, time.process_time))
        yield row("one SSH command, workers' CPU a host", *cpu)


def rows() -> Iterator[Row]:
    with on_cluster(ThreadedRunner(), 2, None) as threaded:
        # The last has so little work a host that moving it, on the same two cores, is a good part.
        for count, steps, target in (
            (40, 2_000_000, 1.6),
            (1_000, 100_000, 1.6),
            (10_000, 10_000, None),
        ):
            yield compare(
                f"{count:,} CPU-bound hosts of {steps:,} steps, 2 processes",
                partial(run, computes, fleet_of(count, threaded), steps=steps),
                "1 process",
                partial(run, computes, fleet_of(count, ThreadedRunner()), steps=steps),
                at_least=target,
                rounds=2,
            )
        for count in (200, USUAL, 10 * USUAL):
            yield per_host("run", partial(run, trivial), count, threaded)
        on_loops = DaskRunner(threaded.client, AsyncioRunner(50))
        yield per_host("run, async task", partial(run, awaited), USUAL, on_loops)
        yield per_host("stream with 3 subtasks", stream, USUAL, threaded)
        yield per_host("job of 2 stages", job, USUAL, threaded)
        yield from costs(on_loops)
