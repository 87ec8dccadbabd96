import asyncio
import importlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest

from hostloom import Builder, Hook
from tests.graph import branches
from tests.graph.making import Recorder, builder, failure, refusal

LOCAL = Builder().with_modules(branches)


@pytest.fixture(scope="module", params=["processes", "dask"])
def executor(request):
    if request.param == "processes":
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            yield pool
        return
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    settings["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", **settings) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        assert "get_executor()" in refusal(LOCAL.with_executor, client, kind=TypeError)[0]
        yield client.get_executor()


@pytest.fixture(params=["sync", "threads", "async"])
def run(request, executor):
    def run(made, outputs, **inputs):
        made = made.with_executor(executor, in_flight=4)
        if request.param == "async":
            return asyncio.run(made.build_async().execute(outputs, inputs=inputs))
        made = made.with_threads(2) if request.param == "threads" else made
        return made.build().execute(outputs, inputs=inputs)

    return run


def test_branches_run_in_other_processes_and_give_the_same_answer(run):
    got = run(LOCAL, ["sums", "remainder", "process"], count=12)
    assert os.getpid() not in got.pop("process")
    assert got == LOCAL.build().execute(["sums", "remainder"], inputs={"count": 12})


def test_a_nodes_own_error_comes_back_and_stops_new_work(run):
    error = failure(run, LOCAL, ["sums"], count=10**9, limit=2, kind=branches.QuotaError)
    assert str(error) == f"{error.used} of 2" and "raise QuotaError" in str(error.__cause__)
    assert error.__notes__ == [
        "in node 'summed'",
        f"for the item at index {error.used} of 'number'",
    ]


def test_hooks_stay_in_this_process_and_see_every_node(run):
    def story(seen):
        ends = [event for event in seen.events if hasattr(event, "result")]
        assert len({event.run_id for event in seen.events}) == 1
        return sorted((e.node.name, e.item, dict(e.inputs), repr(e.result)[:9]) for e in ends)

    here, there = Recorder(), Recorder()
    LOCAL.with_hooks(here).build().execute(["sums"], inputs={"count": 4})
    run(LOCAL.with_hooks(there), ["sums"], count=4)
    assert story(here) == story(there)


def test_a_hook_that_raises_fails_the_run(run):
    class Strict(Hook):
        def after_node(self, event):
            assert event.item != (2,)

    failure(run, LOCAL.with_hooks(Strict()), ["sums"], count=4, kind=AssertionError)


def test_what_does_not_pickle_is_an_error_that_names_the_block():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        driver = LOCAL.with_executor(pool).build()
        error = failure(driver.execute, ["lock"], inputs={"count": 2}, kind=TypeError)
        assert "from index 0 of 'number'" in error.__notes__[-1]
        text = "def n() -> Parallelizable[int]: return [1]\ndef each(n: int) -> int: return n"
        driver = builder(text).with_executor(pool).build()
        assert "can't pickle the module" in refusal(driver.execute, ["each"], kind=TypeError)[0]


def test_workers_that_have_a_modules_old_code_are_refused(tmp_path, monkeypatch):
    (tmp_path / "edited_helper.py").write_text("LIMIT = 1")
    monkeypatch.syspath_prepend(tmp_path)
    helper = importlib.import_module("edited_helper")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        driver = LOCAL.with_executor(pool).build()
        for _ in range(2):
            assert driver.execute(["sums"], inputs={"count": 0}) == {"sums": []}
        importlib.reload(helper)
        (line, *_) = refusal(driver.execute, ["sums"], inputs={"count": 0}, kind=RuntimeError)
    assert line.startswith("edited_helper was loaded again")
