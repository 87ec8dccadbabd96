"""Adapters between a node's named parameters and positional calls, which are much faster."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from types import FunctionType, MappingProxyType
from typing import Any

from hostloom.graph.signature import is_plain

_WIDEST = 32  # arguments; compiling an adapter for more costs more than it saves


def by_position(function: Callable[..., Any], names: tuple[str, ...]) -> Callable[..., Any]:
    """A callable that takes the values of the parameters `names`, in that order."""
    inner: Any = function
    constants: Mapping[str, object] = {}
    if type(function) is partial and not function.args:
        inner, constants = function.func, function.keywords
    if is_plain(inner):
        code = inner.__code__
        slots = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        if not constants and names == slots[: len(names)] and len(names) <= code.co_argcount:
            return function
        if not constants and names == slots:
            return without_keyword_only(inner)
        given = set(names)
        if names == tuple([slot for slot in slots if slot in given]) and len(slots) <= _WIDEST:
            positional = reversed(slots[: code.co_argcount])
            defaults = dict(zip(positional, reversed(inner.__defaults__ or ()), strict=False))
            fixed = {**defaults, **(inner.__kwdefaults__ or {}), **constants}
            if code.co_kwonlyargcount:
                inner = without_keyword_only(inner)
            if all(slot in given or slot in fixed for slot in slots):
                arrange = _arranger(tuple([slot in given for slot in slots]))
                return arrange(inner, *[fixed[slot] for slot in slots if slot not in given])
    return lambda *args: function(**dict(zip(names, args, strict=True)))


def by_name(names: tuple[str, ...]) -> Callable[..., Mapping[str, Any]]:
    """A callable that takes values, and gives them as a read-only mapping under `names`."""
    if len(names) > _WIDEST:
        return lambda *args: MappingProxyType(dict(zip(names, args, strict=True)))
    return _namer(len(names))(MappingProxyType, *names)


def without_keyword_only(function: Any) -> FunctionType:
    """The same code, globals and closure, with keyword-only parameters taken by position."""
    code = function.__code__
    code = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
    return FunctionType(code, function.__globals__, function.__name__, None, function.__closure__)


@lru_cache(256)
def _arranger(is_read: tuple[bool, ...]) -> Callable[..., Callable[..., Any]]:
    """For (True, False): `lambda f, a1: lambda a0: f(a0, a1)`."""
    slots = [f"a{place}" for place in range(len(is_read))]
    read = [slot for slot, flag in zip(slots, is_read, strict=True) if flag]
    fixed = [slot for slot in slots if slot not in read]
    return _evaluated(["f", *fixed], read, f"f({', '.join(slots)})")


@lru_cache(_WIDEST + 1)
def _namer(count: int) -> Callable[..., Callable[..., Any]]:
    """For 1: `lambda f, k0: lambda a0: f({k0: a0})`."""
    keys, slots = ([f"{letter}{place}" for place in range(count)] for letter in "ka")
    pairs = ", ".join(map("{}: {}".format, keys, slots))
    return _evaluated(["f", *keys], slots, f"f({{{pairs}}})")


def _evaluated(outer: list[str], inner: list[str], body: str) -> Callable[..., Any]:
    source = f"lambda {', '.join(outer)}: lambda {', '.join(inner)}: {body}"
    return eval(compile(source, "<hostloom arguments>", "eval"), {})  # type: ignore[no-any-return]
