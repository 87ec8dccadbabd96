import copy
import importlib
import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from hostloom import Builder, Driver, build
from hostloom.graph.build.assemble import assemble
from tests.graph import links
from tests.graph.making import Recorder, builder, module, refusal

GIVEN = {"size": 5, "rate": 40}


def negated(node, call, inputs):
    return -call()


FULL = (
    Builder()
    .with_modules(links, namespace="wan")
    .with_functions(links.bits)
    .with_config({"copies": 2})
    .with_numeric_widening()
    .with_node_wrappers(negated)
    .with_result_builder(sorted)
)


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


@pytest.mark.parametrize("again", [pickled, copy.copy, copy.deepcopy, lambda d: d.rebuild()])
def test_every_setting_travels_with_a_driver(again):
    driver = again(FULL.with_hooks(Recorder()).build())
    assert driver.execute(["wan.seconds", "bits"], inputs=GIVEN) == ["bits", "wan.seconds"]
    assert driver.raw_execute(["bits"], inputs=GIVEN) == {"bits": -80}
    assert driver._recipe.hooks[0].story[-1] == "RunEnd"
    assert again(FULL.build_async(sync_nodes="inline")).sync_nodes == "inline"


def test_plans_pickled_with_their_driver_share_it():
    driver = FULL.build()
    plans = [driver.prepare([name], inputs=GIVEN) for name in ("bits", "wan.bits")]
    driver, first, second = pickled([driver, *plans])
    assert first is driver.prepare(["bits"], inputs=GIVEN)
    assert second.run_raw(inputs=GIVEN) == {"wan.bits": -80}
    assert pickled(FULL.build_async().prepare(["bits"], inputs=GIVEN)).outputs == ("bits",)


def test_a_driver_and_a_plan_run_in_another_process():
    driver = FULL.build()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        whole = pool.submit(driver.raw_execute, ["bits"], inputs=GIVEN)
        planned = pool.submit(driver.prepare(["bits"], inputs=GIVEN).run_raw, inputs=GIVEN)
        assert whole.result() == planned.result() == {"bits": -80}
    assert pickled(driver.prepare(["bits"], inputs=GIVEN).run)(inputs=GIVEN) == ["bits"]


def test_what_cannot_be_imported_again_does_not_pickle_but_copies():
    made = module("def one() -> int: return 1")
    assert made.__name__ in refusal(pickle.dumps, build(made), kind=TypeError)[0]
    assert copy.deepcopy(build(made)).execute(["one"]) == {"one": 1}
    with pytest.raises((pickle.PicklingError, AttributeError)):
        pickle.dumps(Builder().with_result_builder(lambda outputs: 1).build())


def test_a_driver_made_from_a_graph_has_no_builder():
    driver = Driver(assemble(builder("def one() -> int: return 1").recipe))
    assert driver.execute(["one"]) == {"one": 1}
    assert "no builder" in refusal(driver.rebuild, kind=TypeError)[0]


def test_rebuild_sees_a_reload_and_the_old_driver_does_not(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (path := tmp_path / "edited.py").write_text("def n() -> int: return 1")
    edited = importlib.import_module("edited")
    try:
        old, alone = build(edited), Builder().with_functions(edited.n).build()
        both = Builder().with_modules(edited).with_functions(edited.n).build()
        path.write_text("def n() -> int: return 200")
        importlib.reload(edited)
    finally:
        del sys.modules["edited"]
    assert old.rebuild().execute(["n"]) == {"n": 200}
    assert old.execute(["n"]) == alone.rebuild().execute(["n"]) == {"n": 1}
    assert "is stale after a reload" in refusal(both.rebuild)[0]


@pytest.mark.parametrize("hooks", [(), (Recorder(),)])
def test_many_threads_share_one_driver(hooks):
    text = "".join(f"def n{i}(n{i - 1}: int) -> int: return n{i - 1} + 1\n" for i in range(1, 21))
    made = builder(text).with_hooks(*hooks)
    driver, together = made.build(), threading.Barrier(8)
    plan = driver.prepare(["n20"], inputs={"n0": 0})

    def work(start):
        together.wait()
        given = {"n0": start}
        for turn in range(300):  # more requests than the driver keeps plans
            a, b = turn % 20 + 1, turn // 20 + 1
            got = driver.execute([f"n{a}", f"n{b}"], inputs=given)
            assert got == {f"n{a}": start + a, f"n{b}": start + b}
            assert driver.execute(["n5"], inputs=given) == {"n5": start + 5}
            assert plan.run(inputs=given) == {"n20": start + 20}
        assert driver.validate(["n3"], inputs=given) == []
        assert len(driver.nodes) == len(driver.rebuild().what_is_upstream_of("n20")) == 21

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(0, 8000, 1000)))
