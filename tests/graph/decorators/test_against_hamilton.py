"""The same module, with only its imports changed, has the same nodes and values."""

import pytest

from hostloom import Builder
from tests.graph.making import WAYS, module

hamilton = pytest.importorskip("hamilton.driver")
modifiers = pytest.importorskip("hamilton.function_modifiers")
pd = pytest.importorskip("pandas")

STEPS = """
def _plus(n: int, by: int = 1) -> int: return n + by
def _text(n: int) -> str: return str(n)
"""
MODULES = {
    "parameterize": '''
@parameterize(a={"n": source("x"), "m": value(2)}, b=({"n": value(1)}, "Its own."))
def f(n: int, m: int = 7) -> int:
    """{output_name} from {n}."""
    return 10 * n + m
''',
    "parameterize_sources": """
@parameterize_sources(a={"n": "x"}, b={"n": "a"})
def f(n: int, y: int) -> int: return n * y
""",
    "parameterize_values": """
@parameterize_values(parameter="n", assigned_output={("a", "One."): 1, ("b", "Two."): 2})
def f(n: int, x: int) -> int: return n + x
""",
    "inject and group": """
@inject(ns=group(source("x"), value(5), source("y")), by=group(p=source("y"), q=value(0)))
def f(ns: list[int], by: dict[str, int]) -> str: return f"{ns} {by}"
""",
    "config": """
@config.when(os="a")
def f__1(os: str) -> str: return os
@config.when(os="b")
def f__2() -> str: return "b"
@config.when_not(os="b", unset=1)
def g__is__1() -> int: return 1
@config.when_in(name="renamed", os=["a", "b"])
def h() -> int: return 2
@config.when_not_in(os=["a"])
def i__1() -> int: return 3
""",
    "extract_fields": """
from typing import TypedDict
class Facts(TypedDict):
    c: int
    d: str
@extract_fields({"a": int, "filled": int}, fill_with=9)
def f(x: int) -> dict: return {"a": x}
@extract_fields("b", "e")
def g() -> dict[str, int]: return {"b": 1, "e": 2}
@extract_fields()
def h() -> Facts: return {"c": 3, "d": ""}
""",
    "extract_columns": """
@extract_columns("a", "filled", fill_with=0)
def f(x: int) -> pd.DataFrame: return pd.DataFrame({"a": [x, 1]})
@extract_columns(("b", "Its own."))
def g() -> pd.DataFrame: return pd.DataFrame({"b": [2, 3]})
""",
    "pipe_input": STEPS
    + """
@pipe_input(step(_plus, 2), step(_plus, by=source("y")), step(_plus, by=value(9)).when(os="b"),
            step(_plus, by=4).named("last"), step(_plus, by=1).named("bare", namespace=None))
def f(x: int) -> int: return -x
@pipe_input(step(_plus, 1).when_in(os=["a"]), step(_plus, 2).when_not_in(os=["a"]), step(_text),
            on_input="y", namespace="prep")
def g(x: int, y: str) -> str: return y * x
""",
    "pipe_output": STEPS
    + """
@pipe_output(step(_plus, by=source("y")), step(_plus, 5).when_not(os="a"), step(_text))
def f(x: int) -> int: return x
@pipe_output(step(_plus, 1).when(os="b"))
def g(f: str) -> int: return len(f)
@pipe_output(step(_text).on_output("a"))
@extract_fields({"a": int, "b": int})
def h() -> dict: return {"a": 1, "b": 2}
@pipe_output(step(_plus, 1))
@parameterize(p={"n": value(1)}, q={"n": source("x")})
def i(n: int) -> int: return n
""",
    "tag": """
@tag(team="core", uses=["a", "b"])
@parameterize(a={"n": value(1)}, b={"n": value(2)})
def f(n: int) -> int: return n
@tag(team="edge", target_="c")
@extract_fields({"c": int, "d": int})
def g() -> dict: return {"c": 1, "d": 2}
@tag(team="field")
@extract_fields({"e": int})
def h() -> dict: return {"e": 1}
""",
}


