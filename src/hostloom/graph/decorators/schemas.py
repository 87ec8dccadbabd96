"""`@check_output(schema=...)`: a pandera schema, whose failures are told without their values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

_MOST_SHOWN = 10  # failed checks


def as_schema(schema: Any) -> Any:
    """The schema itself, or that of a `DataFrameModel`."""
    schema = schema.to_schema() if hasattr(schema, "to_schema") else schema
    if not any(kind.__module__.startswith("pandera.") for kind in type(schema).__mro__):
        raise TypeError(f"@check_output: schema must be pandera's, not a {type(schema).__name__}")
    return schema


def validated(schema: Any, fail: Callable[[str], None], result: Any) -> Any:
    """The result as the schema leaves it, which may have coerced or dropped columns."""
    from pandera.errors import SchemaError, SchemaErrors

    try:
        return schema.validate(result, lazy=True)
    except (SchemaError, SchemaErrors) as error:
        failures = getattr(error, "schema_errors", [error])
    # Outside the handler, or the traceback would show pandera's message, which has the values.
    lines = list(dict.fromkeys(map(_described, failures)))
    fail(f"schema ({'; '.join(lines[:_MOST_SHOWN])}{'; ...' * (len(lines) > _MOST_SHOWN)})")
    return result


def _described(failure: Any) -> str:
    check = failure.check
    name = getattr(check, "error", None) or getattr(check, "name", None) or check
    is_about_columns = name in ("column_in_dataframe", "column_in_schema")
    column = failure.failure_cases if is_about_columns else getattr(failure.schema, "name", None)
    return f"{column}: {name}" if column is not None else str(name)
