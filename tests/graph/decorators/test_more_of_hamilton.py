"""Decorators whose inner nodes differ from Hamilton's still give its values, from the same text."""

import json
import logging
import pickle
import traceback

import pytest

import hostloom.graph
from hostloom import Builder, OutputCheckError, frame
from tests.graph.making import ENGINES, builder, failure, module, refusal

hamilton = pytest.importorskip("hamilton.driver")
modifiers = pytest.importorskip("hamilton.function_modifiers")
pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

POWER = {"hamilton.enable_power_user_mode": True}
PARTS = """
def scaled(base: int, factor: int = 2) -> int: return base * factor
@config.when(sign="minus")
def signed__minus(scaled: int) -> int: return -scaled
@config.when(sign="plus")
def signed__plus(scaled: int, y: int) -> int: return scaled + y
"""
# The module's text, the outputs, and the config. The inputs are x=3 and y=4, where they are read.
CASES = {
    "does": (
        """
def _sum(**numbers: int) -> int: return sum(numbers.values())
def _minus(left: int, right: int) -> int: return left - right
@does(_sum)
def total(x: int, y: int, more: int = 10) -> int:
    '''All of them.'''
@does(_minus, left="y", right="x")
def gap(x: int, y: int) -> int: pass""",
        ["total", "gap"],
        {},
    ),
    "mutate": (
        """
def a(x: int) -> int: return x
@pipe_output(step(_plus, by=100))
def b(y: int) -> int: return y
@mutate(a, b)
def doubled(n: int) -> int: return 2 * n
@mutate(apply_to(a, by=source("y")).named("more"), apply_to(b).when(on="yes"), by=value(7))
def _added(n: int, by: int) -> int: return n + by
@mutate(apply_to(b).when(on="no"))
def _never(n: int) -> int: return 0""",
        ["a", "b", "a.raw", "a.more", "b.with_doubled"],
        {"on": "yes"},
    ),
    "mutate a field": (
        """
@extract_fields({"a": int, "b": int})
def pair(x: int, y: int) -> dict: return {"a": x, "b": y}
@mutate(apply_to(pair).on_output("a"))
def _negated(n: int) -> int: return -n
@mutate(pair)
def _doubled(n: int) -> int: return 2 * n""",
        ["a", "b"],
        {},
    ),
    "pipe": (
        "@pipe(step(_plus), step(_plus, by=source('y')))\ndef f(x: int) -> int: return 10 * x",
        ["f", "f.with_plus_1"],
        {},
    ),
    "pipe_output above extract_fields": (
        """
@pipe_output(step(_plus, by=10))
@extract_fields({"a": int, "b": int})
def pair(x: int, y: int) -> dict: return {"a": x, "b": y}""",
        ["a", "b", "pair", "a.raw"],
        {},
    ),
    "resolve": (
        """
@resolve(
    when=ResolveAt.CONFIG_AVAILABLE,
    decorate_with=lambda names, by=1: parameterize(
        **{f"{name}_plus": {"n": source(name), "by": value(by)} for name in names}
    ),
)
def f(n: int, by: int) -> int: return n + by""",
        ["x_plus", "y_plus"],
        {"names": ["x", "y"], **POWER},
    ),
    "unpack_fields": (
        """
@unpack_fields("text", "number")
def pair(x: int) -> tuple[str, int]: return str(x), x
@unpack_fields("first", "second")
def some(number: int, y: int) -> tuple[int, ...]: return number, y, 0""",
        ["text", "first", "second"],
        {},
    ),
    "subdag": (
        """
@subdag(parts, inputs={"base": source("x")}, config={"sign": "minus"})
def one(signed: int) -> int: return signed
@subdag(parts, inputs={"base": value(5)}, config={"factor": 3},
    namespace="n", external_inputs=["one"])
def two(signed: int, scaled: int, one: int) -> list: return [signed, scaled, one]
@subdag(one, inputs={"x": source("y")}, final_node_name="three")
def nested(one: int) -> int: return one""",
        ["one", "two", "three", "one.scaled", "n.signed", "nested.one.signed"],
        {"sign": "plus"},
    ),
    "dataloader and datasaver": (
        """
@dataloader()
def rows(x: int, y: int) -> tuple[list, dict]: return [x, y], {"from": "memory"}
@datasaver()
def saved(rows: list) -> dict: return {"count": len(rows)}""",
        ["rows", "rows.loader", "saved"],
        {},
    ),
    "numpy in fields": (
        """
import numpy
@extract_fields({"is_any": bool, "total": int, "mean": float})
def stats(x: int, y: int) -> dict:
    both = numpy.array([x, y], "float32")
    return {"is_any": both.any(), "total": both.astype(int).sum(), "mean": both.mean()}""",
        ["is_any", "total", "mean"],
        {},
    ),
    "column": (
        """
def a(x: int, y: int) -> column[pd.Series, int]: return pd.Series([x, y])
def b(a: column[pd.Series, int]) -> list: return a.to_list()""",
        ["b"],
        {},
    ),
    "extract_columns on a lazy frame": (
        """
@extract_columns("a", "b")
def table(x: int, y: int) -> pl.LazyFrame: return pl.LazyFrame({"a": [x, y], "b": [1, 2]})
def total(table: pl.LazyFrame, a: pl.Expr, b: pl.Expr) -> list:
    return table.select(a + b).collect().to_series().to_list()""",
        ["total"],
        {},
    ),
}


