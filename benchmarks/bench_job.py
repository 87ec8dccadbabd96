"""Jobs: against Nornir's subtasks and a Hamilton driver for each host; the pre-flight; journals."""

import os
import tempfile
import tracemalloc
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address
from itertools import count
from pathlib import Path

from benchmarks.graph_shapes import module as load
from benchmarks.harness import Row, compare
from hostloom import (
    Apply,
    AsyncioRunner,
    Builder,
    Fleet,
    Host,
    Hosts,
    Inventory,
    Job,
    LabProcess,
    Ssh,
    ThreadedRunner,
    changes,
)

NODES = 20
LAST = f"n{NODES - 1}"


def source(kind="def"):
    """Each node reads the one before it, and one from further back."""
    names = ["number", *(f"n{index}" for index in range(NODES))]
    for index in range(NODES):
        reads = sorted({names[index], names[index // 2]})
        params = ", ".join(f"{name}: int" for name in reads)
        yield f"{kind} n{index}({params}) -> int:\n    return ({' + '.join(reads)} + 1) % 1009\n"


def fleet_of(hosts, runner, data=lambda number: {"number": number}):
    made = {f"h{number}": Host(f"h{number}", data=data(number)) for number in range(hosts)}
    return Fleet(Inventory(Hosts(made)), runner)


def with_nornir(module, hosts):
    from nornir.core import Nornir, inventory
    from nornir.plugins.runners import ThreadedRunner

    steps = [getattr(module, f"n{index}") for index in range(NODES)]
    steps = [(step, step.__name__, step.__code__.co_varnames) for step in steps]

    def subtask(task, function, arguments):
        return function(*arguments)

    def parent(task):
        values = {"number": task.host["number"]}
        for function, name, reads in steps:
            arguments = [values[read] for read in reads]
            values[name] = task.run(subtask, function=function, arguments=arguments).result
        return values[LAST]

    made = {f"h{n}": inventory.Host(f"h{n}", data={"number": n}) for n in range(hosts)}
    nornir = Nornir(inventory.Inventory(inventory.Hosts(made)), runner=ThreadedRunner(20))
    return lambda: {name: results.result for name, results in nornir.run(parent).items()}


def with_hamilton(module, hosts):
    from hamilton import driver

    built = driver.Builder().with_modules(module).build()
    return lambda: {
        f"h{n}": built.execute([LAST], inputs={"number": n})[LAST] for n in range(hosts)
    }


def small_nodes() -> Iterator[Row]:
    module, amodule = load("".join(source())), load("".join(source("async def")))
    for hosts in (100, 10_000, 100_000):
        job = Job(module, fleet_of(hosts, ThreadedRunner(20)))
        work, rounds = f"{NODES} nodes on {hosts:,} hosts", 3 if hosts < 100_000 else 1

        def executed(job=job):
            return job.execute([LAST])[LAST]

        def streamed(job=job):
            deque(stream := job.stream([LAST]), maxlen=0)
            return stream.result()[LAST]

        nornir = with_nornir(module, hosts)
        yield compare(work, executed, "Nornir, 20 subtasks", nornir, at_least=2, rounds=rounds)
        if hosts > 10_000:
            continue
        hamilton = with_hamilton(module, hosts)
        yield compare(work, executed, "Hamilton, per host", hamilton, at_least=2, rounds=2)
        if hosts < 10_000:
            continue
        yield compare(f"{work}, streamed", streamed, "Nornir, 20 subtasks", nornir, rounds=2)
        for label, nodes in (("async nodes", amodule), ("sync nodes", module)):
            on_loop = Job(nodes, fleet_of(hosts, AsyncioRunner(20)))
            ours = lambda job=on_loop: job.execute([LAST])[LAST]  # noqa: E731
            yield compare(
                f"{work}, {label} on the loop", ours, "Nornir, 20 subtasks", nornir, rounds=2
            )


@dataclass
class Peer:
    address: IPv4Address
    asn: int


def peered(peers: list[Peer], site: str, mtu: int = 1500) -> int:
    return len(peers)


def preflight() -> Iterator[Row]:
    def data(number):
        peers = [{"address": str(IPv4Address(number + 1)), "asn": 65000 + n} for n in range(2)]
        return {"peers": peers, "site": f"s{number % 50}", "rack": number}

    builder = Builder().with_functions(peered)
    small, large = (Job(builder, fleet_of(hosts, None, data)) for hosts in (10_000, 100_000))
    work, tenth = "Pre-flight of 100,000 hosts with dataclasses", "10 x 10,000 hosts"

    def ten_times():
        return [line for _ in range(10) for line in small.validate()]

    yield compare(work, large.validate, tenth, ten_times, within=1.5, rounds=2)
    peaks = []
    for job in (large, small):
        tracemalloc.start()
        job.validate()
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    yield Row(f"{work}, memory", peaks[0], tenth, 10 * peaks[1], within=1.5, unit="MB")


async def before(ssh: Ssh) -> str:
    return (await ssh.arun("cat /etc/hostname")).stdout


async def put_back(ssh: Ssh, before: str) -> None:
    await ssh.arun("tee /tmp/note", input=before)


@changes(undo=put_back)
async def noted(ssh: Ssh, before: str) -> str:
    return (await ssh.arun("tee /tmp/note", input=before.upper())).stdout


def journalling() -> Iterator[Row]:
    # Beside the code, because the temporary folder may be in memory.
    with LabProcess(1000) as lab, tempfile.TemporaryDirectory(dir=os.curdir) as folder:
        builder = Builder().with_functions(before, noted)
        job, numbers = Job(builder, Fleet(lab.inventory(), AsyncioRunner(100))), count()

        def applied(journal):
            result = job.execute(changes=Apply(journal=journal))
            assert result.ok
            return result["noted"]

        yield compare(
            "A journalled change on 1,000 lab hosts",
            lambda: applied(Path(folder, f"{next(numbers)}.journal")),
            "no journal",
            lambda: applied(None),
            rounds=10,
        )


def rows() -> Iterator[Row]:
    yield from small_nodes()
    yield from preflight()
    yield from journalling()
