"""What the decorators that make parts of a graph refuse, and how they fit with the rest."""

import asyncio
import json

import pytest

from hostloom import Builder, mutate
from hostloom.graph.build.assemble import assemble, conditions, config_keys
from tests.graph.making import builder, module, refusal

PARTS = module("""
@config.when(platform="eos")
def command__eos(port: str) -> str: return f"show {port}"
@config.default
def command__other(port: str) -> str: return f"display {port}"
""")


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("@does(lambda a: a)\ndef f(b: int) -> int: ...", "@does can't call"),
        ("@does(lambda a: a, a='bb')\ndef f(b: int) -> int: ...", "no parameter 'bb' for @does"),
        ("@does(lambda b: b)\ndef f(b: int) -> int: return b + 1", "would never run its body"),
        ("@unpack_fields('a')\ndef f() -> tuple[int, int]: ...", "returns a tuple of 1"),
        ("@tag_outputs(g={'a': 'b'})\ndef f() -> int: ...", "makes no node 'g'"),
        (
            "@resolve(decorate_with=lambda n: inject(x=value(n)))\ndef f(x: int) -> int: ...",
            "@resolve needs the config key 'n'",
        ),
        ("@resolve(decorate_with=lambda: 5)\ndef f() -> int: ...", "must give a decorator"),
        (
            "@subdag(parts, inputs={'prt': value('a')})\ndef f(command: str) -> str: ...",
            "@subdag: no parameter reads 'prt' (did you mean 'port'?)",
        ),
        (
            "import sys\n@subdag(sys.modules[__name__])\ndef f() -> str: ...",
            "includes the function itself",
        ),
        (
            """
def _same(value: object) -> dict: return value
@pipe_output(step(_same))
@extract_fields({"a": int})
def f() -> dict: ...""",
            "could take the result or each field: say which, with on_output='f'",
        ),
    ],
)
def test_a_mistake_is_refused_at_build(text, part):
    (line,) = refusal(builder(text, parts=PARTS).build)
    assert part in line and ".py:" in line


def test_several_parameters_may_be_piped():
    text = """
def _plus(n: int) -> int: return n + 1
@pipe_input(step(_plus), on_input=["p", "q"])
def f(p: int, q: int, r: int) -> list: return [p, q, r]"""
    got = builder(text).build().execute(["f", "f.q.with_plus"], inputs={"p": 1, "q": 10, "r": 100})
    assert got == {"f": [2, 11, 100], "f.q.with_plus": 11}


def test_a_step_that_takes_the_whole_result_gets_it_even_above_an_extraction():
    text = """
def _filled(row: dict) -> dict: return {"a": 0, **row}
@pipe_output(step(_filled))
@extract_fields({"a": int})
def f() -> dict: return {}"""
    assert builder(text).build().execute(["a"]) == {"a": 0}


def test_a_named_tuple_unpacks_and_does_may_be_async():
    text = """
from typing import NamedTuple
class Span(NamedTuple):
    low: int
    high: float
async def _span(n: int) -> Span: return Span(n, 2.5)
@unpack_fields("low", "high")
@does(_span)
def span(n: int = 1) -> Span: ..."""
    driver = builder(text).build_async()
    assert asyncio.run(driver.execute(["low", "high"])) == {"low": 1, "high": 2.5}
    assert driver.nodes["high"].type is float


def test_resolve_leaves_the_function_as_it_was_for_the_next_build():
    text = "@resolve(decorate_with=lambda n: inject(x=value(n)))\ndef f(x: int) -> int: return x"
    made = builder(text)
    assert [made.with_config({"n": n}).build().execute(["f"])["f"] for n in (1, 2)] == [1, 2]
    assert config_keys(made.recipe) == {"n"}


def test_a_subdag_lies_within_its_modules_namespace_and_its_variants_can_be_selected():
    text = """
@subdag(parts, inputs={"port": source("uplink")})
def wan(command: str) -> str: return command
def uplink() -> str: return "et1" """
    made = Builder().with_modules(module(text, parts=PARTS), namespace="east")
    driver = made.build()
    assert driver.execute(["east.wan"]) == {"east.wan": "display et1"}
    assert driver.nodes["east.wan.command"].namespace == "east.wan"
    assert [test.keys for test in conditions(made.recipe)] == [{"platform"}]
    graph = assemble(made.recipe, select={"platform": "eos"})
    assert graph.nodes["east.wan.command"].origin is PARTS.command__eos


def test_mutate_leaves_other_modules_alone():
    assert "is in another module" in refusal(mutate(json.dumps), lambda text: text)[0]


@pytest.mark.parametrize("hidden", ["def discount", "@config.default\ndef discount__usual"])
def test_a_default_is_never_taken_because_all_leaves_a_function_out(hidden):
    text = f"""
__all__ = ["price"]
{hidden}() -> float: return 0.5
def price(discount: float = 0.0) -> float: return 1 - discount"""
    (line,) = refusal(builder(text).build)
    assert line.startswith("price.discount would take its default, because __all__ leaves out")
    assert builder(text).with_declared_inputs("discount").build().execute(["price"]) == {"price": 1}
    assert builder(text.replace(" = 0.0", "")).build().inputs()["discount"].required


def test_numpys_bool_is_named_as_numpys_where_it_is_refused():
    numpy = pytest.importorskip("numpy")
    driver = builder("def f(on: bool) -> bool: return on").build()
    assert driver.validate(["f"], inputs={"on": numpy.True_}) == [
        "on: expected bool, got numpy.bool"
    ]
