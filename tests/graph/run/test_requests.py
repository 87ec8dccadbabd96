import gc
import weakref
from collections import defaultdict
from dataclasses import dataclass
from types import MappingProxyType
from typing import Annotated

import pytest

from hostloom import Builder, build, retry
from hostloom.graph.base_driver import MAX_PLANS
from hostloom.graph.driver import LOOPED_RUNS
from hostloom.graph.marks import mark
from tests.graph import links
from tests.graph.making import builder, every_way, generated, inline, looped, module, of, refusal

LINKS = Builder().with_modules(links)
GIVEN = {"size": 5, "copies": 2, "rate": 40.0}


@every_way
def test_outputs_come_once_each_in_the_order_asked(run):
    got = run(LINKS, ["summary", "size", links.bits, "summary"], inputs=GIVEN)
    assert list(got.items()) == [("summary", "2 s"), ("size", 5), ("bits", 80)]


@every_way
def test_a_request_for_nothing_gives_nothing(run):
    assert run(LINKS, []) == {}


@every_way
def test_an_override_cuts_off_what_only_it_needs(run):
    assert run(LINKS, ["summary", "seconds"], overrides={"seconds": 7.0}) == {
        "summary": "7 s",
        "seconds": 7.0,
    }


@every_way
def test_an_override_wins_over_an_input_and_fills_in_for_one(run):
    got = run(LINKS, ["bits"], inputs={"size": "unread"}, overrides={"size": 1, "copies": 3})
    assert got == {"bits": 24}


@every_way
def test_a_default_in_any_position_is_used_when_its_input_is_absent(run):
    def shown(a: int, b: int = 2, c: int = 3, *, d: int = 4, e: int) -> tuple:
        return a, b, c, d, e

    def short(a: int, b: int = 2, c: int = 3) -> tuple:
        return a, b, c

    got = run(of(shown, short), ["shown", "short"], inputs={"a": 10, "c": 30, "e": 50})
    assert got == {"shown": (10, 2, 30, 4, 50), "short": (10, 2, 30)}


@every_way
def test_any_mapping_serves_and_is_never_written_to(run):
    forced = defaultdict(int, bits=80)
    got = run(LINKS, ["seconds"], inputs=MappingProxyType({"rate": 8.0}), overrides=forced)
    assert got == {"seconds": 10.0} and forced == {"bits": 80}


@every_way
def test_every_override_is_checked_but_only_inputs_that_are_read(run):
    assert run(LINKS, ["bits"], inputs={**GIVEN, "rate": "fast"}) == {"bits": 80}
    lines = refusal(run, LINKS, ["bits"], inputs={**GIVEN, "size": None}, overrides={"summary": 1})
    assert lines == ["size: expected int, got NoneType", "summary: expected str, got int"]


@every_way
def test_the_checks_can_be_turned_off(run):
    odd = {"inputs": {"rate": 8.0}, "overrides": {"bits": 4.0}}
    assert run(LINKS.without_override_type_checks(), ["seconds"], **odd) == {"seconds": 0.5}
    odd["inputs"] = {"rate": 8}
    lines = refusal(run, LINKS.without_override_type_checks(), ["seconds"], **odd)
    assert lines == ["rate: expected float, got int"]
    assert run(LINKS.without_input_type_checks(), ["seconds"], **odd) == {"seconds": 0.5}


@every_way
def test_an_exception_arrives_unchanged_with_one_note(run):
    error = TimeoutError("slow")

    def first() -> int:
        return 1

    def second(first: int) -> int:
        raise error

    for _ in range(2):
        with pytest.raises(TimeoutError) as caught:
            run(of(first, second), ["second"])
        assert caught.value is error and error.__notes__ == ["in node 'second'"]


@pytest.mark.parametrize("run", [looped, generated, inline])
def test_a_value_is_freed_after_its_last_reader(run):
    made = builder(
        """
        class Big: ...
        def a() -> Big: return keep(Big())
        def b() -> Big: return keep(Big())
        def c(a: Big, b: Big) -> int: return 1
        def d(c: int) -> list: return [ref() for ref in refs]
        """,
        refs=(refs := []),
        keep=lambda big: refs.append(weakref.ref(big)) or big,
    )
    assert run(made, ["d"]) == {"d": [None, None]}


@pytest.mark.parametrize("run", [looped, generated])
def test_nodes_run_in_topological_order_with_ties_by_name(run):
    made = builder(
        """
        def z() -> None: ran.append("z")
        def b(z: None, m: None) -> None: ran.append("b")
        def m() -> None: ran.append("m")
        def n() -> None: ran.append("n")
        def a(n: None) -> None: ran.append("a")
        """,
        ran=(ran := []),
    )
    for outputs, overrides, order in [
        ("ba", {}, "mnazb"),
        ("ab", {}, "mnazb"),
        ("zma", {}, "mnaz"),
        ("ba", {"n": None}, "amzb"),
    ]:
        ran.clear()
        run(made, list(outputs), overrides=overrides)
        assert "".join(ran) == order