def both(*texts, config=None, **names):
    """Our builder and Hamilton's, of the same modules."""
    from hamilton import htypes
    from hamilton.function_modifiers.macros import apply_to

    theirs = {"column": htypes.column, "apply_to": apply_to}
    for kind, library, more in (
        (Builder, hostloom.graph, {}),
        (hamilton.Builder, modifiers, theirs),
    ):
        more = {**names, **more, "pd": pd, "pl": pl, "parts": module(PARTS, library)}
        start = "def _plus(n: int, by: int = 1) -> int: return n + by\n"
        modules = [module(start + text, library, **more) for text in texts]
        yield kind().with_modules(*modules).with_config(config or {})


@pytest.mark.parametrize("case", CASES)
def test_the_values_are_hamiltons(case):
    text, outputs, config = CASES[case]
    ours, theirs = both(text, config=config)
    inputs = {name: n for name, n in {"x": 3, "y": 4}.items() if name in ours.build().inputs()}
    wanted = theirs.build().execute(outputs, inputs=inputs)
    for run in ENGINES:
        assert run(ours, outputs, inputs=inputs) == wanted


def test_tag_outputs_tags_as_hamilton_does():
    ours, theirs = both("""
@tag_outputs(a={"unit": "s"}, pair={"team": ["x", "y"]})
@extract_fields({"a": int, "b": int})
def pair() -> dict: return {"a": 1, "b": 2}""")
    for node in theirs.build().list_available_variables():
        tags = {key: label for key, label in node.tags.items() if key != "module"}
        assert ours.build().nodes[node.name].tags == tags


def test_a_later_module_overrides_an_earlier_one_only_when_allowed():
    first = "@config.when(k=1)\ndef a__v() -> int: return 1\ndef b(a: int) -> int: return -a"
    ours, theirs = both(first, "def a() -> int: return 2", config={"k": 1})
    assert "defined twice" in refusal(ours.build)[0]
    got = [one.allow_module_overrides().build().execute(["b"]) for one in (ours, theirs)]
    assert got == [{"b": -2}] * 2


