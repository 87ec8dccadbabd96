"""A journalled rollout of 20,000 hosts: its time a host against 2,000, and its memory.

The hosts are only data, so that what is timed is the survey, the waves and the journal.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row
from hostloom import (
    Apply,
    AsyncioRunner,
    Builder,
    Fleet,
    Host,
    Hosts,
    Inventory,
    Job,
    Undo,
    changes,
    verdict,
)

STEPS = ("apply", "resume", "undo")
DOWN: set[str] = set()


async def old_config(name: str) -> str:
    if name in DOWN:
        raise OSError("unreachable")
    return f"hostname {name}\n" + "interface eth0\n mtu 1500\n" * 80


async def diff(old_config: str) -> str:
    return "- mtu 1500\n+ mtu 9000"


async def enable(name: str) -> None: ...


@changes(undo=enable, temporary=True)
async def drained(name: str) -> None: ...


async def put_back(name: str, old_config: str) -> None: ...


@changes(undo=put_back, when="diff")
async def written(name: str) -> None: ...


@verdict
async def works(old_config: str, written: None) -> bool:
    return True


def measure(count: int) -> dict[str, float]:
    """Each step's microseconds a host, and the peak memory of them all in MB."""
    hosts = {f"h{n}": Host(f"h{n}", data={"pair": n // 2}) for n in range(count)}
    builder = Builder().with_functions(old_config, diff, drained, written, works)
    job = Job(builder, Fleet(Inventory(Hosts(hosts)), AsyncioRunner(100)))
    figures = {}
    DOWN.add("h1")
    # Beside the code, because the temporary folder may be in memory.
    with tempfile.TemporaryDirectory(dir=os.curdir) as folder:
        journal = Path(folder, "rollout.journal")
        modes = (
            Apply(one_per="pair", journal=journal),
            Apply(one_per="pair", journal=journal, resume=True),
            Undo(journal, one_per="pair"),
        )
        for step, mode in zip(STEPS, modes, strict=True):
            began = time.perf_counter()
            failures = len(job.execute(changes=mode).failures)
            figures[step] = (time.perf_counter() - began) / count * 1e6
            assert failures == 2 * len(DOWN)
            DOWN.clear()
    return figures | {"memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


def rows() -> Iterator[Row]:
    command = [sys.executable, "-m", "benchmarks.bench_rollout"]
    few, many = (json.loads(subprocess.check_output([*command, n])) for n in ("2000", "20000"))
    for step in STEPS:
        work = f"A journalled {step} of 20,000 hosts, a host"
        yield Row(work, many[step], "2,000 hosts", few[step], within=1.5, unit="us")
    yield Row("The same, at most", many["memory"], "the limit", 300, within=1, unit="MB")


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]))))