@every_way
def test_a_driver_never_computes_a_change(run):
    def reboot() -> bool:
        raise AssertionError

    made = of(mark(reboot, "changes", True))
    assert "'reboot' is marked @changes" in refusal(run, made, ["reboot"])[0]
    assert run(made, ["reboot"], overrides={"reboot": True}) == {"reboot": True}


def test_validate_gives_each_line_that_execute_raises_alone():
    driver = LINKS.build()
    requests = {
        "unknown outputs: 'bit' (did you mean 'bits'?)": (["bit"], {}, {}),
        "unknown inputs: 'rat' (did you mean 'rate'?)": ([], {"rat": 1}, {}),
        "unknown overrides: 'zzz'": ([], {}, {"zzz": 1}),
        "missing inputs: 'size' (needed by 'bits')": (["bits"], {"copies": 1}, {}),
        "missing inputs: 'unit' (asked for as an output)": (["unit"], {}, {}),
        "'seconds' is a node, not an input: give it in overrides=": ([], {"seconds": 1.0}, {}),
        "summary: expected str, got int": ([], {}, {"summary": 1}),
        "no node of this graph comes from the function 'builtins.len'": ([len], {}, {}),
    }
    together = [], {}, {}
    for line, (outputs, inputs, overrides) in requests.items():
        assert refusal(driver.execute, outputs, inputs=inputs, overrides=overrides) == [line]
        together[0].extend(outputs), together[1].update(inputs), together[2].update(overrides)
    lines = driver.validate(together[0], inputs=together[1], overrides=together[2])
    assert lines == sorted(requests)
    assert driver.validate(["summary"], inputs=GIVEN) == []


def test_a_missing_input_names_only_this_requests_readers_and_the_likely_typo():
    driver = builder("def a(port: int) -> int: ...\ndef b(port: int) -> int: ...").build()
    assert driver.validate(["b"], inputs={"prot": 1})[0] == (
        "missing inputs: 'port' (needed by 'b') (did you mean 'prot'?)"
    )


@pytest.mark.parametrize("method", ["execute", "validate", "prepare"])
@pytest.mark.parametrize(
    ("outputs", "given"),
    [
        ("bits", {}),
        ({"bits"}, {}),
        (None, {}),
        ([3], {}),
        ([["bits"]], {}),
        (["bits"], {"inputs": ["size", "copies"]}),
        (["bits"], {"inputs": 3}),
        (["bits"], {"inputs": {1: 2}}),
        (["bits"], {"inputs": {"size": 1, "copies": 1}, "overrides": []}),
        (["bits", None, "size", "copies"], {}),
    ],
)
def test_a_malformed_request_is_a_type_error_even_beside_a_good_one(method, outputs, given):
    driver = LINKS.build()
    driver.prepare(["bits"], inputs={"size": 1, "copies": 1})
    with pytest.raises(TypeError):
        getattr(driver, method)(outputs, **given)


def test_a_function_means_the_node_it_makes():
    made = module("""
        @extract_fields({"x": int})
        def whole() -> dict: return {"x": 1}
        @exclude
        def dropped() -> int: ...
        def plain() -> int: return 2
        alias = plain
        @parameterize(row={"n": value(3)}, other={"n": value(4)})
        def row(n: int) -> int: return n
        @parameterize(p={"n": value(3)}, q={"n": value(4)})
        def several(n: int) -> int: return n
        @config.when(mode="on")
        def variant__on() -> int: ...
    """)
    driver = build(made)
    got = driver.execute([made.whole, made.alias, made.row])
    assert got == {"whole": {"x": 1}, "plain": 2, "row": 3}
    namesake = module("def plain() -> int: ...").plain
    strangers = [namesake, made.variant__on, made.dropped, lambda: 1]
    assert len(refusal(driver.execute, strangers)) == 4
    lines = refusal(driver.execute, [made.several, namesake], kind=TypeError)
    assert len(lines) == 2 and lines[0].endswith("so pass their names: 'p', 'q'")


def test_strict_overrides_refuse_only_needed_inputs_that_were_not_supplied():
    driver = LINKS.with_strict_overrides().build()
    lines = refusal(driver.prepare, ["bits"], overrides={"size": 1, "copies": 1})
    assert [line.split(" (")[0] for line in lines] == [
        "override of input 'copies' refused: not supplied, though needed by 'bits'",
        "override of input 'size' refused: not supplied, though needed by 'bits'",
    ]
    assert driver.validate(["bits"], overrides={"size": 1, "copies": 1}) == lines
    assert driver.execute(["size"], overrides={"size": 1}) == {"size": 1}
    assert driver.execute(["bits"], inputs=GIVEN, overrides={"size": 1}) == {"bits": 16}


