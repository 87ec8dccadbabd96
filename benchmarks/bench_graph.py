"""Building and running a graph, against Hamilton, pipefunc and the same calls written by hand."""

import gc
import subprocess
import sys
import time
from functools import partial

import pipefunc

import hostloom
from benchmarks import graph_shapes as shapes
from benchmarks.graph_shapes import INPUTS, chain, fan, hamilton_driver, tree, web
from benchmarks.harness import Row, compare

timed = partial(compare, clock=time.process_time)

START = """
import sys, types
{imports}
made = sys.modules["made"] = types.ModuleType("made")
exec("def twice(x: int) -> int: return 2 * x", vars(made))
print(Builder().with_modules(made).build().execute(["twice"], inputs={{"x": 2}}))
"""


def rows():
    for shape, size in [(chain, 10), (web, 10), (chain, 100), (tree, 100), (web, 100)]:
        yield from running(shape, size)
    for shape in (chain, fan, web):
        yield from running(shape, 1000)
    yield from running(web, 100, star="*, ")
    for start in ("", "from __future__ import annotations\n"):
        yield building_generics(start)
    for size in (10, 100):  # its build grows with the square of the size
        yield against_pipefunc(size)
    yield from growth()
    yield compare(
        "Start Python, import, and run a one-node graph",
        partial(started, "from hostloom import Builder"),
        "Hamilton",
        partial(started, "from hamilton.driver import Builder"),
        at_least=10,
    )


def running(shape, size, star=""):
    reads = shape(size)
    made, outputs = shapes.module(shapes.source(reads, star=star)), shapes.ends(reads)
    work = f"{shape.__name__} of {size:,}" + (", keyword-only" if star else "")
    ours, theirs = hostloom.build(made), hamilton_driver(made)
    plan = hostloom.build(made).prepare(outputs, inputs=INPUTS)

    def peer():
        return theirs.execute(outputs, inputs=INPUTS)

    yield timed(
        f"Build and first `execute`: {work}",
        lambda: hostloom.build(made).execute(outputs, inputs=INPUTS),
        "Hamilton",
        lambda: hamilton_driver(made).execute(outputs, inputs=INPUTS),
        at_least=7,
    )
    yield timed(
        f"Repeated `execute`: {work}",
        lambda: ours.execute(outputs, inputs=INPUTS),
        "Hamilton",
        peer,
        at_least=80 if size >= 100 else 40,
    )
    prepared = partial(timed, f"Prepared plan: {work}", lambda: plan.run(inputs=INPUTS))
    if size >= 100:
        yield prepared("Hamilton", peer)
    if not star:
        floor = shapes.by_hand(made, reads)
        yield prepared("calls by hand", lambda: floor(INPUTS), within=1.5)


def building_generics(start):
    reads = web(100)
    text = shapes.source(reads).replace("int", "dict[str, list[int]] | int")
    made, outputs = shapes.module(start + text), shapes.ends(reads)
    return timed(
        "Build and first `execute`: web of 100, generic annotations" + " as text" * bool(start),
        lambda: hostloom.build(made).execute(outputs, inputs=INPUTS),
        "Hamilton",
        lambda: hamilton_driver(made).execute(outputs, inputs=INPUTS),
        at_least=7,
    )


def against_pipefunc(size):
    made = shapes.module(shapes.source(reads := tree(size)))
    ours = hostloom.build(made)
    theirs = pipefunc.Pipeline([pipefunc.PipeFunc(getattr(made, name), name) for name in reads])
    return timed(
        f"Repeated `execute`: tree of {size:,}",
        lambda: ours.execute(["n0"], inputs=INPUTS)["n0"],
        "pipefunc",
        lambda: theirs.run("n0", kwargs=INPUTS),
        at_least=2,
    )


def growth():
    """Ten times the nodes, or the inputs, should cost about ten times as much."""

    def long(size):
        made = shapes.module(shapes.source(chain(size)))
        return made, f"n{size - 1}", INPUTS, (3 + size) % 1009

    def wide(size):
        inputs = {f"x{i}": 1 for i in range(size)}
        params = ", ".join(f"{name}: int" for name in inputs)
        made = shapes.module(f"def n({params}) -> int: return sum([{', '.join(inputs)}])")
        return made, "n", inputs, size

    def cost(made, output, inputs, answer):
        gc.collect()
        gc.freeze()  # or the large size alone would pay for passes over the peers' objects
        began = time.process_time()
        driver = hostloom.build(made)
        first = driver.execute([output], inputs=inputs)
        again = driver.prepare([output], inputs=inputs).run(inputs=inputs)
        assert first == again == {output: answer}
        spent = time.process_time() - began
        gc.unfreeze()
        return spent

    for work, make, size in (("a chain of", long, 50_000), ("one node, inputs:", wide, 10_000)):
        cases = make(size), make(size // 10)
        large, small = (min(cost(*case) for _ in range(3)) for case in cases)
        work = f"Build, run, prepare and run: {work} {size:,}"
        yield Row(work, large, "ten times a tenth of it", 10 * small, within=2)


def started(imports):
    script = START.format(imports=imports)
    return subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
