"""Evaluating annotations, once, whether they were written as objects or as text."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import GenericAlias, NoneType, UnionType
from typing import Any, ForwardRef, Literal, Union, get_origin


def union_of(*members: object) -> Any:
    return Union[members]  # noqa: UP007 (not every annotation supports `|`)


class _Named:
    __slots__ = ("_text",)

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == self._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __or__(self, other: object) -> Any:
        return union_of(self, other)

    def __ror__(self, other: object) -> Any:
        return union_of(other, self)


class Unresolved(_Named):
    """An annotation that names something which doesn't exist at run time. Its repr is its text."""

    __slots__ = ()
    __iter__ = None  # or `__getitem__` would make it an endless sequence

    def __getattr__(self, name: str) -> Unresolved:
        if name.startswith("_"):
            raise AttributeError(name)
        return Unresolved(f"{self}.{name}")

    def __getitem__(self, arguments: object) -> Unresolved:
        return Unresolved(str(self) + repr(GenericAlias(list, arguments)).removeprefix("list"))


class Recursion(_Named):
    """Where an alias such as `Tree = list["Tree"]` names itself. It acts as a `type` alias does."""

    __slots__ = ("__value__",)
    __value__: object

    # typing reuses a subscripted type for equal arguments, and two modules may each have a Tree.
    __eq__ = object.__eq__
    __hash__ = object.__hash__


def written_annotations(owner: Any) -> Mapping[str, Any]:
    """A function's or a class's annotations, which may still be or hold text."""
    written: Mapping[str, Any]
    try:
        written = owner.__annotations__
    except Exception:  # from 3.14 on they are evaluated only now, and one may not resolve
        if sys.version_info >= (3, 14):
            from annotationlib import Format, get_annotations

            return get_annotations(owner, format=Format.FORWARDREF)
        written = {}
    return written


class AnnotationScope:
    """Evaluates annotations among a module's names and a generic function's type parameters."""

    def __init__(self, names: dict[str, Any], type_params: tuple[Any, ...] = ()) -> None:
        self._globals = names
        self._locals = {param.__name__: param for param in type_params}
        self._known: dict[str, Any] = {}  # a text that is still being read has a Recursion
        self._without_text: set[object] = set()

    def resolve(self, written: Any) -> Any:
        if type(written) is type:
            return written
        if written is None:
            return NoneType
        if isinstance(written, ForwardRef):
            written = written.__forward_arg__
        if isinstance(written, str):
            if written not in self._known:
                again = self._known[written] = Recursion(written)
                found = self.resolve(self._evaluate(written))
                found = Unresolved(written) if found is again else found
                again.__value__ = self._known[written] = found
            return self._known[written]
        try:
            if written in self._without_text:
                return written
        except TypeError:  # its metadata can't be hashed
            return self._resolve_arguments(written)
        if (resolved := self._resolve_arguments(written)) is written:
            self._without_text.add(written)
        return resolved

    def _resolve_arguments(self, written: Any) -> Any:
        origin, old = get_origin(written), getattr(written, "__args__", ())
        if origin is None or origin is Literal:
            return written
        new = tuple([arg if arg is None else self.resolve(arg) for arg in old])
        if all(a is b for a, b in zip(old, new, strict=True)):
            return written
        if isinstance(written, UnionType):
            return union_of(*new)
        if not isinstance(written, GenericAlias):
            return written.copy_with(new)
        if origin is Callable and new[0] is not ...:
            return origin[list(new[:-1]), new[-1]]
        return origin[new]

    def _evaluate(self, text: str) -> object:
        with suppress(Exception):
            while True:
                try:
                    return eval(text, self._globals, self._locals)
                except NameError as error:
                    if error.name is None or error.name in self._locals:
                        raise
                    self._locals[error.name] = Unresolved(error.name)
        return Unresolved(text)
