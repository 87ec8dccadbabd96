"""The cache with fan-out, threads and executors."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest

from hostloom import Builder, DiskCache
from tests.graph import branches
from tests.graph.making import every_engine

from .rig import Calls, cached

BLOCK = """
    from hostloom import Collect, Parallelizable
    def word(words: list) -> Parallelizable[str]: yield from words
    def letters(word: str, times: int) -> list: return list(word) * times
    def size(letters: list) -> int: return len(letters)
    def total(size: Collect[int]) -> int: return sum(size)
"""


@every_engine
def test_a_branch_is_keyed_by_its_item(write, run, tmp_path):
    calls = Calls()
    builder = cached(write("block", BLOCK), store=DiskCache(tmp_path / "store"), calls=calls)

    def ran(*words):
        total = run(builder, ["total"], inputs={"words": list(words), "times": 2})["total"]
        assert total == 2 * len("".join(words))
        return [name for name in calls.take() if name != "word"]

    assert len(ran("a", "bb")) == 5
    assert ran("a", "bb") == []
    assert ran("ccc", "bb", "a") == ["letters", "size", "total"]


def test_what_a_generator_changes_as_it_goes_is_seen(write):
    source = """
        from hostloom import Collect, Parallelizable
        def item(queue: list, most: int) -> Parallelizable[int]:
            for _ in range(most): yield queue.pop()
        def count(item: Collect[int]) -> bool: return True
        def left(queue: list, count: bool) -> int: return len(queue)
    """
    driver = cached(write("draining", source)).build()
    for most in (1, 2):
        assert driver.execute(["left"], inputs={"queue": [1, 2], "most": most})["left"] == 2 - most


def test_threads_that_need_one_unstored_result_compute_it_once(write):
    pytest.importorskip("numpy")
    nodes = [f"def r{n}(big: object, by: int) -> int: return len(big) * by + {n}" for n in range(6)]
    big = "import numpy as np\ndef big() -> object: return np.zeros(4_000_000)\n"
    calls, outputs = Calls(), [f"r{n}" for n in range(6)]
    driver = cached(write("wide", big + "\n".join(nodes)), calls=calls).with_threads(4).build()
    for by in (1, 2):
        assert driver.execute(outputs, inputs={"by": by})["r5"] == 4_000_000 * by + 5
        assert calls.take() == ["big", *outputs]


@pytest.fixture(params=["processes", "dask"])
def executor(request):
    if request.param == "processes":
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            yield pool
    else:
        pytest.importorskip("distributed")
        from tests.fleet.dask.clusters import local_client

        with local_client(1) as client:
            yield client.get_executor()


def test_workers_share_a_folder_with_their_client(executor, tmp_path):
    builder, calls, inputs = Builder().with_modules(branches), Calls(), {"count": 6}
    expected = builder.build().execute(["sums"], inputs=inputs)
    builder = builder.with_cache(DiskCache(tmp_path / "store"))
    remote = builder.with_executor(executor).build()
    assert [remote.execute(["sums"], inputs=inputs) for _ in range(2)] == [expected] * 2
    assert builder.with_node_wrappers(calls).build().execute(["sums"], inputs=inputs) == expected
    assert set(calls.take()) == {"number"}


def test_threads_that_read_one_helper_at_once_all_get_a_key(write):
    helpers = [f"def _h{n + 1}(x): return _h{n}(x)" for n in range(30)]
    nodes = [f"def r{n}() -> int: return _h30({n})" for n in range(12)]
    module = write("helped", "\n".join(["def _h0(x): return x", *helpers, *nodes]))
    calls, outputs, usual = Calls(), [f"r{n}" for n in range(12)], sys.getswitchinterval()
    driver = cached(module, calls=calls).with_threads(4).build()
    sys.setswitchinterval(1e-5)
    try:
        assert driver.execute(outputs) == driver.execute(outputs)
    finally:
        sys.setswitchinterval(usual)
    assert len(calls.take()) == 12
