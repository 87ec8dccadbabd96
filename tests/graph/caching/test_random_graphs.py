"""Random graphs, inputs and edits give the same results with a cache as without."""

import copy
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from hostloom import Builder, DiskCache, MemoryCache

from .rig import Calls, Shelf, cached

INPUTS = ("x", "y", "z")
VALUES = [0, 1, True, 1.0, "1", b"1", None, [], {}, (), [1], {"a": 1, "b": 2}, {"b": 2, "a": 1}]
HEAD = """
import dataclasses, zlib
from hostloom import cache
K = {constant}
TABLE = {{"k": [{table}]}}
def _mix(*parts): return zlib.crc32(repr(parts).encode()) % {modulus}
def _outer(part): return _mix(part, {inner})
def _close(k): return lambda part: _mix(part, k)
_closed = _close({closure})
@dataclasses.dataclass
class Box:
    item: object
    size: int = {field}
    def weigh(self): return _mix(self.item, self.size, {method})
"""
KNOBS = ("constant", "table", "inner", "closure", "field", "method")
PURE = [
    "_mix({args}, {n})",
    "_mix({args}, K)",
    "_mix({args}, TABLE['k'], default)",
    "_outer([{args}])",
    "_closed([{args}])",
    "Box(_mix({args}))",
    "Box([{args}]).weigh()",
    "[_mix({args}), {n}]",
    "[_mix({args})] * 9000",  # stands apart from its entry
]
MUTATING = "[part.append({n}) for part in [{args}] if type(part) is list]"


class Program:
    def __init__(self, rng, bodies):
        self.rng, self.bodies = rng, bodies
        self.knobs = dict.fromkeys(KNOBS, 0)
        self.modulus = rng.choice([3, 1000])  # with few values, unlike arguments give like results
        self.nodes = []
        for _ in range(rng.randint(2, 9)):
            self.nodes.append(self.node(len(self.nodes)))

    def node(self, place):
        rng, earlier = self.rng, [f"n{number}" for number in range(place)]
        reads = rng.sample([*INPUTS, *earlier], rng.randint(1, 3))
        return [reads, rng.choice(self.bodies), 0, 0]

    def edit(self):
        rng, place = self.rng, self.rng.randrange(len(self.nodes))
        match rng.randrange(3):
            case 0:
                self.knobs[rng.choice(KNOBS)] = rng.randrange(3)
            case 1:
                self.nodes[place][rng.choice([2, 3])] = rng.randrange(3)
            case 2:
                self.nodes[place] = self.node(place)

    def source(self):
        lines = [
            "# moved\n" * self.rng.randrange(3),
            HEAD.format(**self.knobs, modulus=self.modulus),
        ]
        for place, (reads, body, number, default) in enumerate(self.nodes):
            params = "".join(f"{name}: object, " for name in reads)
            lines.append(f"def n{place}({params}default: int = {default}) -> object:")
            lines.append("    return " + body.format(args=", ".join(reads), n=number))
        return "\n".join(lines)


def rounds(write, rng, bodies):
    """A module, outputs and inputs, each time after an edit or with another input."""
    program = Program(rng, bodies)
    inputs = {name: rng.choice(VALUES) for name in INPUTS}
    for _ in range(8):
        if rng.random() < 0.6:
            program.edit()
        else:
            inputs[rng.choice(INPUTS)] = rng.choice(VALUES)
        outputs = [f"n{place}" for place in rng.sample(range(len(program.nodes)), 2)]
        read = {name for reads, *_ in program.nodes for name in reads}
        given = {name: value for name, value in inputs.items() if name in read}
        yield lambda: write("generated", program.source()), outputs, given


def answer(driver, outputs, inputs):
    return repr(driver.execute(outputs, inputs={k: copy.deepcopy(v) for k, v in inputs.items()}))


@pytest.mark.parametrize("seed", range(12))
def test_results_are_the_same_and_an_unchanged_rerun_calls_no_node(write, build, tmp_path, seed):
    store, calls = DiskCache(tmp_path / "store") if seed % 2 else MemoryCache(), Calls()
    for load, outputs, inputs in rounds(write, random.Random(seed), PURE):
        expected = answer(Builder().with_modules(load()).build(), outputs, inputs)
        for _ in range(2):
            calls.take()
            driver = build(cached(load(), store=store, calls=calls))
            assert answer(driver, outputs, inputs) == expected
        assert calls.take() == []


@pytest.mark.parametrize("seed", range(12))
def test_results_are_the_same_from_a_store_that_forgets_at_random(write, build, seed):
    rng, store = random.Random(seed), Shelf()
    for load, outputs, inputs in rounds(write, rng, PURE):
        module = load()
        expected = answer(Builder().with_modules(module).build(), outputs, inputs)
        for _ in range(2):
            assert answer(build(cached(module, store=store)), outputs, inputs) == expected
            store.entries = {k: data for k, data in store.entries.items() if rng.random() < 0.7}


@pytest.mark.parametrize("seed", range(25))
def test_results_are_the_same_when_nodes_change_their_arguments(write, seed):
    store = MemoryCache()
    for load, outputs, inputs in rounds(write, random.Random(seed), [*PURE, *[MUTATING] * 4]):
        module = load()
        expected = answer(Builder().with_modules(module).build(), outputs, inputs)
        for _ in range(2):
            assert answer(cached(module, store=store).build(), outputs, inputs) == expected


def test_results_are_the_same_with_sets_views_and_files_under_other_hash_seeds(tmp_path):
    pytest.importorskip("numpy")
    for seed, edits in (("1", "2"), ("2", "4"), ("2", "4")):
        printed = subprocess.check_output(
            [sys.executable, "-m", f"{__package__}.random_runs", tmp_path, edits, "20"],
            env={**os.environ, "PYTHONHASHSEED": seed},
            cwd=Path(__file__).parents[3],
        )
    with_cache, without = map(int, printed.split())
    assert with_cache < without * 0.7
