"""Sets, whose order differs between processes and is not kept by pickling."""

import os
import subprocess
import sys

from .rig import Calls, Reruns, cached

SCORING = """
import sys
from hostloom import Builder, DiskCache
SKIPPED = {"id", "label"}
def features(columns: list) -> set: return {name for name in columns if name not in SKIPPED}
def weights(features: set) -> list: return [len(name) for name in features]
def row(features: set, day: int) -> list: return [len(name) + day for name in features]
def aligned(weights: list, row: list, day: int) -> bool: return [w + day for w in weights] == row
def ordered(columns: list) -> list: return sorted(set(columns) - {"id"}), "id" in SKIPPED

builder = Builder().with_functions(features, weights, row, aligned, ordered)
driver = builder.with_cache(DiskCache("store")).build()
inputs = {"columns": ["id", *("x" * n for n in range(1, 30))], "day": int(sys.argv[1])}
status = driver.explain_cache(["ordered"], inputs=inputs)["ordered"].status
print(status, driver.execute(["aligned", "ordered"], inputs=inputs)["aligned"])
"""


def test_a_hit_never_keeps_the_order_of_another_process_and_a_sorted_set_hits(tmp_path):
    (tmp_path / "scoring.py").write_text(SCORING)

    def run(seed, day):
        env = {**os.environ, "PYTHONHASHSEED": seed}
        command = [sys.executable, "scoring.py", day]
        return subprocess.check_output(command, env=env, cwd=tmp_path, text=True).split()

    runs = [run("1", "1"), run("2", "2"), run("2", "3")]
    assert runs == [["miss", "True"], ["hit", "True"], ["hit", "True"]]


def test_a_set_that_would_be_loaded_in_another_order_is_computed(write):
    source = """
        def ports() -> set:
            found = set(range(100))
            found -= set(range(100)) - {1, 8}
            found.add(40)
            return found
        def listed(ports: set, more: int) -> list: return list(ports | {more})
    """
    rerun = Reruns(write)
    assert [rerun(source, "listed", more=n) for n in (2, 2, 3)][1:] == [[], ["listed", "ports"]]


def test_a_marked_node_keeps_such_a_set_and_every_run_sees_one_order(write):
    source = """
        import time
        from hostloom import cache
        @cache()
        def ports() -> set:
            found = set(range(100 if time.time() else 0))
            for n in set(range(100)) - {1, 8}: found.discard(n)
            return found
        def listed(ports: set, by: int) -> list: return list(ports)
    """
    calls = Calls()
    driver = cached(write("marked", source), calls=calls).build()
    first, second = (driver.execute(["listed"], inputs={"by": by}) for by in (1, 2))
    assert first == second and calls.take().count("ports") == 1
