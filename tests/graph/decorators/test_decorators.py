import asyncio
import itertools

import pytest

from hostloom import OutputCheckError, build, retry
from hostloom.graph.build.assemble import assemble
from hostloom.graph.marks import mark, marks_of
from tests.graph.making import builder, every_way, module, of, refusal, threaded

STACK = [
    '@config.when(os="a")',
    '@tag(team="core")',
    '@inject(n=source("x"))',
    "@pipe_input(step(_twice))",
    "@pipe_output(step(_boxed))",
    '@extract_fields({"part": int})',
    "@check_output(range=(0, 10))",
]


def test_decorators_stack_in_any_order_and_leave_the_function_as_it_was():
    steps = "def _twice(n: int) -> int: return 2 * n\n"
    steps += "def _boxed(n: int) -> dict: return {'part': n}\n"
    shapes = set()
    for order in itertools.islice(itertools.permutations(STACK), 0, None, 97):
        made = module(steps + "\n".join(order) + "\ndef f__a(n: int) -> int: return n + 1")
        driver = build(made, config={"os": "a"})
        assert made.f__a(1) == 2 and made.f__a.__name__ == "f__a"
        assert driver.execute(["part"], inputs={"x": 2}) == {"part": 5}
        refusal(driver.execute, ["part"], inputs={"x": 5}, kind=OutputCheckError)
        shapes.add(repr([(v.name, v.dependencies, v.tags) for v in driver.nodes.values()]))
    assert len(shapes) == 1


def test_every_decorator_serves_an_async_function():
    made = builder("""
        async def _more(whole: dict) -> dict: return {**whole, "b": 2}
        @extract_fields({"a": int, "b": int, "c": int}, fill_with=3)
        @pipe_output(step(_more))
        @inject(ns=group(source("x"), value(0)), m=value(0))
        async def f(ns: list[int], m: int) -> dict: return {"a": sum(ns) + m}
        @check_output(range=(4, 4))
        @extract_fields({"d": int}, fill_with=4)
        async def g() -> dict: return {}
        @check_output(range=(0, 1))
        async def h() -> int: return 2
    """)
    assert threaded(made, list("abcd"), inputs={"x": 1}) == {"a": 1, "b": 2, "c": 3, "d": 4}
    refusal(threaded, made, ["h"], kind=OutputCheckError)


VARIANTS = """
    @config.default
    def n__other() -> str: return "other"
    @config.when(os="a")
    @config.when_not(old=True)
    def n__a() -> str: return "a"
    @config.when(os="b")
    def only__b() -> str: return "b"
    def reader(only: str) -> str: return only
"""


@pytest.mark.parametrize(
    ("config", "chosen"), [({}, "other"), ({"os": "a"}, "a"), ({"os": "a", "old": True}, "other")]
)
def test_the_default_variant_is_chosen_when_no_other_is(config, chosen):
    assert builder(VARIANTS).with_config(config).build().execute(["n"]) == {"n": chosen}


def test_a_name_that_no_variant_gives_is_explained_or_can_be_supplied():
    driver = builder(VARIANTS).build()
    why = "no @config variant of 'only' matches (chosen by 'os')"
    assert driver.validate(["reader"]) == [f"missing inputs: 'only' (needed by 'reader'); {why}"]
    assert driver.execute(["reader"], inputs={"only": "given"}) == {"reader": "given"}
    assert builder(VARIANTS.replace("def reader", "def _reader")).build().validate(["only"]) == [
        why
    ]


def test_a_field_is_checked_and_a_missing_one_is_named():
    made = builder("""
        @extract_fields({"speed": float, "duplex": str})
        def port() -> dict: return {"speed": 1, "duplx": ""}
    """)
    assert refusal(made.build().execute, ["speed"]) == ["speed: expected float, got int"]
    assert made.with_numeric_widening().build().execute(["speed"]) == {"speed": 1}
    assert (
        "no field 'duplex' (did you mean 'duplx'?)" in refusal(made.build().execute, ["duplex"])[0]
    )


