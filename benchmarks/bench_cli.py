"""Whole commands, from the process's start to its end."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.bench_job import LAST, NODES, source
from benchmarks.harness import Row, compare

NORNIR_SCRIPT = f"""
import json, job
from nornir import InitNornir

def subtask(task, function, arguments):
    return function(*arguments)

def parent(task):
    values = {{"number": task.host["number"]}}
    for name in (f"n{{index}}" for index in range({NODES})):
        function = getattr(job, name)
        arguments = [values[read] for read in function.__code__.co_varnames]
        values[name] = task.run(subtask, function=function, arguments=arguments).result
    return values["{LAST}"]

results = InitNornir(logging={{"enabled": False}}).run(parent)
answers = {{name: one.result for name, one in results.items()}}
print(json.dumps({{"outputs": {{"{LAST}": answers}}}}))
"""


def python(folder, *words):
    return subprocess.run(
        [sys.executable, *words], cwd=folder, capture_output=True, check=True
    ).stdout


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run = partial(python, folder)
        yield compare(
            "`hostloom --help`",
            lambda: b"Usage" in run("-m", "hostloom", "--help"),
            "`import nornir`",
            lambda: run("-c", "import nornir") == b"",
            at_least=1,
            rounds=10,
        )
        (folder / "job.py").write_text("".join(source()))
        (folder / "script.py").write_text(NORNIR_SCRIPT)
        for hosts in (10, 1_000, 10_000):
            entries = (
                f"h{n}:\n  hostname: h{n}.example.net\n  data:\n    number: {n}\n"
                for n in range(hosts)
            )
            (folder / "hosts.yaml").write_text("".join(entries))
            words = ["-m", "hostloom", "run", "job.py", LAST, "-i", "hosts.yaml", "--format=json"]
            yield compare(
                f"`hostloom run`, {NODES} nodes on {hosts:,} hosts from YAML",
                lambda words=words: json.loads(run(*words))["outputs"],
                "a Nornir script",
                lambda: json.loads(run("script.py"))["outputs"],
                rounds=5 if hosts < 10_000 else 1,
            )
