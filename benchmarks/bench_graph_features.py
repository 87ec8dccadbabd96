"""Hooks, wrappers, checks, decorators and the async driver, each against Hamilton's equivalent."""

import asyncio
import time
from functools import partial

from hamilton import async_driver, base, function_modifiers, lifecycle

import hostloom
from benchmarks import graph_shapes as shapes
from benchmarks.graph_shapes import INPUTS, chain, fan, hamilton_driver, web
from benchmarks.harness import compare

timed = partial(compare, clock=time.process_time)


class Counting(hostloom.Hook):
    seen = 0

    def before_node(self, event):
        self.seen += 1

    def after_node(self, event):
        self.seen += 1


class HamiltonCounting(lifecycle.NodeExecutionHook):
    seen = 0

    def run_before_node_execution(self, **event):
        self.seen += 1

    def run_after_node_execution(self, **event):
        self.seen += 1


def passing(node, call, inputs):
    return call()


class HamiltonPassing(lifecycle.NodeExecutionMethod):
    def run_to_execute_node(self, *, node_callable, node_kwargs, **event):
        return node_callable(**node_kwargs)


def rows():
    for size in (10, 100, 1000):
        yield from features(size)
    for size in (10_000, 100_000, 1_000_000):
        yield deep_check(size)
    with asyncio.Runner() as runner:
        for size in (10, 100, 1000):
            yield from on_a_loop(runner, size)
        yield thread_hop(runner)


def features(size):
    def row(work, text, outputs, setting=lambda builder: builder, adapters=()):
        made = shapes.module(text, on=hostloom)
        ours = setting(hostloom.Builder().with_modules(made)).build()
        theirs = hamilton_driver(shapes.module(text, on=function_modifiers), *adapters)
        return timed(
            f"{work}: {size:,} nodes",
            lambda: ours.execute(outputs, inputs=INPUTS),
            "Hamilton",
            lambda: theirs.execute(outputs, inputs=INPUTS),
            at_least=10,
        )

    reads, names = web(size), list(fan(size))
    plain, ends = shapes.source(reads), shapes.ends(reads)
    yield row("A hook", plain, ends, lambda b: b.with_hooks(Counting()), [HamiltonCounting()])
    yield row(
        "A wrapper", plain, ends, lambda b: b.with_node_wrappers(passing), [HamiltonPassing()]
    )
    checker = lifecycle.FunctionInputOutputTypeChecker(check_input=False)
    yield row("Output type checks", plain, ends, lambda b: b.with_output_type_checks(), [checker])
    check = "@on.check_output(range=(0, 1009), importance='fail')\n"
    yield row("`@check_output`", shapes.source(reads, above=check), ends)
    table = {name: place for place, name in enumerate(names)}
    text = f"""
@on.parameterize(**{{n: {{"a": on.source("x"), "b": on.value(b)}} for n, b in {table}.items()}})
def scaled(a: int, b: int) -> int: return a * b
"""
    yield row("`@parameterize` rows", text, names)
    text = f"""
TABLE = {table}
@on.extract_fields(dict.fromkeys(TABLE, int))
def whole(x: int) -> dict: return dict(TABLE)
"""
    yield row("Extracted fields", text, names)


def deep_check(size):
    floats = [float(i) for i in range(size)]

    def bare():
        for item in floats:  # noqa: SIM110 (the plain loop is the faster floor)
            if not isinstance(item, float):
                return False
        return True

    made = shapes.module("def first(floats: list[float]) -> float: return floats[0]")
    driver = hostloom.Builder().with_modules(made).with_deep_type_checks().build()
    return timed(
        f"Deep check of {size:,} floats",
        lambda: driver.execute(["first"], inputs={"floats": floats}) == {"first": 0.0},
        "an `isinstance` loop",
        bare,
        within=1.2,
    )


def on_a_loop(runner, size):
    def row(work, reads, sync_nodes="thread", **style):
        made = shapes.module(shapes.source(reads, **style), sleep=asyncio.sleep)
        outputs = shapes.ends(reads)
        ours = hostloom.Builder().with_modules(made).build_async(sync_nodes=sync_nodes)
        theirs = async_driver.AsyncDriver({}, made, result_builder=base.DictResult())
        return timed(
            f"Async driver, per 1,000 nodes run: {work} of {size:,}",
            repeated(runner, lambda: ours.execute(outputs, inputs=INPUTS), size),
            "Hamilton",
            repeated(runner, lambda: theirs.execute(outputs, inputs=INPUTS), size),
            at_least=3,
        )

    for shape in (chain, fan, web):
        name, reads = shape.__name__, shape(size)
        yield row(f"async {name}", reads, prefix="async def")
        yield row(f"awaiting {name}", reads, prefix="async def", first="await sleep(0); ")
        yield row(f"inline sync {name}", reads, "inline")
        yield row(f"threaded sync {name}", reads)


def thread_hop(runner):
    """Hamilton runs a plain function on the loop. This is what keeping the loop free costs."""
    made = shapes.module(shapes.source(reads := chain(100)))
    ours = hostloom.Builder().with_modules(made).build_async()

    async def bare():
        value = INPUTS["x"]
        for name in reads:
            value = await asyncio.to_thread(getattr(made, name), value)
        return {name: value}

    return timed(
        "Async driver, per 1,000 nodes run: threaded sync chain of 100",
        repeated(runner, lambda: ours.execute(["n99"], inputs=INPUTS), 100),
        "`asyncio.to_thread` by hand",
        repeated(runner, bare, 100),
        within=1.5,
    )


def repeated(runner, start, size):
    """Runs that add up to 1,000 nodes, so that entering the loop is lost in them."""

    async def runs():
        return [await start() for _ in range(1000 // size)]

    return lambda: runner.run(runs())
