"""The cache against Hamilton's `with_cache`, both on disk, and against the cost of hashing."""

import importlib
import itertools
import logging
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xxhash
from hamilton import driver as hamilton

from benchmarks.harness import compare
from hostloom import Builder, DiskCache

PEER = "Hamilton"
NUMBERS = itertools.count()

FRAME_NODES = """
import pandas as pd

def busy(samples: pd.DataFrame) -> pd.DataFrame:
    return samples[samples["load"] > 0.5]

def by_port(busy: pd.DataFrame) -> pd.Series:
    return busy.groupby("port")["load"].mean()

def worst(by_port: pd.Series) -> float:
    return float(by_port.max())
"""

RECORD_NODES = """
def down(interfaces: list) -> list:
    return [one["name"] for one in interfaces if not one["up"]]

def worst(down: list) -> int:
    return len(down)
"""


def small_nodes(count, helpers=False):
    """Each node reads the one before it and one further back. With `helpers`, it calls some."""
    rng = random.Random(count)
    lines = [
        "import dataclasses",
        "WEIGHTS = {'low': 1, 'high': 3}",
        "@dataclasses.dataclass(frozen=True)\nclass Pair:\n    a: int\n    b: int",
        "def _mix(pair):\n    return (pair.a * WEIGHTS['high'] + pair.b) % 9973",
        "def n0(seed: int) -> int:\n    return seed",
    ]
    for place in range(1, count):
        a, b = f"n{place - 1}", f"n{rng.randrange(place - 1)}" if place > 1 else "seed"
        body = f"_mix(Pair({a}, {b})) + {place}" if helpers else f"({a} + {b} + {place}) % 9973"
        lines.append(f"def n{place}({a}: int, {b}: int) -> int:\n    return {body}")
    return "\n\n".join(lines)


def samples(megabytes, text=False):
    rng, count = np.random.default_rng(1), megabytes * 1_000_000 // 32
    columns = {"load": rng.random(count), "port": rng.integers(0, 48, count)}
    columns |= {"errors": rng.integers(0, 9, count), "delay": rng.random(count)}
    if text:
        columns["delay"] = np.array([f"site{n}" for n in range(500)])[rng.integers(0, 500, count)]
    return pd.DataFrame(columns)


class Sides:
    """One module, and for each library a way to build it over a cache folder of its own."""

    def __init__(self, folder, source, output, inputs):
        name = f"cached_{next(NUMBERS)}"
        (folder / f"{name}.py").write_text(source)
        importlib.invalidate_caches()
        self.module, self.folder = importlib.import_module(name), folder / name
        self.output, self.inputs = output, inputs

    def ours(self, store="warm"):
        cache = DiskCache(self.folder / f"ours-{store}")
        return self._runner(Builder().with_modules(self.module).with_cache(cache))

    def theirs(self, store="warm"):
        path = self.folder / f"theirs-{store}"
        return self._runner(hamilton.Builder().with_modules(self.module).with_cache(path=path))

    def _runner(self, builder):
        driver = builder.build()
        return lambda: driver.execute([self.output], inputs=self.inputs)[self.output]

    def rerun(self, work, at_least, rounds=3):
        ours, theirs = self.ours(), self.theirs()
        ours(), theirs()
        work = f"cached rerun, {work}"
        return compare(work, ours, PEER, theirs, at_least=at_least, rounds=rounds)

    def first_run(self, work):
        return compare(
            f"build and first run, {work}",
            lambda: self.ours(next(NUMBERS))(),
            PEER,
            lambda: self.theirs(next(NUMBERS))(),
            at_least=2,
            rounds=1,
        )


def rows():
    logging.getLogger("hamilton").setLevel(logging.ERROR)
    limit = sys.getrecursionlimit()
    with tempfile.TemporaryDirectory() as scratch:
        sys.path.insert(0, scratch)
        sys.setrecursionlimit(100_000)  # Hamilton recurses along a chain
        try:
            yield from _graphs(Path(scratch))
            yield from _values(Path(scratch))
        finally:
            sys.path.remove(scratch)
            sys.setrecursionlimit(limit)


def _graphs(folder):
    def graph(count, helpers=False):
        return Sides(folder, small_nodes(count, helpers), f"n{count - 1}", {"seed": 1})

    yield graph(10).rerun("10 small nodes", 10)
    usual = graph(500)
    yield usual.rerun("500 small nodes", 10)
    yield compare(
        "build and cached rerun, 500 small nodes",
        lambda: usual.ours()(),
        PEER,
        lambda: usual.theirs()(),
        at_least=2,
        rounds=2,
    )
    yield usual.first_run("500 small nodes")
    yield graph(500, helpers=True).rerun("500 nodes with helpers and a class", 2)
    yield graph(5000).rerun("5,000 small nodes", 10, rounds=1)


def _values(folder):
    def graph(frame):
        return Sides(folder, FRAME_NODES, "worst", {"samples": frame})

    yield graph(samples(1)).rerun("1 MB DataFrame input", 2)
    frame = samples(100)
    usual = graph(frame)
    yield usual.rerun("100 MB DataFrame input", 2, rounds=1)
    rerun, answer = usual.ours(), usual.ours()()

    def floor():
        for name in frame:
            xxhash.xxh3_128_digest(frame[name].to_numpy())
        return answer

    yield compare("cached rerun, 100 MB DataFrame input", rerun, "XXH3 of it", floor, within=2)
    yield graph(samples(10)).first_run("10 MB DataFrame input")
    yield graph(samples(10, text=True)).rerun("10 MB DataFrame input with text", 2, rounds=1)
    interfaces = [{"name": f"eth{n}", "up": n % 7 > 0, "vlans": [n % 9, 1]} for n in range(20_000)]
    yield Sides(folder, RECORD_NODES, "worst", {"interfaces": interfaces}).rerun("20,000 dicts", 2)
