import gc
import linecache
import traceback

import pytest

from hostloom import parameterize, source
from tests.graph.making import WAYS, Recorder, builder, generated, inline, looped, of


def test_a_traceback_shows_the_generated_line_until_the_plan_is_dropped():
    plan = builder("def broken(x: int) -> float: return 1 / x").build()
    plan = plan.prepare(["broken"], inputs={"x": 0})
    try:
        plan.run(inputs={"x": 0})
    except ZeroDivisionError as error:
        frame = traceback.extract_tb(error.__traceback__)[-2]
    assert frame.line.endswith("(v0)  # 'broken'") and frame.filename in linecache.cache
    del plan
    gc.collect()
    assert frame.filename not in linecache.cache


@pytest.mark.parametrize("name", ["run", "inputs", "v0", "class", "a'b\"\n{c}"])
def test_any_text_may_name_a_node_or_an_input(name):
    @parameterize(**{f"{name}!": {"x": source(name)}})
    def twice(x: int) -> int:
        return 2 * x

    for run in WAYS:
        for made in (of(twice), of(twice).with_hooks(Recorder())):
            assert run(made, [f"{name}!", name], inputs={name: 2}) == {f"{name}!": 4, name: 2}


def test_a_chain_of_50_000_nodes_builds_and_runs():
    text = "".join(f"def n{i + 1}(n{i}: int) -> int: return n{i} + 1\n" for i in range(50_000))
    made = builder(text)
    for run in (looped, generated, inline):
        assert run(made, ["n50000"], inputs={"n0": 0}) == {"n50000": 50_000}
    assert len(made.build().what_is_the_path_between("n0", "n50000")) == 50_001


def test_a_node_of_10_000_inputs_builds_runs_and_explains_itself():
    inputs = {f"x{i}": i for i in range(10_000)}
    made = builder(
        f"def n({': int, '.join(inputs)}: int) -> int: return sum([{', '.join(inputs)}])"
    )
    for run in WAYS:
        assert run(made, ["n"], inputs=inputs) == {"n": sum(range(10_000))}
    misspelled = {f"{name}_": 0 for name in inputs}
    assert len(made.build().validate(["n"], inputs=misspelled)) == 20_000
