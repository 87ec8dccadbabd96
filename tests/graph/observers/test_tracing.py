import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest

from hostloom import Builder, OpenTelemetry
from tests.graph import branches
from tests.graph.making import builder, every_engine, failure


@pytest.fixture
def tracing():
    sdk = pytest.importorskip("opentelemetry.sdk.trace")
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = sdk.TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider.get_tracer("test"), exporter.get_finished_spans


@every_engine
def test_spans_nest_from_the_callers_to_those_that_a_node_makes(run, tracing, caplog):
    tracer, finished = tracing
    text = """
def n() -> Parallelizable[int]: yield from range(2)
@tag(team="core")
def each(n: int) -> int:
    with tracer.start_as_current_span("own"):
        return n"""
    with tracer.start_as_current_span("caller"):
        run(builder(text, tracer=tracer).with_hooks(OpenTelemetry(tracer)), ["each"])
    names = {span.context.span_id: span.name for span in finished()}
    assert sorted(
        (names[span.parent.span_id], span.name) for span in finished() if span.parent
    ) == [
        ("caller", "hostloom.run"),
        *[("each", "own")] * 2,
        *[("hostloom.run", "each")] * 2,
        ("hostloom.run", "n"),
    ]
    each = [span.attributes for span in finished() if span.name == "each"]
    assert {(one["hostloom.item"], one["hostloom.tag.team"]) for one in each} == {
        ((0,), "core"),
        ((1,), "core"),
    }
    assert not caplog.records


def test_an_error_is_recorded_by_its_class_alone(tracing):
    tracer, finished = tracing
    made = builder("def login() -> int: raise KeyError('hunter2')")
    failure(made.with_hooks(OpenTelemetry(tracer)).build().execute, ["login"])
    assert [(span.status.is_ok, span.attributes["error.type"]) for span in finished()] == [
        (False, "KeyError")
    ] * 2
    assert not any("hunter2" in span.to_json() for span in finished())


def test_nodes_in_other_processes_get_their_spans_here(tracing):
    tracer, finished = tracing
    made = Builder().with_modules(branches).with_hooks(OpenTelemetry(tracer))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        made.with_executor(pool).build().execute(["sums"], inputs={"count": 3})
    *nodes, run = finished()
    assert [span.name for span in nodes].count("remainder") == 3
    assert all(run.start_time < one.start_time <= one.end_time < run.end_time for one in nodes)


def test_no_library_is_imported_until_it_is_used():
    script = """
import sys
from hostloom import OpenTelemetry, Progress, check_output, frame, load_from
load_from.parquet(path="a")
print(*{"opentelemetry", "pandas", "polars", "pandera", "rich", "asyncio"} & sys.modules.keys())"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
