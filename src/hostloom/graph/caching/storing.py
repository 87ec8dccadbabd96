"""Decides whether a result is stored, and pickles it so that a hit is what the call gave."""

import io
import pickle
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple

from hostloom.graph.caching.changes import LARGE, RunValue
from hostloom.graph.caching.content.files import UncacheableError
from hostloom.graph.caching.content.traits import Traits, overlapping, shares_memory
from hostloom.graph.caching.fingerprint import Fingerprint

_WRITTEN_PER_SECOND = 300_000_000  # bytes that are pickled and reach a file
_DEAR_SECONDS = 0.02


class NodeCall(NamedTuple):
    """What is known of the call that gave a result."""

    seconds: float
    is_marked: bool
    reaches_outside: bool  # which its mark says to overlook
    is_repeatable: bool  # another call would give the same bytes
    # The traits of its code, then of each argument, with whether a hit would find its parts again.
    lenders: Sequence[tuple[Traits, bool]]


class Pickled(NamedTuple):
    reason: str = ""  # why there is no `data`
    data: bytes = b""
    is_linked: bool = False
    copy: Any = None  # what the run must go on with in place of the result, if anything


def pickled(result: RunValue, call: NodeCall, fingerprint: Callable[..., Fingerprint]) -> Pickled:
    """An object of the node's module or arguments is pickled as a link, so that a hit has it too.

    Raises UncacheableError if the result can't be stored.
    """
    assert result.seen is not None
    traits = result.seen.traits
    links, shares = _links(result.value, traits, call.lenders)
    may_skip = call.is_repeatable and not call.is_marked and id(result.value) not in links

    def is_quick(size: int) -> bool:
        return may_skip and size > LARGE and call.seconds < size / _WRITTEN_PER_SECOND

    if shares and not call.reaches_outside:
        return Pickled("its result shares memory with an argument, a module's value or itself")
    if may_skip and call.seconds < _DEAR_SECONDS and any(place for place, _ in links.values()):
        return Pickled("its result shares an object with an argument")
    try:
        data = b"" if is_quick(traits.size) else _dumps(result.value, {**traits.nans, **links})
        if not data or is_quick(len(data)):
            return Pickled("its result is quicker to compute than to store")
        # A class of the user's may pickle as less than it is, and a set comes back in any order.
        if not traits.has_code and "set" not in traits.flags:
            return Pickled("", data, bool(links))
        copy = loads(data, [lender for lender, _ in call.lenders])
    except Exception as error:
        raise UncacheableError(f"its result can't be pickled ({type(error).__name__})") from None
    if fingerprint(copy, by_pickle=True).digest == result.seen.digest:
        return Pickled("", data, bool(links))
    if "set" not in traits.flags:
        raise UncacheableError("its result is not the same once it is unpickled")
    if call.reaches_outside and copy == result.value:
        return Pickled("", data, bool(links), copy)
    return Pickled("its result holds a set, whose order would be lost")


def loads(data: bytes, lenders: Sequence[Traits]) -> object:
    """A new copy of a result, but for its links."""
    unpickler = _LinkingUnpickler(io.BytesIO(data))
    unpickler.objects = [list(traits.objects.values()) for traits in lenders]
    unpickler.nans = {}
    return unpickler.load()


class _LinkingUnpickler(pickle.Unpickler):
    objects: list[list[object]]
    nans: dict[int, float]

    def persistent_load(self, link: Any) -> object:
        if type(link) is tuple:
            return self.objects[link[0]][link[1]]
        if type(link) is str:
            return import_module(link).nan
        return self.nans.setdefault(link, float("nan"))


def _dumps(value: object, links: dict[int, object]) -> bytes:
    if not links:
        return pickle.dumps(value, 5)

    class Linking(pickle.Pickler):
        def persistent_id(self, part: object) -> object:
            return links.get(id(part))

    Linking(file := io.BytesIO(), 5).dump(value)
    return file.getvalue()


def _links(
    value: object, traits: Traits, lenders: Sequence[tuple[Traits, bool]]
) -> tuple[dict[int, tuple[int, int]], bool]:
    """Where each shared object is found again, and whether anything else is shared."""
    links: dict[int, tuple[int, int]] = {}
    shares = False
    for place, (lender, can_lend) in enumerate(lenders):
        if not lender.objects.keys().isdisjoint(traits.objects.keys()):
            lent = {k: (place, at) for at, k in enumerate(lender.objects) if k in traits.objects}
            # Of two that hold it now, only one may hold it another time.
            shares |= not can_lend or not links.keys().isdisjoint(lent)
            links |= lent if can_lend else {}
    if id(value) in links:
        return links, shares
    own = [span for span in traits.spans if id(span.owner) not in links]
    shares = shares or any(shares_memory(own, lender.spans) for lender, _ in lenders)
    pairs = overlapping(span for span in own if span.kind == "array")
    return links, shares or any(
        sys.modules["numpy"].shares_memory(a.owner, b.owner) for a, b in pairs
    )
