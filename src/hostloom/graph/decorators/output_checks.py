"""`@check_output` and `@check_output_custom`: what a node's result must satisfy."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

from hostloom.graph.decorators.results import reworked
from hostloom.graph.decorators.schemas import as_schema, validated
from hostloom.graph.decorators.targets import Target, targeted, wholes_and_fields
from hostloom.graph.marks import F, adding
from hostloom.graph.node import Node, defined_at
from hostloom.suggest import did_you_mean

Importance = Literal["fail", "warn"]


class OutputCheckError(ValueError):
    """A node's result failed a check. The message names the check, and never shows the result."""


class ValidationResult(NamedTuple):
    """What a validator's `validate` returns."""

    passes: bool
    message: str = ""
    diagnostics: Mapping[str, Any] | None = None


class Check(NamedTuple):
    """`judge` gets the result, and gives None if it passes or else the reason it doesn't."""

    judge: Callable[[Any], str | None]
    importance: Importance

    def __call__(self, node: str, result: object) -> None:
        if (reason := self.judge(result)) is not None:
            _fail(node, self.importance, reason)


def _fail(node: str, importance: Importance, reason: str) -> None:
    message = f"{node} failed its output check: {reason}"
    if importance == "fail":
        raise OutputCheckError(message)
    import logging

    logging.getLogger("hostloom.graph").warning("%s", message)


def check_output(
    importance: Importance = "fail", *, target_: Target = None, **rules: Any
) -> Callable[[F], F]:
    """Check the result, or each extracted field. A miss fails the node, or with "warn" is logged.

    For a value or a pandas or polars Series: `range`, `values_in`, `data_type`, `allow_none`,
    `allow_nans`, `max_fraction_nans`. For a Series: `mean_in_range`, `max_standard_dev`. For text:
    `contains`, `does_not_contain`. For a frame or a Series: `schema`, which is pandera's.
    """
    _require_importance(importance)
    if not rules:
        raise ValueError("@check_output needs at least one rule, such as range=(0, 1)")
    schema = as_schema(rules.pop("schema")) if "schema" in rules else None
    checks = []
    for name, limit in rules.items():
        if name not in _RULES:
            raise TypeError(
                f"@check_output has no rule {name!r}{did_you_mean(name, [*_RULES, 'schema'])}"
            )
        checks.append((Check(partial(_by_rule, name, _limit(name, limit)), importance), None))
    record: Callable[[F], F] = adding("check_output", (target_, checks))
    if schema is None:
        return record
    return lambda function: adding("schema", (target_, schema, importance))(record(function))


def check_output_custom(
    *validators: Any, importance: Importance | None = None, target_: Target = None
) -> Callable[[F], F]:
    """Check the result with your own validators.

    One is a function of the result that returns True to pass, and False or a reason to fail. Or it
    is an object as Hamilton has them, with `validate`, and perhaps `importance` and `applies_to`.
    """
    if not validators:
        raise ValueError("@check_output_custom needs at least one validator")
    checks = []
    for validator in validators:
        judge = getattr(validator, "validate", validator)
        if isinstance(validator, type) or not callable(judge) or inspect.iscoroutinefunction(judge):
            raise TypeError(
                "@check_output_custom takes plain functions, and instances that have validate()"
            )
        own = getattr(validator, "importance", "fail")
        level: Any = importance or getattr(own, "value", own)
        _require_importance(level)
        checks.append((Check(partial(_by_validator, validator), level), validator))
    return adding("check_output", (target_, checks))


def checked(nodes: list[Node], marks: Mapping[str, Any]) -> list[Node]:
    """The nodes, with the checks that are aimed at each."""
    for target, schema, importance in marks.get("schema", ()):
        wholes, fields = wholes_and_fields(nodes)
        aimed = wholes if hasattr(schema, "columns") else fields or wholes
        names = targeted(target, nodes, {node.name for node in aimed})
        nodes = [
            reworked(node, partial(validated, schema, partial(_fail, node.name, importance)))
            if node.name in names
            else node
            for node in nodes
        ]
    for target, checks in marks.get("check_output", ()):
        for check, validator in checks:
            usual = _usual_targets(nodes, validator) if target is None else ()
            names = targeted(target, nodes, usual)
            nodes = [replace(n, checks=(*n.checks, check)) if n.name in names else n for n in nodes]
    return nodes


