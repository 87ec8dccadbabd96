import asyncio
import pickle

import pytest

from hostloom import ABSENT, absent_on
from hostloom.graph.marks import mark
from tests.graph.making import Recorder, builder, every_engine, failure, module, refusal

RATES = """
from typing import Any
def rate(link: str) -> int | Absent: return {"wan": 100}.get(link, ABSENT)
@check_output(range=(0, 500))
def doubled(rate: int) -> int: return 2 * rate
def tripled(doubled: int, rate: int) -> int: return doubled + rate
def or_default(doubled: int = -1) -> int: return doubled
def taken(doubled: int | Absent = -1) -> str: return str(doubled)
def passed(rate: Any) -> Any: return rate
def after_any(passed: int) -> int: return passed + 1
"""
NAMES = ["doubled", "tripled", "or_default", "taken", "after_any"]


@every_engine
def test_a_reader_takes_it_or_uses_its_default_or_is_absent_too(run):
    made = builder(RATES).with_output_type_checks()
    assert list(run(made, NAMES, inputs={"link": "wan"}).values()) == [200, 300, 200, "200", 101]
    for given in ({"inputs": {"link": "lan"}}, {"overrides": {"rate": ABSENT}}):
        assert list(run(made, NAMES, **given).values()) == [ABSENT, ABSENT, -1, "ABSENT", ABSENT]


def test_hooks_see_a_skipped_node_and_wrappers_do_not():
    seen, wrapped = Recorder(), []
    made = builder(RATES).with_hooks(seen)
    made = made.with_node_wrappers(lambda node, call, inputs: wrapped.append(node.name) or call())
    made.build().execute(["doubled"], inputs={"link": "lan"})
    assert wrapped == ["rate"] and seen.events[-2].result is ABSENT and seen.events[-2].ok


@every_engine
def test_absent_on_turns_only_its_errors_after_the_retries(run):
    text = """
@absent_on(KeyError, OSError)
@retry(attempts=2, wait=0)
@extract_fields({"a": int})
def row(error: Exception) -> dict:
    calls.append(1)
    raise error"""
    calls = []
    made = builder(text, calls=calls)
    assert run(made, ["a"], inputs={"error": FileNotFoundError()}) == {"a": ABSENT}
    assert len(calls) == 2
    failure(run, made, ["a"], inputs={"error": ValueError()}, kind=ValueError)


def test_async_nodes_may_be_absent():
    text = """
@absent_on(KeyError)
async def rate() -> int: raise KeyError
async def doubled(rate: int) -> int: return 2 * rate
async def shown(doubled: int = 0) -> int: return doubled"""
    got = asyncio.run(builder(text).build_async().execute(["doubled", "shown"]))
    assert got == {"doubled": ABSENT, "shown": 0}


@every_engine
def test_collect_leaves_absent_branches_out_unless_it_names_them(run):
    text = """
def n(count: int) -> Parallelizable[int] | Absent: return range(count) if count >= 0 else ABSENT
@absent_on(ZeroDivisionError)
def share(n: int) -> int: return 6 // (n - 1)
def present(share: Collect[int]) -> list: return share
def every(share: Collect[int | Absent]) -> list: return share
def or_none(share: Collect[int] = ()) -> tuple: return tuple(share)"""
    names = ["present", "every", "or_none"]
    got = run(builder(text), names, inputs={"count": 3})
    assert list(got.values()) == [[-6, 6], [-6, ABSENT, 6], (-6, 6)]
    assert list(run(builder(text), names, inputs={"count": -1}).values()) == [ABSENT, ABSENT, ()]


def test_a_result_annotated_any_may_be_absent():
    text = "def a() -> object: return ABSENT\ndef b(a: object = 1) -> bool: return a is ABSENT"
    assert builder(text).build().execute(["b"]) == {"b": True}
    text = "from typing import Any\ndef a() -> Any: return ABSENT\ndef b(a: int) -> int: return -a"
    assert builder(text).build().execute(["b"]) == {"b": ABSENT}


def test_the_rest_of_an_edge_is_still_checked():
    (line,) = refusal(builder(RATES + "def wrong(rate: str) -> str: return rate").build)
    assert line == "wrong.rate requires str but rate returns int | Absent"


@pytest.mark.parametrize("marked", ["changes", "verdict"])
def test_a_change_or_a_verdict_is_never_passed_over(marked):
    text = RATES + f"def act(doubled: int) -> bool: return True\nmark(act, {marked!r}, True)"
    (line,) = refusal(builder(text, mark=mark).build)
    assert line.startswith(f"act is marked @{marked}, and 'doubled' may be absent")


def test_absent_is_one_false_value():
    assert pickle.loads(pickle.dumps(ABSENT)) is ABSENT and not ABSENT
    assert "as in @absent_on(KeyError)" in refusal(absent_on, len, kind=TypeError)[0]


@pytest.mark.parametrize("body", ["_found()", "helpers.found()", "(lambda: ABSENT)()"])
def test_an_untyped_result_may_be_absent_by_way_of_a_helper(body):
    text = f"""
from typing import Any
def _found(again=True): return _found(False) if again else helpers.found()
def speed() -> Any: return {body}
def doubled(speed: int = 4) -> int: return speed * 2"""
    made = builder(text, helpers=module("def found(): return ABSENT"))
    assert made.build().execute(["doubled"]) == {"doubled": 8}