def test_filling_a_field_never_alters_the_callers_dict():
    made = builder("""
        @extract_fields({"a": int}, fill_with=0)
        def same(given: dict) -> dict: return given
    """)
    given = {}
    assert made.build().execute(["a"], inputs={"given": given}) == {"a": 0} and given == {}


def test_polars_columns_are_extracted_filled_and_checked():
    made = builder(
        """
        @check_output(range=(0, 2), values_in=[0, 1, 2], data_type=int, allow_nans=False)
        @extract_columns("a", "b", "c", fill_with=0)
        def frame() -> pl.DataFrame: return pl.DataFrame({"a": [1, 2], "c": [1, None]})
        """,
        pl=pytest.importorskip("polars"),
    )
    got = made.build().execute(["a", "b"])
    assert [column.to_list() for column in got.values()] == [[1, 2], [0, 0]]
    refusal(made.build().execute, ["c"], kind=OutputCheckError)


def test_rows_that_read_different_sources_each_get_their_own_pipe():
    driver = builder("""
        def _twice(n: int) -> int: return 2 * n
        @pipe_input(step(_twice))
        @parameterize_sources(a={"n": "x"}, b={"n": "y"})
        def f(n: int) -> int: return n
    """).build()
    assert driver.execute(["a", "b"], inputs={"x": 1, "y": 2}) == {"a": 2, "b": 4}


def test_a_failed_check_never_shows_the_result_and_a_warning_only_logs(caplog):
    driver = builder("""
        @check_output(contains="@")
        def strict() -> str: return "hunter2"
        @check_output(contains="@", importance="warn")
        def lax() -> str: return "hunter2"
        @check_output_custom(str.isalnum, lambda text: len(text) > 9 or "too short")
        def custom() -> str: return "hunter2"
    """).build()
    assert refusal(driver.execute, ["strict"]) == ["strict failed its output check: contains=['@']"]
    assert refusal(driver.execute, ["custom"]) == ["custom failed its output check: too short"]
    assert driver.execute(["lax"]) == {"lax": "hunter2"}
    assert caplog.messages == ["lax failed its output check: contains=['@']"]


def test_a_change_is_the_node_that_calls_it_and_a_verdict_the_one_with_its_name():
    made = module("""
        def _same(ok: bool) -> bool: return ok
        @pipe_output(step(_same))
        def f() -> bool: ...
    """)
    mark(mark(made.f, "changes", 1), "verdict", True)
    nodes = assemble(of(made.f).recipe).nodes
    marked = {name: node.marks.keys() & {"changes", "verdict"} for name, node in nodes.items()}
    assert marked == {"f.raw": {"changes"}, "f.with_same": set(), "f": {"verdict"}}


@pytest.mark.parametrize(
    ("decorator", "reason"),
    [
        ("inject(n=3)", "source(...), value(...)"),
        ("inject(nn=value(3))", "no parameter 'nn'"),
        ("inject(n=group(value(1)))", "must be a list[T]"),
        ("inject(n=group(value(1), b=value(2)))", "all by position or all by name"),
        ("inject(n=source(len))", "takes a node's name"),
        ("parameterize()", "at least one"),
        ("parameterize(a=value(1))", "a dict of bindings"),
        ("parameterize_values('n', {'a': 1})", "(name, doc)"),
        ("config.when()", "at least one key"),
        ("config.when_in(os='junos')", "must be a list"),
        ("extract_fields({'a': int})", "returns a dict"),
        ("extract_fields", "parentheses"),
        ("extract_columns('a')", "DataFrame"),
        ("extract_columns(['a'])", "must be a str"),
        ("pipe_input(len)", "step(function"),
        ("pipe_input(step(_step), on_input='m')", "no parameter 'm'"),
        ("pipe_output(step(_step, 1))", "can't take the piped value"),
        ("pipe_output(step(_step), on_output='g')", "no node 'g'"),
        ("tag(team=1)", "must be a str"),
        ("tag(team='a', target_='g')", "no node 'g'"),
        ("check_output(rang=(0, 1))", "did you mean 'range'"),
        ("check_output(range=(1, 0))", "(lowest, highest)"),
        ("check_output(range=(0, 1), importance='error')", "'fail' or 'warn'"),
        ("check_output", "needs its rules"),
        ("check_output_custom(int)", "plain functions"),
        ("retry(3)", "keywords only"),
        ("retry(attempts=0)", "at least 1"),
        ("retry(on=KeyboardInterrupt)", "subclass of Exception"),
        ("retry(wait=-1)", "seconds"),
    ],
)
def test_a_misused_decorator_says_what_is_wrong(decorator, reason):
    text = f"def _step(n: int) -> int: ...\n@{decorator}\ndef f(n: int) -> int: ..."
    assert reason in refusal(lambda: builder(text).build(), kind=(TypeError, ValueError))[0]