def _usual_targets(nodes: list[Node], validator: Any) -> set[str]:
    wholes, fields = wholes_and_fields(nodes)
    if validator is None:  # no rule is about a dict or a frame
        return {node.name for node in fields or wholes}
    applies = getattr(validator, "applies_to", lambda declared: True)
    for some in (wholes, fields):
        if names := {node.name for node in some if applies(node.type)}:
            return names
    raise ValueError(
        f"{defined_at(nodes[0].origin)}: the validator {type(validator).__name__} applies to "
        "none of its nodes"
    )


def _require_importance(importance: object) -> None:
    if callable(importance):
        raise TypeError("@check_output needs its rules, as in @check_output(range=(0, 1))")
    if importance not in ("fail", "warn"):
        raise ValueError(f"importance must be 'fail' or 'warn', not {importance!r}")


def _limit(rule: str, limit: Any) -> Any:
    if rule in ("range", "mean_in_range"):
        if not isinstance(limit, tuple | list) or len(limit) != 2 or limit[0] > limit[1]:
            raise ValueError(f"@check_output: {rule} must be (lowest, highest)")
    elif rule == "values_in":
        if isinstance(limit, str):
            raise TypeError("@check_output: values_in must be a list, not a str")
        return list(limit)
    elif rule in ("contains", "does_not_contain"):
        return [limit] if isinstance(limit, str) else list(limit)
    elif rule == "max_fraction_nans" and not 0 <= limit <= 1:
        raise ValueError("@check_output: max_fraction_nans must be between 0 and 1")
    return limit


def _by_rule(name: str, limit: Any, result: object) -> str | None:
    try:
        if _RULES[name](result, limit):
            return None
    except (TypeError, AttributeError):
        return f"{name} can't be applied to this {type(result).__name__}"
    return f"{name}={getattr(limit, '__name__', None) or repr(limit)}"


def _by_validator(validator: Any, result: object) -> str | None:
    answer = getattr(validator, "validate", validator)(result)
    if isinstance(answer, str):
        reason = answer
    elif getattr(answer, "passes", answer):
        return None
    else:
        reason = getattr(answer, "message", "")
    return reason or str(getattr(validator, "__name__", type(validator).__name__))


def _is_series(result: object) -> bool:
    return hasattr(result, "to_list") and hasattr(result, "dtype")


def _in_range(result: Any, limits: Any) -> bool:
    low, high = limits
    if isinstance(result, int | float) or not _is_series(result):
        return bool(low <= result <= high)
    return not _missing(result) and bool(((result >= low) & (result <= high)).all())


def _missing(result: Any) -> float:
    """The share of the result that is NaN or null."""
    if not _is_series(result):
        return float(result is None or result != result)
    if hasattr(result, "isna"):
        return int(result.isna().sum()) / max(len(result), 1)
    return (len(result) - len(_present(result))) / max(len(result), 1)


def _present(series: Any) -> Any:
    return series.dropna() if hasattr(series, "dropna") else series.drop_nulls().drop_nans()


def _among(result: Any, allowed: list[object]) -> bool:
    values = _present(result).unique() if _is_series(result) else [result]
    return all(value in allowed for value in values)


def _of_type(result: Any, declared: Any) -> bool:
    if not _is_series(result):
        return isinstance(result, declared)
    if not hasattr(result.dtype, "type"):  # polars
        return bool(result.dtype == declared or result.dtype.to_python() is declared)
    import numpy

    return bool(numpy.issubdtype(result.dtype.type, declared))


_RULES: dict[str, Callable[[Any, Any], object]] = {
    "range": _in_range,
    "values_in": _among,
    "data_type": _of_type,
    "allow_none": lambda result, allowed: allowed or result is not None,
    "allow_nans": lambda result, allowed: allowed or not _missing(result),
    "max_fraction_nans": lambda result, most: _missing(result) <= most,
    "mean_in_range": lambda result, limits: _in_range(result.mean(), limits),
    "max_standard_dev": lambda result, most: result.std() <= most,
    "contains": lambda result, parts: all(part in result for part in parts),
    "does_not_contain": lambda result, parts: not any(part in result for part in parts),
}
