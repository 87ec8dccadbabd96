"""`frame(pandas)` and `frame(polars)`: result builders that make one table of the outputs."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any


def frame(library: ModuleType) -> Callable[[dict[str, Any]], Any]:
    """A result builder that gives a DataFrame of `library`, which is pandas or polars.

    Each output is a column. One that is itself a frame gives a column `output.column` for each of
    its own, unless it is the only output. Outputs that are all scalars give one row.
    """
    name = library.__name__ if isinstance(library, ModuleType) else None
    if name not in ("pandas", "polars"):
        raise TypeError("frame takes the module pandas or the module polars, as in frame(pandas)")
    return _pandas_frame if name == "pandas" else _polars_frame


def _pandas_frame(outputs: dict[str, Any]) -> Any:
    pandas = import_module("pandas")
    if outputs and not any(map(pandas.api.types.is_list_like, outputs.values())):
        return pandas.DataFrame([outputs])
    return _table(pandas.DataFrame, outputs)


def _polars_frame(outputs: dict[str, Any]) -> Any:
    polars = import_module("polars")
    lazy = {name: one for name, one in outputs.items() if isinstance(one, polars.LazyFrame)}
    collected = polars.collect_all(lazy.values()) if lazy else ()
    return _table(polars.DataFrame, {**outputs, **dict(zip(lazy, collected, strict=True))})


def _table(kind: Any, outputs: dict[str, Any]) -> Any:
    columns = {}
    for name, output in outputs.items():
        if not isinstance(output, kind):
            own = [(name, output)]
        elif len(outputs) == 1:
            return output
        else:
            own = [(f"{name}.{column}", output[column]) for column in output.columns]
        for title, column in own:
            if title in columns:
                raise ValueError(f"two of the outputs would be the column {title!r}")
            columns[title] = column
    return kind(columns)
