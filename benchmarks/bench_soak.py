"""5,000 lab hosts, one in ten faulty, under 1,024 descriptors. soak.py checks every host."""

import json
import subprocess
import sys

from benchmarks.harness import Row

DEADLINE = 45


def rows():
    for runner in ("asyncio", "threaded"):
        options = ["--runner", runner, "--deadline", str(DEADLINE)]
        said = subprocess.check_output([sys.executable, "-m", "benchmarks.soak", *options])
        work = f"5,000 hosts, 500 faulty, 1,024 descriptors, {runner} runner"
        yield Row(work, json.loads(said)["seconds"], "its deadline", DEADLINE, within=1.05)
