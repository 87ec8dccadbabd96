"""The `OpenTelemetry` hook: a span for each run, and one under it for each node."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from hostloom.graph.hooks import Hook, NodeEnd, NodeStart, RunEnd, RunStart
from hostloom.graph.types.markers import item_type


class OpenTelemetry(Hook):
    """Traces runs with `tracer`, or else with one from the global provider.

    A node's span is the current one while the node runs, so spans that its code makes nest in it.
    Spans hold names, tags and the class of an error. They hold no value and no error's message.
    """

    wants_values = False

    def __init__(self, tracer: Any = None) -> None:
        try:
            self._trace, self._context = map(import_module, _MODULES)
        except ImportError:
            raise ImportError(
                "the OpenTelemetry hook needs: pip install opentelemetry-api"
            ) from None
        if hasattr(tracer, "get_tracer"):  # a provider
            tracer = tracer.get_tracer("hostloom")
        self._given = tracer
        self._tracer = tracer or self._trace.get_tracer("hostloom")
        self._runs: dict[str, Any] = {}
        self._nodes: dict[object, tuple[Any, object]] = {}  # a span, and the token that attached it

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenTelemetry, (self._given,)

    def before_run(self, event: RunStart) -> None:
        attributes = {"hostloom.run_id": event.run_id, "hostloom.outputs": event.outputs}
        self._runs[event.run_id] = self._tracer.start_span("hostloom.run", attributes=attributes)

    def before_node(self, event: NodeStart) -> None:
        node = event.node
        attributes = {f"hostloom.tag.{key}": label for key, label in node.tags.items()}
        known = {"code.namespace": node.module, "hostloom.item": event.item}
        known["hostloom.cache"] = event.cache
        attributes |= {key: value for key, value in known.items() if value}
        run = self._runs.get(event.run_id)
        parent = None if run is None else self._trace.set_span_in_context(run)
        span = self._tracer.start_span(
            node.name, parent, attributes=attributes, start_time=event.time_ns
        )
        # Not a source's: its `after_node` comes after its branches, in another context.
        is_current = event.time_ns is None and item_type(node.type) is None
        token = self._context.attach(self._trace.set_span_in_context(span)) if is_current else None
        self._nodes[_key(event)] = span, token

    def after_node(self, event: NodeEnd) -> None:
        span, token = self._nodes.pop(_key(event), (None, None))
        if token is not None:
            self._context.detach(token)
        self._end(span, event.error, event.time_ns)

    def after_run(self, event: RunEnd) -> None:
        self._end(self._runs.pop(event.run_id, None), event.error, None)

    def _end(self, span: Any, error: BaseException | None, time_ns: int | None) -> None:
        if span is None:  # an earlier hook raised, so it was never started
            return
        if error is not None:
            span.set_attribute("error.type", type(error).__qualname__)
            span.set_status(self._trace.StatusCode.ERROR, type(error).__qualname__)
        span.end(time_ns)


_MODULES = ("opentelemetry.trace", "opentelemetry.context")


def _key(event: NodeStart | NodeEnd) -> object:
    """A job's hosts share a run and a node, but each call has its own `inputs`."""
    call = id(event.inputs) if event.time_ns is None else None
    return event.run_id, event.node.name, event.item, call
