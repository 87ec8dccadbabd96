"""Fan-out, threads and processes, against Hamilton and against one of each."""

import asyncio
import multiprocessing
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from hamilton import driver as hamilton
from hamilton import htypes
from hamilton.execution.executors import SynchronousLocalTaskExecutor

import hostloom
from benchmarks import branches
from benchmarks import graph_shapes as shapes
from benchmarks.harness import Row, compare

ITEMS = """
def item(count: int) -> on.Parallelizable[int]:
    yield from range(count)
def first(item: int) -> int: return item + 1
def second(first: int, count: int) -> int: return first * count
def third(second: int, item: int) -> int: return second - item
def total(third: on.Collect[int]) -> int: return sum(third)
"""
LARGE = """
def item(count: int) -> on.Parallelizable[bytes]:
    for _ in range(count):
        yield bytes(10_000)
def size(item: bytes) -> bool: return bool(item)
def total(size: on.Collect[bool]) -> int: return sum(size)
"""
FEATURES = [
    "np.log1p({a}) * {b}",
    "({a} - {a}.mean()) / {a}.std() + {b}",
    "{a}.rolling(7, min_periods=1).mean() - {b}",
    "np.sqrt({a}).clip(0.2, 0.8) / (1 + {b})",
]


def rows():
    yield from items()
    yield from bounded_memory()
    yield from frames()
    yield processes()


def running(builder, count):
    driver = builder.build()
    return lambda: driver.execute(["total"], inputs={"count": count})


def items():
    ours = hostloom.Builder().with_modules(shapes.module(ITEMS, on=hostloom))
    theirs = (
        hamilton.Builder()
        .with_modules(shapes.module(ITEMS, on=htypes))
        .enable_dynamic_execution(allow_experimental_mode=True)
        .with_remote_executor(SynchronousLocalTaskExecutor())
    )
    work = "1,000 items, three nodes each"
    yield compare(work, running(ours, 1000), "Hamilton", running(theirs, 1000), at_least=100)

    def on_a_loop():
        return asyncio.run(ours.build_async().execute(["total"], inputs={"count": 10_000}))

    yield compare("10,000 items, async driver", on_a_loop, "the sync one", running(ours, 10_000))
    for on, builder, budget in (("", ours, 0.05), (", two threads", ours.with_threads(2), 0.5)):
        small, large = (best(running(builder, count)) for count in (10_000, 100_000))
        yield Row(f"10,000 items{on}", small, "its budget", budget, within=1)
        yield Row(f"100,000 items{on}", large, "ten times 10,000", 10 * small, within=1.5)


def best(run):
    times = []
    for _ in range(3):
        began = time.perf_counter()
        run()
        times.append(time.perf_counter() - began)
    return min(times)


def peak_megabytes(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def bounded_memory():
    builder = hostloom.Builder().with_modules(shapes.module(LARGE, on=hostloom))
    for on, threads in (("", 1), (", two threads", 2)):
        peak = peak_megabytes(running(builder.with_threads(threads), 1_000_000))
        yield Row(f"A million items of 10 kB{on}", peak, "the items", 10_000, unit="MB")


def frames():
    """Each feature is made in two steps, as the features of real projects are."""
    lines, names = [], [f"feature{number:02}" for number in range(40)]
    for number, name in enumerate(names):
        a, b = f"c{number % 5}", f"c{(number + 1) % 5}"
        formula = FEATURES[number % 4].format(a=a, b=b)
        lines += [
            f"def {name}_raw({a}: pd.Series, {b}: pd.Series) -> pd.Series: return {formula}",
            f"def {name}({name}_raw: pd.Series) -> pd.Series: return np.tanh({name}_raw)",
        ]
    made, dice = shapes.module("\n".join(lines), np=np, pd=pd), np.random.default_rng(0)
    inputs = {f"c{number}": pd.Series(dice.random(2_000_000)) for number in range(5)}

    def computing(driver):
        return lambda: [one.iloc[-1] for one in driver.execute(names, inputs=inputs).values()]

    ours = computing(hostloom.Builder().with_modules(made).with_threads(2).build())
    theirs = computing(shapes.hamilton_driver(made))
    work = "40 pandas features on 2 million rows, two threads"
    yield compare(work, ours, "Hamilton", theirs, at_least=1.3, rounds=3)
    peaks = peak_megabytes(ours), "Hamilton", peak_megabytes(theirs)
    yield Row(f"{work}: peak memory", *peaks, at_least=1, unit="MB")


def processes():
    rounds = int(0.02 / best(lambda: branches.churned(1, 100_000)) * 100_000)
    builder = hostloom.Builder().with_modules(branches).with_config({"rounds": rounds})
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        two, one = running(builder.with_executor(pool), 100), running(builder, 100)
        work = "100 branches of 20 ms of Python, two processes"
        return compare(work, two, "one process", one, at_least=1.7, rounds=3)
