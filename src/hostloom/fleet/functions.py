"""Checking a task's function before any host runs it."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from types import FunctionType
from typing import Any

from hostloom.fleet.errors import AsyncTaskOnSyncRunError, SyncTaskOnAsyncRunError
from hostloom.suggest import did_you_mean

TaskFunction = Callable[..., Any]

_ASYNC_FLAGS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def name_of(function: TaskFunction) -> str:
    while isinstance(function, partial) and not hasattr(function, "__name__"):
        function = function.func
    return getattr(function, "__name__", None) or type(function).__name__


def is_async(function: TaskFunction) -> bool:
    """Whether it is an `async def`, with or without `yield`: bare, bound, partial or `__call__`."""
    if type(function) is FunctionType:
        return bool(function.__code__.co_flags & _ASYNC_FLAGS)
    if isinstance(function, partial):
        return is_async(function.func)
    return any(
        inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
        for each in (function, type(function).__call__)
    )


def require_sync(function: TaskFunction, used: str, instead: str) -> None:
    if is_async(function):
        raise AsyncTaskOnSyncRunError(
            f"{name_of(function)} is an async task, which {used}() can't await: use {instead}"
        )


def require_async(function: TaskFunction, used: str, instead: str) -> None:
    # A plain decorator over an `async def` hands its coroutine on.
    if not is_async(function) and not is_async(inspect.unwrap(function)):
        raise SyncTaskOnAsyncRunError(
            f"{name_of(function)} is not an `async def` task, which {used}() needs: use {instead}"
        )


def check_arguments(function: TaskFunction, arguments: Mapping[str, object]) -> None:
    """Raise TypeError if calling it with a task and these keywords must fail. Shows no value."""
    if not callable(function):
        raise TypeError(
            f"a task is a function, not a {type(function).__name__}: pass it without calling it"
        )
    if (signature := _signature(function)) is None:
        return
    name, known = name_of(function), _keywords(signature)
    for keyword in arguments:
        if known is not None and keyword not in known:
            hint = did_you_mean(keyword, known[1:]) or _deadline_hint(keyword)
            raise TypeError(f"task {name} has no parameter {keyword!r}{hint}")
    try:
        signature.bind(None, **arguments)
    except TypeError as error:
        raise TypeError(
            f"task {name} can't be called as {name}({', '.join(['task', *arguments])}): {error}"
        ) from None


def keywords_of(function: Callable[..., object]) -> list[str] | None:
    """The names of its parameters; None if it may take any."""
    signature = _signature(function)
    return None if signature is None else _keywords(signature)


def _signature(function: Callable[..., object]) -> inspect.Signature | None:
    try:
        # Not the wrapped function's: a decorator may add or take arguments.
        return inspect.signature(function, follow_wrapped=False)
    except ValueError:
        return None


def _keywords(signature: inspect.Signature) -> list[str] | None:
    parameters = signature.parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return None if takes_any else list(parameters)


def _deadline_hint(keyword: str) -> str:
    if keyword in ("timeout", "per_host_timeout", "run_options"):
        return "; set deadlines on the runner, or give run_options to submit() or stream()"
    return ""
