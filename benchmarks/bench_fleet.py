"""What the fleet adds to each host's work, against Nornir and against a bare `asyncio.gather`."""

import asyncio
import logging
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import nornir.core
import nornir.core.inventory
import nornir.plugins.runners

import hostloom
from benchmarks.harness import Row, compare
from hostloom import AsyncioRunner, Fleet, HostCompleted, RunOptions, SerialRunner, ThreadedRunner

SIZES = (100, 10_000, 100_000)
USUAL = 10_000
DEADLINES = RunOptions(per_host_timeout=600, timeout=3600)


def inventory_of(count: int, classes: Any = hostloom) -> Any:
    hosts = classes.Hosts({f"r{i}": classes.Host(f"r{i}") for i in range(count)})
    return classes.Inventory(hosts=hosts)


def pair(count: int, serial: bool = False) -> tuple[Fleet, nornir.core.Nornir]:
    runners = nornir.plugins.runners
    theirs = nornir.core.Nornir(
        inventory_of(count, nornir.core.inventory),
        runner=runners.SerialRunner() if serial else runners.ThreadedRunner(),
    )
    return Fleet(inventory_of(count), SerialRunner() if serial else ThreadedRunner()), theirs


def trivial(task: Any) -> str:
    return task.host.name


def with_subtasks(task: Any) -> str:
    return "".join([task.run(trivial)[0].result for _ in range(10)])


def waits(task: Any) -> str:
    time.sleep(0.001)
    return task.host.name


def fails(task: Any) -> None:
    raise OSError(task.host.name)


async def atrivial(task: Any) -> str:
    return task.host.name


async def awaits(task: Any) -> str:
    await asyncio.sleep(0)
    return task.host.name


class Tally:
    """A processor with every hook."""

    def _hook(self, *given: object) -> None: ...

    task_started = task_instance_started = subtask_instance_started = _hook
    task_completed = task_instance_completed = subtask_instance_completed = _hook


def values(result: Any) -> list[Any]:
    return [results[0].result for results in result.values()]


def answers(fleet: Any, task: Any) -> list[Any]:
    return values(fleet.run(task))


def errors(fleet: Any) -> list[str]:
    return [str(results[0].exception) for results in fleet.run(fails, on_failed=True).values()]


def aanswers(fleet: Fleet, task: Any) -> list[Any]:
    async def main() -> list[Any]:
        return values(await fleet.arun(task))

    return on_a_loop(main)


def on_a_loop(main: Any) -> Any:
    # Not asyncio.run, which makes a repr of the whole answer as it restores the SIGINT handler.
    loop = asyncio.new_event_loop()
    try:
        return loop.run_until_complete(main())
    finally:
        loop.close()


def gathered(fleet: Fleet, pauses: bool) -> list[str]:
    async def main() -> list[str]:
        slots = asyncio.Semaphore(fleet.runner.num_workers)

        async def one(host: Any) -> str:
            async with slots:
                if pauses:
                    await asyncio.sleep(0)
                return host.name

        return await asyncio.gather(*map(one, fleet.inventory.hosts.values()))

    return on_a_loop(main)


def streamed(fleet: Fleet, task: Any) -> list[Any]:
    with fleet.stream(task, run_options=DEADLINES) as stream:
        completed = sum(type(event) is HostCompleted for event in stream)
    return values(stream.result())[:completed]


def astreamed(fleet: Fleet, task: Any) -> list[Any]:
    async def main() -> list[Any]:
        completed = 0
        async with fleet.astream(task, run_options=DEADLINES) as stream:
            async for event in stream:
                completed += type(event) is HostCompleted
        return values(await stream.result())[:completed]

    return on_a_loop(main)


def against_nornir(work: str, fleets: Any, call: Any, **target: Any) -> Row:
    ours, theirs = fleets
    rounds = 2 if len(ours.inventory.hosts) > USUAL else 5
    return compare(
        work, partial(call, ours), "Nornir", partial(call, theirs), rounds=rounds, **target
    )


