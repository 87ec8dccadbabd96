"""Random programs with sets, shared parts, views, changes in place and files.

Run as a module with a folder, a number of edits and a number of programs. It checks each run with
the folder's cache against one without, and prints how many nodes ran in each kind.
"""

import random
import sys
from pathlib import Path
from types import ModuleType

from hostloom import Builder, DiskCache
from hostloom.graph.caching import changes, storing
from hostloom.graph.caching.content import tables

from .rig import Calls

HEAD = """
import zlib, numpy as np
SHARED, KNOWN = [0], {"w1", "w2", "w3"}
def _mix(*parts): return zlib.crc32(repr(parts).encode()) % 50
def _words(x): return [f"w{(_mix(x) + 7 * n) % 50}" for n in range(6)]
def _array(x): return x if isinstance(x, np.ndarray) else np.arange(12) + _mix(x)
def _inner(x):
    return next(iter(x.values()), 0) if type(x) is dict else x[0] if type(x) is list else x
def _poke(x, n):
    if isinstance(x, np.ndarray): x[-1] += n + 1
    elif type(x) is list: x.append(n)
    elif type(x) is dict: x[len(x)] = n
    elif type(x) is set: x.add(f"w{n}")
"""
BODIES = [
    "_mix(a, b, {n})",
    "[a, {n}]",
    "dict(k=a, n=_mix(b))",
    "_inner(a)",
    "SHARED",
    "_array(a)[:: {n} + 1]",
    "_array(a) + {n}",
    "(base := _array(a) + 1, base[1:])[::1 if {n} else -1][0]",
    "[base := _array(a) + 1, base[1:]]",
    "_poke(a, {n})",
    "_poke(_inner(b), {n})",
    "set(_words(a))",
    "{{_mix(a), _mix(b), 8 * {n}}}",
    "list(set(_words(a)) | KNOWN)",
    "sorted(set(_words(b))), 'w{n}' in KNOWN",
    "list(dict.fromkeys(_words(a)).keys() - _words(b)[:1])",
    "open(path).read(), _mix(a)",
    "open(path[:-1] + 'x').read()",
    "open(path, 'w').write(str(_mix(a)))",
]


def programs(seed):
    """Its source, its outputs and its file's text, after each edit."""
    rng = random.Random(seed)

    def node(place):
        reads = rng.sample(["x", "y", *(f"n{n}" for n in range(place))][-5:], 2)
        return reads, rng.choice(BODIES), rng.randrange(3)

    nodes, text = [node(place) for place in range(8)], "a"
    while True:
        source = HEAD + "".join(
            f"def n{place}({a}: object, {b}: object, path: str) -> object:\n"
            f"    a, b = {a}, {b}\n    return {body.format(n=n)}\n"
            for place, ((a, b), body, n) in enumerate(nodes)
        )
        yield source, [f"n{place}" for place in sorted(rng.sample(range(8), 3))], text
        place, text = rng.randrange(8), rng.choice("aaab")
        nodes[place] = node(place) if rng.random() < 0.5 else nodes[place]


def answer(builder, source, outputs, path, text):
    module = sys.modules["generated"] = ModuleType("generated")
    exec(source, vars(module))
    path.write_text(text)
    driver = builder.with_modules(module).build()
    inputs = {"x": [[1]], "y": {"k": [2]}, "path": str(path)}
    needed = {name: inputs[name] for name in driver.inputs()}
    return repr(driver.execute(outputs, inputs=needed)), path.read_text()


def main(folder, rounds, seeds):
    calls, everything = Calls(), Calls()
    for seed in seeds:
        # In every other program, a small array is taken for a large one.
        changes.LARGE = storing.LARGE = 20 if seed % 2 else 10**6
        storing._WRITTEN_PER_SECOND, tables._SAMPLE = 1, 2
        store = DiskCache(folder / str(seed))
        for _, (source, outputs, text) in zip(range(rounds), programs(seed), strict=False):
            given = source, outputs, folder / "x", text
            expected = answer(Builder().with_node_wrappers(everything), *given)
            got = answer(Builder().with_cache(store).with_node_wrappers(calls), *given)
            assert got == expected, (seed, source[len(HEAD) :], outputs, got, expected)
    print(len(calls.take()), len(everything.take()))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), range(int(sys.argv[3])))
