"""The cache on 40 features read from Parquet: against no cache, joblib's and Hamilton's."""

import functools
import importlib
import inspect
import logging
import shutil
import sys
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from hamilton import driver as hamilton

from benchmarks.harness import Row
from hostloom import Builder, DiskCache

ROWS, FEW_ROWS = 2_000_000, 50_000
COLUMNS = "abcdefgh"
FORMULAS = {
    "pandas": [
        "({x} - {x}.mean()) / {x}.std()",
        "{x}.rolling(7).mean()",
        "np.log1p({x}) * {y}",
        "{x}.groupby(raw['port']).transform('mean')",
        "{x}.diff().clip(0, 0.5)",
    ],
    "polars": [
        "({x} - {x}.mean()) / {x}.std()",
        "{x}.rolling_mean(7)",
        "{x}.log1p() * {y}",
        "raw.select(lib.col({x}.name).mean().over('port')).to_series()",
        "{x}.diff().clip(0, 0.5)",
    ],
}


def source(library):
    lines = [
        f"import numpy as np, {library} as lib",
        "def raw(path: str) -> lib.DataFrame:\n    return lib.read_parquet(path)",
    ]
    for place in range(40):
        x, y = (f"raw[{COLUMNS[(place + n) % 8]!r}]" for n in (0, 1))
        body = FORMULAS[library][place // 8].format(x=x, y=y)
        lines.append(f"def f{place}(raw: lib.DataFrame) -> lib.Series:\n    return {body}")
    names = [f"f{place}" for place in range(40)]
    params = ", ".join(f"{name}: lib.Series" for name in names)
    mean = f"round(sum(each.mean() for each in ({', '.join(names)})), 6)"
    return "\n".join([*lines, f"def score({params}) -> float:\n    return {mean}"])


def parquet(folder, rows):
    rng = np.random.default_rng(1)
    columns = {name: rng.random(rows) for name in COLUMNS} | {"port": rng.integers(0, 48, rows)}
    pd.DataFrame(columns).to_parquet(path := folder / f"{rows}.parquet")
    return str(path)


def through_driver(builder, path):
    return builder.build().execute(["score"], inputs={"path": path})["score"]


def ours(module, path, store):
    return through_driver(Builder().with_modules(module).with_cache(DiskCache(store)), path)


def hamiltons(module, path, store):
    return through_driver(hamilton.Builder().with_modules(module).with_cache(path=store), path)


def joblibs(module, path, store):
    memory = joblib.Memory(store, verbose=0)

    @functools.cache
    def value(name):
        if name == "path":
            return path
        function = getattr(module, name)
        return memory.cache(function)(*map(value, inspect.signature(function).parameters))

    return value("score")


def timed(run, *args):
    began = time.perf_counter()
    answer = run(*args)
    return time.perf_counter() - began, answer


def cold_and_warm(run, module, path, answer, rounds):
    """The best of each. Every run builds anew, and a cold one has an empty folder."""
    store, times = Path(path).parent / "store", []
    for _ in range(rounds):
        (cold, first), (warm, second) = (timed(run, module, path, store) for _ in range(2))
        assert first == second == answer
        times.append((cold, warm))
        shutil.rmtree(store)
    return [min(each) for each in zip(*times, strict=True)]


def rows():
    logging.getLogger("hamilton").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        sys.path.insert(0, scratch)
        try:
            yield from _rows(Path(scratch))
        finally:
            sys.path.remove(scratch)


def _rows(folder):
    paths = {count: parquet(folder, count) for count in (FEW_ROWS, ROWS)}
    for library in FORMULAS:
        (folder / f"features_{library}.py").write_text(source(library))
        importlib.invalidate_caches()
        module = importlib.import_module(f"features_{library}")
        for count, path in paths.items():
            work = f"40 features of {count:,} rows, {library}"
            plain = Builder().with_modules(module)
            floor, answer = min(timed(through_driver, plain, path) for _ in range(3))
            cold, warm = cold_and_warm(ours, module, path, answer, 3)
            if count == ROWS:
                yield Row(f"cold, {work}", cold, "no cache", floor, within=2.5)
                yield Row(f"warm, {work}", warm, "no cache", floor, at_least=20)
            # Hamilton hashes a frame row by row in Python, which takes minutes on the large file.
            peer, run = ("joblib", joblibs) if count == ROWS else ("Hamilton", hamiltons)
            their_cold, their_warm = cold_and_warm(run, module, path, answer, 1)
            yield Row(f"cold, {work}", cold, peer, their_cold, at_least=2)
            yield Row(f"warm, {work}", warm, peer, their_warm, at_least=2)
