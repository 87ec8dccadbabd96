"""The order of reads, changes and checks, and what a change brings with it."""

import types

import pytest

from hostloom import Apply, Builder, DryRun, Job, changes, config, parameterize, subdag, value
from hostloom.job.planning.preflight import make_plan
from hostloom.job.planning.problems import Problems
from hostloom.job.planning.stage_plan import host_plans
from tests.job.rig import fleet_of, job_of

HEAD = "from hostloom import *\nlog = []\ndef _lift(name: str) -> None: ...\n"


def module_of(name, *lines):
    """Each line is a node's decorator, if any, and its signature."""
    source = HEAD
    for line in lines:
        decorator, _, signature = line.rpartition("; ")
        node = signature.partition("(")[0]
        returned = "True" if "verdict" in decorator else "None"
        source += f"{decorator}\ndef {signature} -> {'bool' if returned == 'True' else None}:\n"
        source += f"    log.append({node!r})\n    return {returned}\n"
    module = types.ModuleType(name)
    exec(source, vars(module))
    return module


def order_of(*lines):
    module = module_of("ordered", *lines)
    assert Job(module, fleet_of(1)).execute(changes=Apply()).ok
    # Nodes that only read run in the survey too, so each counts where it ran last.
    return " ".join(reversed(dict.fromkeys(reversed(module.log))))


def stages_of(*lines, outputs=None):
    plan = Job(module_of("staged", *lines), fleet_of(1)).check(outputs)
    return [(name, plan.stages.stage[name]) for name in plan.changes]


def test_changes_run_as_written_after_the_reads():
    assert (
        order_of(
            "@changes; stop(name: str)",
            "@changes; migrate(name: str)",
            "@verdict; sound(migrate: None)",
            "@changes; start(name: str)",
            "version(name: str)",
            "tidy(stop: None)",
        )
        == "version stop tidy migrate sound start"
    )


def test_a_dependency_comes_before_the_written_order():
    lines = "@changes; c(name: str, a: None)", "@changes; b(name: str)", "@changes; a(name: str)"
    assert order_of(*lines) == "b a c"


def test_modules_and_functions_count_in_the_order_given():
    one = module_of("one", "@changes; z(name: str)", "@changes; y(name: str)")
    two = module_of("two", "@changes; b(name: str)", "@changes; a(name: str)")
    for builder, order in (
        (Builder().with_modules(one, two), "zyba"),
        (Builder().with_modules(two).with_modules(one), "bazy"),
        (Builder().with_functions(two.a, one.z, two.b), "azb"),
    ):
        assert Job(builder, fleet_of(1)).check().changes == list(order)


def test_changes_in_a_subdag_a_namespace_or_a_parameterize_keep_their_places():
    inner = module_of("inner", "@changes; z(name: str)", "@changes; y(name: str)")

    @subdag(inner)
    def web(z: None, y: None) -> None: ...

    @parameterize(two={"size": value(2)}, one={"size": value(1)})
    @changes
    def resize(name: str, size: int) -> None: ...

    builder = Builder().with_functions(web, resize).with_modules(inner, namespace="db")
    assert Job(builder, fleet_of(1)).check().changes == [
        "web.z",
        "web.y",
        "two",
        "one",
        "db.z",
        "db.y",
    ]


def test_a_shared_change_keeps_its_place_between_a_hosts():
    lines = (
        "@changes; stop(name: str)",
        "@changes(once=True); migrate()",
        "@changes; start(name: str)",
    )
    assert order_of(*lines) == "stop migrate start"


def test_a_change_waits_for_an_earlier_one_and_for_reads_that_wait_for_a_gather():
    read = "version(name: str)"
    late = "@changes; first(name: str, version: ByHost[None])"
    assert order_of(read, late, "@changes; after(name: str)") == "version first after"
    compare = "compare(name: str, version: ByHost[None])"
    assert order_of(read, "@changes; a(name: str)", compare) == "version compare a"


def test_written_order_is_no_dependency():
    module = module_of(
        "apart", "@changes; b(name: str)", "@changes; a(name: str)", "@verdict; ok(a: None)"
    )
    job = Job(module, fleet_of(1))
    assert job.check(["a"]).changes == ["a"]
    assert not any(arrow.source == "b" for arrow in job.drawing().arrows)
    assert list(job.execute(changes=DryRun()).withheld) == ["b", "a"]


def test_the_order_of_an_old_journal_is_by_name():
    module = module_of("old", "@changes; stop(name: str)", "@changes; migrate(name: str)")
    plan = Job(module, fleet_of(1)).check()
    again = make_plan(plan.variants, plan.hosts, None, {}, {}, Problems(), by_name=True)
    assert again.changes == ["migrate", "stop"]


def test_variants_whose_orders_contradict_each_other_are_refused():
    @config.when(os="x")
    @changes
    def push__x(name: str) -> None: ...

    @changes(once=True)
    def announce() -> None: ...

    @config.when(os="y")
    @changes
    def push__y(name: str) -> None: ...

    job = job_of(fleet_of({"a": {"os": "x"}, "b": {"os": "y"}}), push__x, announce, push__y)
    assert "orders that can't both be kept" in job.validate()[0]


DRAIN = "@changes(undo=_lift, temporary=True); drain(name: str)"


def test_a_temporary_comes_with_any_change_of_the_host_and_goes_first():
    lines = "@changes(once=True); ticket()", "@changes; patch(name: str)", DRAIN
    assert stages_of(*lines) == [("ticket", 0), ("drain", 0), ("patch", 0)]
    assert stages_of(*lines, outputs=["patch"]) == [("drain", 0), ("patch", 0)]
    assert stages_of(*lines, outputs=["ticket"]) == [("ticket", 0)]


def test_a_temporary_joins_the_stage_of_the_change_that_it_brackets():
    lines = DRAIN, "version(name: str)", "@changes; patch(drain: None, version: ByHost[None])"
    assert stages_of(*lines) == [("drain", 1), ("patch", 1)]
    lines = DRAIN, "@changes; patch(name: str, drain: ByHost[None])"
    assert stages_of(*lines) == [("drain", 0), ("patch", 1)]


def test_when_is_an_edge_that_the_function_does_not_take():
    job = Job(
        module_of("when", "@changes(when='diff'); a(name: str)", "diff(name: str)"), fleet_of(1)
    )
    plan = job.check(["a"])
    assert host_plans(plan, plan.host_inputs.shapes[0])[0].before == ("diff",)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["diff(name: str)", "@changes(when='dif'); a(name: str)"], "did you mean 'diff'"),
        (
            ["@changes; a(name: str)", "@changes(undo=_lift, temporary=True); t(a: None)"],
            "'t' is temporary and runs first",
        ),
        (
            ["@changes; a(name: str)", "@verdict(after_each_wave=True); well(a: None)"],
            "'well' runs after each wave",
        ),
    ],
)
def test_an_order_that_cannot_be_is_refused(lines, words):
    (line,) = Job(module_of("wrong", *lines), fleet_of(1)).validate()
    assert words in line


def test_a_change_with_when_must_admit_none():
    def diff(name: str) -> str: ...

    @changes(when="diff")
    def push(name: str) -> int: ...

    assert "| None" in job_of(fleet_of(1), diff, push).validate()[0]