def threaded_rows() -> Iterator[Row]:
    run = partial(answers, task=trivial)
    for count in SIZES:
        yield against_nornir(
            f"Threaded, a trivial task, {count:,} hosts", pair(count), run, at_least=4
        )
    yield against_nornir(f"Serial, a trivial task, {USUAL:,} hosts", pair(USUAL, serial=True), run)
    heard = [fleet.with_processors([Tally()]) for fleet in pair(USUAL)]
    yield against_nornir(f"Threaded, with a processor, {USUAL:,} hosts", heard, run)
    yield against_nornir(
        "Threaded, 10 subtasks, 2,000 hosts", pair(2000), partial(answers, task=with_subtasks)
    )
    yield against_nornir("Threaded, every host fails, 2,000 hosts", pair(2000), errors)
    yield against_nornir(
        "Threaded, a 1 ms wait, 2,000 hosts (CPU)",
        pair(2000),
        partial(answers, task=waits),
        clock=time.process_time,
    )


def asyncio_rows() -> Iterator[Row]:
    shapes = [(count, 100, awaits) for count in SIZES] + [
        (USUAL, 20, atrivial),
        (USUAL, 5000, awaits),
    ]
    for count, workers, task in shapes:
        fleet = Fleet(inventory_of(count), AsyncioRunner(workers))
        pauses = "one await" if task is awaits else "no await"
        yield compare(
            f"Asyncio, {pauses}, {count:,} hosts, {workers:,} at once",
            partial(aanswers, fleet, task),
            "`gather` with a semaphore",
            partial(gathered, fleet, task is awaits),
            within=2,
            rounds=2 if count > USUAL else 5,
        )


def streaming_rows() -> Iterator[Row]:
    kinds = [
        ("Threaded", ThreadedRunner(), streamed, answers, trivial, SIZES),
        ("Serial", SerialRunner(), streamed, answers, trivial, [USUAL]),
        ("Asyncio", AsyncioRunner(100), astreamed, aanswers, awaits, SIZES),
    ]
    for kind, runner, stream, run, task, sizes in kinds:
        for count in sizes:
            fleet = Fleet(inventory_of(count), runner)
            yield compare(
                f"{kind}, streamed with both deadlines, {count:,} hosts",
                partial(stream, fleet, task),
                "its plain run",
                partial(run, fleet, task),
                within=2,
                rounds=2 if count > USUAL else 5,
            )


_WHOLE_PROGRAM = """
import pathlib, sys, tempfile, time
from hostloom import Fleet, load_inventory

count = int(sys.argv[1])
with tempfile.TemporaryDirectory() as folder:
    path = pathlib.Path(folder, "hosts.yaml")
    with path.open("w") as file:
        for i in range(count):
            file.write(f"r{i}:\\n  hostname: r{i}.example\\n  data:\\n    rack: {i % 40}\\n")
    began = time.process_time()
    result = Fleet(load_inventory(path)).run(lambda task: task.host["rack"])
    seconds = time.process_time() - began
assert [results.result for results in result.values()] == [i % 40 for i in range(count)]
# Not ru_maxrss, which begins at the peak of the process that started this one.
status = pathlib.Path("/proc/self/status").read_text()
print(seconds, int(status.split("VmHWM:")[1].split()[0]) / 1024)
"""


def load_and_run(count: int) -> list[float]:
    """CPU seconds and peak megabytes, in a process of its own."""
    command = [sys.executable, "-c", _WHOLE_PROGRAM, str(count)]
    return [float(each) for each in subprocess.check_output(command, text=True).split()]


def scaling_rows() -> Iterator[Row]:
    usual, (seconds, megabytes) = load_and_run(USUAL), load_and_run(10 * USUAL)
    work = f"Load and run {10 * USUAL:,} hosts"
    yield Row(f"{work} (CPU)", seconds, f"ten times {USUAL:,} hosts", 10 * usual[0], within=1.5)
    yield Row(f"{work}, peak memory", megabytes, "the limit", 400, within=1, unit="MB")


def rows() -> Iterator[Row]:
    logging.getLogger("nornir").addHandler(logging.NullHandler())
    yield from threaded_rows()
    yield from asyncio_rows()
    yield from streaming_rows()
    if sys.platform == "linux":
        yield from scaling_rows()
