"""The annotations that change how a graph runs: `Parallelizable`, `Collect` and `Absent`."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from typing import Annotated, Any, Final, Literal, TypeVar, get_args, get_origin

from hostloom.graph.types.annotations import union_of
from hostloom.graph.types.forms import Marker, marked_type, members

T = TypeVar("T")

# To a type checker these are `Iterable[T]` and `list[T]`, which is what the functions handle.
Parallelizable = Annotated[Iterable[T], Marker.Parallelizable]
Collect = Annotated[list[T], Marker.Collect]

column = Annotated  # `column[pd.Series, float]` is a Series, with a remark about its values


class Absent(Enum):
    """The type of `ABSENT`, which a node returns when it has no value. It is false."""

    ABSENT = "ABSENT"

    def __bool__(self) -> Literal[False]:
        return False

    def __repr__(self) -> str:
        return "ABSENT"

    __str__ = __repr__


ABSENT: Final = Absent.ABSENT


def item_type(declared: Any) -> Any:
    """The `T` of `Parallelizable[T]`, with or without `| Absent`. None for any other type."""
    return marked_type(without_absent(declared), Marker.Parallelizable)


def collected_type(declared: Any) -> Any:
    """The `T` of `Collect[T]`, with or without `| Absent`. None for any other type."""
    return marked_type(without_absent(declared), Marker.Collect)


def given_type(declared: Any) -> Any:
    """What a node with this return annotation gives to a reader, when it isn't absent."""
    return without_absent(item_type(declared) or declared)


def names_absent(declared: Any) -> bool:
    """Whether the annotation is `Absent`, or a union with it."""
    return declared is Absent or (type(declared) is not type and Absent in members(declared))


def admits_absent(declared: Any) -> bool:
    """Whether `ABSENT` fits the annotation, as it does `Any` and `object`."""
    return any(one is Absent or one is Any or one is object for one in members(declared))


def without_absent(declared: Any) -> Any:
    """The annotation less its `| Absent`."""
    if declared is Absent or not names_absent(declared):
        return declared
    # As written where that is possible, since `members` drops the markers.
    written = () if get_origin(declared) is Annotated else get_args(declared)
    others = [
        one for one in (written if Absent in written else members(declared)) if one is not Absent
    ]
    return union_of(*others) if others else Absent
