import threading

import pytest

from hostloom import Builder, Hook
from tests.graph import links
from tests.graph.making import Recorder, builder, every_way, refusal, threaded

LINKS = Builder().with_modules(links)
GIVEN = {"inputs": {"rate": 4.0}, "overrides": {"bits": 8}}
BROKEN = {"inputs": {"rate": 0.0}, "overrides": {"bits": 8}}


def raising_in(event):
    def fail(self, _):
        raise KeyError(f"from the hook, in {event}")

    return type("Raising", (Hook,), {event: fail})()


@every_way
def test_hooks_see_the_run_and_each_node_it_calls(run):
    seen = Recorder()
    run(LINKS.with_hooks(seen), ["summary"], **GIVEN)
    assert seen.story == [
        *("RunStart", "NodeStart seconds", "NodeEnd seconds"),
        *("NodeStart summary", "NodeEnd summary", "RunEnd"),
    ]
    start, before, after, *_, end = seen.events
    assert start[1:] == end[1:4] == (("summary",), {"rate": 4.0}, {"bits": 8})
    assert before.inputs == after.inputs == {"bits": 8, "rate": 4.0}
    assert (after.ok, after.error, after.result, after.cache) == (True, None, 2.0, None)
    assert (end.ok, end.error, end.results) == (True, None, {"summary": "2 s"})
    run(LINKS.with_hooks(seen), ["summary"], **GIVEN)
    assert [event.run_id == start.run_id for event in seen.events] == [True] * 6 + [False] * 6


def test_events_are_frozen_and_their_reprs_hold_no_value():
    seen = Recorder()
    made = builder("def echo(password: str) -> str: return password").with_hooks(seen)
    made.build().execute(["echo"], inputs={"password": "hunter2"})
    assert "hunter2" not in repr(seen.events)
    for event in seen.events:
        with pytest.raises(AttributeError):
            event.run_id = ""
        with pytest.raises(TypeError):
            event.inputs["password"] = ""


@every_way
def test_a_nodes_error_reaches_the_hooks_and_outlives_theirs(run):
    seen = Recorder()
    made = LINKS.with_hooks(raising_in("after_node"), raising_in("after_run"), seen)
    with pytest.raises(ZeroDivisionError) as caught:
        run(made, ["summary"], **BROKEN)
    assert seen.story == ["RunStart", "NodeStart seconds", "NodeEnd seconds", "RunEnd"]
    assert [(e.ok, e.error) for e in seen.events[2:]] == [(False, caught.value)] * 2
    assert sum("from the hook" in note for note in caught.value.__notes__) == 2


@every_way
@pytest.mark.parametrize("event", ["before_run", "before_node", "after_node", "after_run"])
def test_a_hook_that_raises_fails_the_run_and_after_run_still_fires(run, event):
    seen = Recorder()
    with pytest.raises(KeyError):
        run(LINKS.with_hooks(raising_in(event), seen), ["summary"], **GIVEN)
    assert seen.story[-1] == "RunEnd" and seen.events[-1].ok is (event == "after_run")
    assert ("NodeEnd summary" in seen.story) is (event == "after_run")


@every_way
def test_hooks_get_the_raw_results_when_the_result_builder_fails(run):
    seen = Recorder()
    made = LINKS.with_hooks(seen).with_result_builder(lambda outputs: outputs.clear() or 1 / 0)
    with pytest.raises(ZeroDivisionError) as caught:
        run(made, ["seconds"], **GIVEN)
    assert seen.events[-1][4:] == (False, caught.value, {"seconds": 2.0})


def test_on_the_async_driver_hooks_fire_on_the_loop():
    class Where(Hook):
        def after_node(self, event):
            assert threading.get_ident() != event.result

    made = builder("def me() -> int: return ident()", ident=threading.get_ident)
    assert threaded(made.with_hooks(Where()), ["me"]) != {"me": threading.get_ident()}


@every_way
def test_the_first_wrapper_is_outermost_and_hooks_see_what_the_chain_returns(run):
    def adding(letter):
        return lambda node, call, inputs: f"{letter}({call()})"

    seen = Recorder()
    made = LINKS.with_node_wrappers(adding("a"), adding("b")).with_node_wrappers(adding("c"))
    got = run(made.with_hooks(seen), ["summary"], overrides={"seconds": 1.0})
    assert got["summary"] == seen.events[2].result == "a(b(c(1 s)))"


@every_way
@pytest.mark.parametrize("calls", [0, 3])
def test_a_wrapper_may_call_any_number_of_times(run, calls):
    made = builder("def n() -> int: return next(ticks)", ticks=iter(range(9)))
    made = made.with_node_wrappers(lambda node, call, inputs: [call() for _ in range(calls)])
    assert run(made, ["n"]) == {"n": list(range(calls))}


@every_way
def test_wrappers_see_only_the_users_functions_and_what_they_read(run):
    made = builder("""
        def _kept(whole: dict, extra: int) -> dict: return whole
        @extract_fields({"part": int})
        @pipe_output(step(_kept, extra=1))
        @inject(a=source("x"), b=value(2))
        def whole(a: int, b: int, c: int = 3) -> dict: return {"part": a + b + c}
    """)
    seen = {}

    def noting(node, call, inputs):
        seen[node.name] = dict(inputs)
        return call()

    assert run(made.with_node_wrappers(noting), ["part"], inputs={"x": 1}) == {"part": 6}
    assert seen == {"whole.raw": {"a": 1}, "whole.with_kept": {"whole": {"part": 6}}}


@every_way
def test_wrappers_see_a_failed_check_unless_it_is_after_a_pipe(run):
    def forgiving(node, call, inputs):
        try:
            return call()
        except ValueError:
            return 0

    made = builder("""
        def _same(n: int) -> int: return n
        @check_output(range=(0, 1))
        def plain() -> int: return 5
        @check_output(range=(0, 1))
        @pipe_output(step(_same))
        def piped() -> int: return 5
    """).with_node_wrappers(forgiving)
    assert run(made, ["plain"]) == {"plain": 0}
    assert "piped failed its output check" in refusal(run, made, ["piped"])[0]


@every_way
def test_what_a_wrapper_returns_is_type_checked(run):
    made = LINKS.with_output_type_checks().with_node_wrappers(lambda *_: "text")
    assert refusal(run, made, ["seconds"], **GIVEN) == ["seconds: expected float, got str"]


def test_an_async_node_cannot_be_wrapped():
    made = builder("async def n() -> int: ...").with_node_wrappers(lambda *_: 1)
    assert "'n' is async" in refusal(made.build_async)[0]


@pytest.mark.parametrize("method", ["after_nodes", "run_before_node_execution"])
def test_a_hook_whose_only_method_is_misnamed_is_refused(method):
    with pytest.raises(TypeError, match=f"Deaf.{method} would never be called"):
        LINKS.with_hooks(type("Deaf", (Hook,), {method: print})())
    LINKS.with_hooks(Hook(), type("Helped", (Hook,), {method: print, "after_run": print})())