@pytest.mark.parametrize(
    ("kind", "made", "form", "read", "write"),
    [
        ("pd.DataFrame", "pd.DataFrame(ROWS)", "csv", "path", "path"),
        ("pd.DataFrame", "pd.DataFrame(ROWS)", "parquet", "path", "path"),
        ("pd.DataFrame", "pd.DataFrame(ROWS)", "json", "filepath_or_buffer", "filepath_or_buffer"),
        ("pd.DataFrame", "pd.DataFrame(ROWS)", "pickle", "path", "path"),
        ("dict", "ROWS", "json", "path", "path"),
        ("str", "'é\\n'", "file", "path", "path"),
        ("set", "{1, 2}", "pickle", "path", "path"),
    ],
)
def test_each_reads_what_the_other_saved(tmp_path, kind, made, form, read, write):
    pytest.importorskip("pyarrow")
    ours, theirs = both(
        f"""
@save_to.{form}({write}=source("target"))
def made() -> {kind}: return {made}
@load_from.{form}({read}=source("origin"))
def loaded(data: {kind}) -> list: return shown(data)""",
        ROWS={"a": [1, 2], "b": ["x", "é"]},
        shown=lambda data: [(key, list(data[key])) for key in "ab"] if "a" in data else list(data),
    )
    ours, theirs, path = ours.build(), theirs.build(), str(tmp_path / "data")
    saved = ours.execute(["save.made"], inputs={"target": path})["save.made"]
    assert saved["file_metadata"] == {"path": path, "size": (tmp_path / "data").stat().st_size}
    wanted = theirs.execute(["loaded"], inputs={"origin": path})
    theirs.execute(["save.made"], inputs={"target": path})
    assert ours.execute(["loaded"], inputs={"origin": path}) == wanted
    assert "loaded.select_data.data" in ours.nodes


SCHEMA = """
import pandera.pandas as pa
SCHEMA = pa.DataFrameSchema({{"n": pa.Column(float, pa.Check.le(5), coerce=True)}})
@check_output(schema=SCHEMA, importance={importance!r})
def table(rows: dict) -> pd.DataFrame: return pd.DataFrame(rows)
@check_output(schema=pa.SeriesSchema(float, pa.Check.ge(0)), importance={importance!r})
def n(table: pd.DataFrame) -> pd.Series: return table["n"]"""


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ({"n": [1, 2]}, None),
        ({"n": [1, 4242]}, "table failed its output check: schema (n: less_than_or_equal_to(5))"),
        ({"m": [4242]}, "table failed its output check: schema (n: column_in_dataframe)"),
        ({"n": [-4242]}, "n failed its output check: schema (greater_than_or_equal_to(0))"),
    ],
)
def test_a_pandera_schema_judges_as_in_hamilton_and_shows_no_value(rows, reason):
    pytest.importorskip("pandera")
    ours, theirs = (one.build() for one in both(SCHEMA.format(importance="fail")))
    request = {"final_vars": ["n"], "inputs": {"rows": rows}}
    if reason is None:
        assert ours.execute(**request)["n"].equals(theirs.execute(**request)["n"])
        return
    failure(theirs.execute, **request)
    error = failure(ours.execute, **request, kind=OutputCheckError)
    assert str(error) == reason and "4242" not in "".join(traceback.format_exception(error))


def test_a_polars_model_may_only_warn(caplog):
    pytest.importorskip("pandera")
    text = """
import pandera.polars as pa
class Rows(pa.DataFrameModel):
    n: int = pa.Field(le=5)
@check_output(schema=Rows, importance="warn")
def table() -> pl.DataFrame: return pl.DataFrame({"n": [9]})"""
    with caplog.at_level(logging.WARNING):
        assert builder(text, pl=pl).build().execute(["table"])["table"].rows() == [(9,)]
    assert "n: less_than_or_equal_to(5)" in caplog.text


def test_frames_are_built_as_hamiltons():
    from hamilton.base import PandasDataFrameResult
    from hamilton.plugins.h_polars import PolarsDataFrameResult

    for library, theirs in ((pd, PandasDataFrameResult()), (pl, PolarsDataFrameResult())):
        table, series = library.DataFrame({"a": [1, 2], "b": [3, 4]}), library.Series([5, 6])
        build = pickle.loads(pickle.dumps(frame(library)))
        for outputs in ({"t": table}, {"s": series, "n": 1}, {"n": 1}, {"n": 1, "m": "x"}):
            assert build(outputs).equals(theirs.build_result(**outputs))
        assert list(build({"t": table, "s": series}).columns) == ["t.a", "t.b", "s"]
        assert "the column 't.a'" in refusal(build, {"t.a": series, "t": table})[0]
    mixed = {"s": pd.Series([5, 6, 7]), "t": pd.DataFrame({"a": [1, 2]}), "n": 0}
    assert frame(pd)(mixed).equals(PandasDataFrameResult.build_result(**mixed))
    assert frame(pl)({"t": pl.LazyFrame({"a": [1]})}).rows() == [(1,)]
    assert "frame(pandas)" in refusal(frame, json, kind=TypeError)[0]
