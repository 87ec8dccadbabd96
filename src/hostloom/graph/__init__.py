"""Typed functions as a graph: building it, checking it and running it. It knows no host."""

from hostloom.graph.async_driver import AsyncDriver, AsyncPreparedPlan
from hostloom.graph.builder import Builder, build
from hostloom.graph.caching import DiskCache, MemoryCache, cache, register_fingerprint
from hostloom.graph.decorators.absence import absent_on
from hostloom.graph.decorators.bindings import group, source, value
from hostloom.graph.decorators.conditions import config
from hostloom.graph.decorators.does import does
from hostloom.graph.decorators.extraction import extract_columns, extract_fields, unpack_fields
from hostloom.graph.decorators.formats import register_format
from hostloom.graph.decorators.loading import dataloader, datasaver, load_from, save_to
from hostloom.graph.decorators.mutate import apply_to, mutate
from hostloom.graph.decorators.output_checks import (
    OutputCheckError,
    ValidationResult,
    check_output,
    check_output_custom,
)
from hostloom.graph.decorators.parameterize import (
    inject,
    parameterize,
    parameterize_sources,
    parameterize_values,
)
from hostloom.graph.decorators.pipes import pipe, pipe_input, pipe_output, step
from hostloom.graph.decorators.resolve import ResolveAt, resolve
from hostloom.graph.decorators.retry import retry
from hostloom.graph.decorators.subdag import subdag
from hostloom.graph.decorators.tags import tag, tag_outputs
from hostloom.graph.driver import Driver, PreparedPlan
from hostloom.graph.frames import frame
from hostloom.graph.hooks import Hook, NodeEnd, NodeStart, RunEnd, RunStart
from hostloom.graph.marks import exclude
from hostloom.graph.node import InputView, NodeView, ParamView
from hostloom.graph.observers.progress import Progress
from hostloom.graph.observers.tracing import OpenTelemetry
from hostloom.graph.types.edges import type_matches
from hostloom.graph.types.markers import ABSENT, Absent, Collect, Parallelizable, column
from hostloom.graph.types.values import value_matches

__all__ = [
    "ABSENT",
    "Absent",
    "AsyncDriver",
    "AsyncPreparedPlan",
    "Builder",
    "Collect",
    "DiskCache",
    "Driver",
    "Hook",
    "InputView",
    "MemoryCache",
    "NodeEnd",
    "NodeStart",
    "NodeView",
    "OpenTelemetry",
    "OutputCheckError",
    "Parallelizable",
    "ParamView",
    "PreparedPlan",
    "Progress",
    "ResolveAt",
    "RunEnd",
    "RunStart",
    "ValidationResult",
    "absent_on",
    "apply_to",
    "build",
    "cache",
    "check_output",
    "check_output_custom",
    "column",
    "config",
    "dataloader",
    "datasaver",
    "does",
    "exclude",
    "extract_columns",
    "extract_fields",
    "frame",
    "group",
    "inject",
    "load_from",
    "mutate",
    "parameterize",
    "parameterize_sources",
    "parameterize_values",
    "pipe",
    "pipe_input",
    "pipe_output",
    "register_fingerprint",
    "register_format",
    "resolve",
    "retry",
    "save_to",
    "source",
    "step",
    "subdag",
    "tag",
    "tag_outputs",
    "type_matches",
    "unpack_fields",
    "value",
    "value_matches",
]