@every_way
def test_retry_repeats_only_the_errors_it_names_and_only_so_often(run):
    def flaky(*outcomes):
        left = iter(outcomes)

        @retry(attempts=3, on=OSError, wait=0)
        def n() -> int:
            if isinstance(outcome := next(left), Exception):
                raise outcome
            return outcome

        return of(n)

    assert run(flaky(OSError(), OSError(), 7), ["n"]) == {"n": 7}
    assert refusal(run, flaky(OSError(), OSError(), OSError("third"), 7), ["n"], kind=OSError) == [
        "third"
    ]
    refusal(run, flaky(KeyError(), 7), ["n"], kind=KeyError)


def test_retry_backs_off_and_covers_a_failed_check():
    made = module(
        """
        @retry(attempts=6, wait=10)
        @check_output(range=(5, 9))
        def n() -> int: return next(ticks)
    """,
        ticks=itertools.count(),
    )
    pauses = []
    mark(made.n, "retry", marks_of(made.n)["retry"]._replace(sleep=pauses.append))
    assert build(made).execute(["n"]) == {"n": 5} and pauses == [10, 20, 40, 60, 60]


def test_an_async_node_is_retried_but_not_once_it_is_cancelled():
    calls = []

    @retry(attempts=9, wait=0)
    async def n() -> int:
        calls.append(1)
        try:
            if len(calls) == 3:
                asyncio.current_task().cancel()
                await asyncio.sleep(60)
        finally:
            raise OSError

    refusal(threaded, of(n), ["n"], kind=OSError)
    assert len(calls) == 3


def test_a_node_whose_task_group_fails_is_retried():
    outcomes = iter([OSError(), None])

    async def child():
        if error := next(outcomes):
            raise error

    @retry(wait=0)
    async def n() -> int:
        async with asyncio.TaskGroup() as group:
            group.create_task(child())
        return 1

    assert threaded(of(n), ["n"]) == {"n": 1}


def test_two_pipes_under_one_name_are_refused():
    made = builder("""
        def _twice(n: int) -> int: return 2 * n
        @pipe_input(step(_twice), namespace="prep")
        @parameterize_sources(a={"n": "x"}, b={"n": "y"})
        def f(n: int) -> int: return n
    """)
    assert "'prep.with_twice' is defined twice" in refusal(made.build)[0]


@pytest.mark.parametrize(
    ("fields", "returned", "reason"),
    [
        ("'cors'", "Facts", "which Facts lacks (did you mean 'cores'?)"),
        ("{'cores': str}", "Facts", "calls 'cores' str, but it is int"),
        ("'cores'", "dict", "each field's name and type"),
    ],
)
def test_fields_must_agree_with_the_return_type(fields, returned, reason):
    made = builder(f"""
        from typing import TypedDict
        class Facts(TypedDict):
            cores: int
        @extract_fields({fields})
        def f() -> {returned}: ...
    """)
    assert reason in refusal(made.build)[0]


def test_a_rule_that_cannot_judge_the_result_fails_it():
    driver = builder("@check_output(range=(0, 1))\ndef f() -> str: return ''").build()
    assert refusal(driver.execute, ["f"])[0].endswith("range can't be applied to this str")