def test_a_plan_reads_only_names_and_then_demands_the_same():
    plan = LINKS.build().prepare(["bits"], inputs={"size": None, "copies": None})
    assert (plan.outputs, plan.order) == (("bits",), ("bits",))
    assert plan.run(inputs={"copies": 1, "size": 2}) == {"bits": 16}
    assert refusal(plan.run, inputs={"size": 1, "rate": 1.0}, overrides={"bits": 1}) == [
        "inputs differ from those the plan was prepared for: missing 'copies'; unexpected 'rate'",
        "overrides differ from those the plan was prepared for: unexpected 'bits'",
    ]
    assert "unexpected 'rate'" in refusal(plan.run, inputs=GIVEN)[0]
    assert "missing 'copies', 'size'" in refusal(plan.run)[0]


def test_execute_gives_the_same_before_and_after_it_generates_code():
    driver = LINKS.build()
    for size in range(3 * LOOPED_RUNS):
        assert driver.execute(["bits"], inputs={"size": size, "copies": 1}) == {"bits": 8 * size}
        refusal(driver.execute, ["bits"], inputs={"size": "1", "copies": 1})


def test_a_driver_keeps_a_bounded_number_of_plans():
    driver = LINKS.build()
    first = weakref.ref(driver.prepare(["bits"], inputs=GIVEN))
    for repeats in range(2, MAX_PLANS + 2):
        driver.execute(["size"] * repeats, inputs=GIVEN)
    gc.collect()
    assert first() is None


@every_way
def test_a_result_builder_gets_the_outputs_in_order(run):
    made = LINKS.with_result_builder(lambda outputs: list(outputs.items()))
    got = run(made, ["bits", "size", "rate"], inputs=GIVEN, overrides={"rate": 1.0})
    assert got == [("bits", 80), ("size", 5), ("rate", 1.0)]


def test_raw_runs_skip_the_result_builder_and_a_second_builder_is_refused():
    made = LINKS.with_result_builder(list)
    driver = made.build()
    assert driver.raw_execute(["bits"], inputs=GIVEN) == {"bits": 80}
    assert driver.prepare(["bits"], inputs=GIVEN).run_raw(inputs=GIVEN) == {"bits": 80}
    assert refusal(made.with_result_builder, tuple)[0].endswith("list and tuple")


@every_way
def test_custom_checks_are_tried_in_turn_only_for_values_the_default_refuses(run):
    asked = []

    def check(answer):
        return lambda declared, value: asked.append((answer, declared, value)) or answer

    made = LINKS.with_value_check(check(0)).with_value_check(check(1)).with_value_check(check(2))
    assert run(made, ["seconds"], inputs={**GIVEN, "rate": 40}) == {"seconds": 2.0}
    assert asked == [(0, float, 40), (1, float, 40)]
    with pytest.raises(ZeroDivisionError):
        run(LINKS.with_value_check(lambda *_: 1 / 0), ["bits"], inputs={**GIVEN, "size": ""})


@every_way
def test_output_type_checks_fail_a_node_unless_a_custom_check_admits_it(run):
    made = builder("def ratio() -> float: return 1").with_output_type_checks()
    assert refusal(run, made, ["ratio"]) == ["ratio: expected float, got int"]
    assert run(made.with_numeric_widening(), ["ratio"]) == {"ratio": 1}
    assert run(made.with_value_check(lambda *_: True), ["ratio"]) == {"ratio": 1}


@every_way
def test_a_deep_check_says_when_an_item_is_at_fault(run):
    made = builder("def n(ports: list[int]) -> int: return len(ports)")
    assert run(made, ["n"], inputs={"ports": [1, "2"]}) == {"n": 2}
    deep = made.with_deep_type_checks()
    assert refusal(run, deep, ["n"], inputs={"ports": [1, "2"]}) == [
        "ports: expected list[int], got list (an item does not fit)"
    ]
    assert refusal(run, deep, ["n"], inputs={"ports": 1}) == ["ports: expected list[int], got int"]


@every_way
def test_an_exception_that_is_frozen_gets_its_notes_too(run):
    @dataclass(frozen=True)
    class RefusedError(Exception):
        code: int

    @retry(attempts=2, wait=0)
    def n() -> int:
        raise RefusedError(7)

    with pytest.raises(RefusedError) as caught:
        run(of(n), ["n"])
    assert caught.value.__notes__ == ["gave up after 2 attempts", "in node 'n'"]


@every_way
def test_keyword_only_parameters_keep_their_closure_and_metadata_is_ignored(run):
    offset = 100

    def n(a: Annotated[int, []], *, b: int) -> int:
        return offset + a - b

    assert run(of(n), ["n"], inputs={"a": 3, "b": 1}) == {"n": 102}


@every_way
def test_an_override_wins_over_an_input_that_names_the_same_node(run):
    given = {"inputs": {"bits": 1, "rate": 2.0}, "overrides": {"bits": 8, "rate": 4.0}}
    assert run(LINKS.with_config({"rate": 1.0}), ["seconds"], **given) == {"seconds": 2.0}