def both(text):
    ours = Builder().with_modules(module(text, pd=pd)).with_config({"os": "a"})
    theirs = (
        hamilton.Builder().with_modules(module(text, modifiers, pd=pd)).with_config({"os": "a"})
    )
    return ours, theirs.build()


@pytest.mark.parametrize("name", MODULES)
def test_each_decorator_makes_hamiltons_nodes(name):
    ours, theirs = both(MODULES[name])
    views = {name: view for name, view in ours.build().nodes.items() if not view.is_input}
    nodes = {n.name: n for n in theirs.list_available_variables() if not n.is_external_input}
    assert views.keys() == nodes.keys()
    for node in nodes.values():
        view = views[node.name]
        assert view.type.__name__ == node.type.__name__
        assert set(view.dependencies) == node.required_dependencies | node.optional_dependencies
        assert view.tags == {k: v for k, v in node.tags.items() if k in ("team", "uses")}
        assert (view.doc or "") == (node.documentation or "")
    inputs = {k: v for k, v in {"x": 3, "y": 4}.items() if k in ours.build().inputs()}
    wanted = theirs.execute(list(views), inputs=inputs)
    for run in WAYS:
        assert repr(run(ours, list(views), inputs=inputs)) == repr(wanted)


NAN = "float('nan')"
CHECKS = [
    ("range=(0, 1)", "float", ["0.0", "1.0", "1.5", NAN]),
    ("range=(0, 1)", "pd.Series", ["[0, 1]", "[0, 2]", f"[0, {NAN}]"]),
    ("values_in=['a']", "str", ["'a'", "'b'"]),
    ("values_in=[1, 2]", "pd.Series", [f"[1, {NAN}]", "[1, 3]"]),
    ("data_type=int", "int", ["1", "1.5"]),
    ("data_type=float", "pd.Series", ["[1.5]", "[1]"]),
    ("allow_none=False", "int", ["0", "None"]),
    ("allow_nans=False", "pd.Series", ["[1]", f"[{NAN}]"]),
    ("max_fraction_nans=0.5", "pd.Series", [f"[1, {NAN}]", f"[{NAN}]", "[]"]),
    ("mean_in_range=(1, 2)", "pd.Series", ["[0, 3]", "[0, 1]"]),
    ("max_standard_dev=1", "pd.Series", ["[1, 2]", "[1, 9]"]),
    ("contains=['a', 'b']", "str", ["'ab'", "'a'"]),
    ("does_not_contain='ab'", "str", ["'ba'", "'cab'"]),
]


def passes(driver):
    try:
        driver.execute(["f"])
    except Exception as error:
        assert type(error).__name__ in ("OutputCheckError", "DataValidationError")
        return False
    return True


@pytest.mark.parametrize(("rule", "kind", "results"), CHECKS)
def test_each_output_check_judges_as_hamiltons(rule, kind, results):
    verdicts = set()
    for result in results:
        result = f"pd.Series({result})" if kind == "pd.Series" else result
        ours, theirs = both(
            f"@check_output({rule}, importance='fail')\ndef f() -> {kind}: return {result}"
        )
        verdicts.add(verdict := passes(theirs))
        assert passes(ours.build()) is verdict, result
    assert verdicts == {True, False}


@pytest.mark.parametrize(("importance", "result"), [("fail", 1), ("fail", 5), ("warn", 5)])
def test_hamiltons_own_validators_work(importance, result):
    ours, theirs = both(f"""
from hamilton.data_quality.default_validators import DataInRangeValidatorPrimitives as InRange
@check_output_custom(InRange((0, 2), {importance!r}))
def f() -> int: return {result}
""")
    assert passes(ours.build()) is passes(theirs) is (result == 1 or importance == "warn")
