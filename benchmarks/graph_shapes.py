"""Generated modules of small nodes, in several shapes, for the graph suites."""

import logging
import random
import sys
from types import ModuleType

from hamilton import driver as hamilton

INPUTS = {"x": 3}

logging.getLogger("hamilton").setLevel(logging.ERROR)
sys.setrecursionlimit(50_000)  # Hamilton and pipefunc recurse along a chain


def chain(size):
    return {f"n{i}": [f"n{i - 1}" if i else "x"] for i in range(size)}


def fan(size):
    """One input read by all, and nothing reading them."""
    return {f"n{i}": ["x"] for i in range(size)}


def tree(size):
    """Leaves that read the input, merged two by two."""
    return {
        f"n{i}": [f"n{j}" for j in (2 * i + 1, 2 * i + 2) if j < size] or ["x"]
        for i in reversed(range(size))
    }


def web(size):
    """Each node reads one to four of the thirty before it."""
    dice, names, reads = random.Random(size), ["x"], {}
    for i in range(size):
        recent = names[-30:]
        reads[f"n{i}"] = dice.sample(recent, min(len(recent), dice.randint(1, 4)))
        names.append(f"n{i}")
    return reads


def ends(reads):
    read = {name for sources in reads.values() for name in sources}
    return [name for name in reads if name not in read]


def source(reads, *, above="", prefix="def", first="", star=""):
    return "".join(
        f"{above}{prefix} {name}({star}{', '.join(f'{one}: int' for one in sources)}) -> int:\n"
        f"    {first}return ({' + '.join(sources)} + 1) % 1009\n"
        for name, sources in reads.items()
    )


def module(text, **names):
    made = ModuleType(f"generated_{len(sys.modules)}")
    sys.modules[made.__name__] = made
    vars(made).update(names)
    exec(text, vars(made))
    return made


def by_hand(made, reads):
    """The floor: the same calls as a person would write them."""
    calls = "".join(f"    {n}_ = {n}({', '.join(f'{s}_' for s in r)})\n" for n, r in reads.items())
    outputs = ", ".join(f"{name!r}: {name}_" for name in ends(reads))
    names = dict(vars(made))
    exec(f"def run(inputs):\n    x_ = inputs['x']\n{calls}    return {{{outputs}}}", names)
    return names["run"]


def hamilton_driver(made, *adapters):
    return hamilton.Builder().with_modules(made).with_adapters(*adapters).build()
