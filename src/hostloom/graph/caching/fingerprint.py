"""Digests of values and of code: equal only for the same exact types and content."""

from __future__ import annotations

import marshal
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import chain, filterfalse
from pathlib import PurePath
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from hostloom.graph.caching.effects import effect_of_installed, effect_of_literal, effect_of_name
from hostloom.graph.caching.files import FEW_TEXTS, UncacheableError, paths_among
from hostloom.graph.caching.reach import Installed, Reach, Traits
from hostloom.graph.caching.tables import ATOMS
from hostloom.graph.caching.values import attributes_of, texts_of_tree, value_parts

_TAGS: dict[type, bytes] = {tuple: b"T", list: b"L", dict: b"D", set: b"S", frozenset: b"F"}
_LOCKS = ("_thread.lock", "_thread.RLock")
_MOST_STEPS_SHOWN = 8


class Fingerprint(NamedTuple):
    digest: bytes  # of no use if the traits hold a refusal
    traits: Traits  # shared, and never altered


class Fingerprinter:
    """Takes fingerprints. It reads each function and class once, so it must not outlive a change
    to anything that they reach: a run makes its own."""

    def __init__(self, own: frozenset[str] = frozenset()) -> None:
        self.reach = Reach(own)
        self._units: dict[int, tuple[object, bytes, _Walk]] = {}
        self._closures: dict[tuple[int, ...], Fingerprint] = {}
        self._classes: dict[type, Installed | None] = {}

    def fingerprint(self, value: Any, *, in_code: bool = False) -> Fingerprint:
        """A value is `in_code` if it is a node's function, rather than an argument or a result."""
        if in_code and type(value) is FunctionType and not self.reach.installed(value):
            digest, walk = self._unit(value)
        else:
            walk = _Walk(self, in_code)
            try:
                digest = walk.digest(value)
                walk.settle()
            except Exception as error:
                digest = b""
                walk.traits.refuse(_cause(error))
        if not walk.units:
            return Fingerprint(sha256(digest).digest(), walk.traits)
        reached, traits = self._reached(walk.units), Traits(has_code=True)
        traits.absorb(walk.traits)
        traits.absorb(reached.traits)
        traits.private = walk.traits.private
        return Fingerprint(sha256(digest + reached.digest).digest(), traits)

    def _reached(self, units: list[object]) -> Fingerprint:
        """These functions and classes, with all that they reach in turn."""
        key = tuple(map(id, units))  # `_units` keeps them alive
        if key not in self._closures:
            walk, hasher = _Walk(self, in_code=True), sha256()
            for unit in units:
                walk.position(unit)
            # Each is digested alone, with its references as positions in this list, which grows
            # as it is read. So mutual recursion costs nothing more.
            for unit in walk.units:
                digest, inner = self._unit(unit)
                hasher.update(b"%b%a" % (digest, [walk.position(each) for each in inner.units]))
                walk.traits.absorb(inner.traits)
            self._closures[key] = Fingerprint(hasher.digest(), walk.traits)
        return self._closures[key]

    def installed_class(self, kind: type) -> Installed | None:
        if kind not in self._classes:
            self._classes[kind] = self.reach.installed(kind)
        return self._classes[kind]

    def _unit(self, unit: Any) -> tuple[bytes, _Walk]:
        known = self._units.get(id(unit))
        if known is None:
            walk, hasher = _Walk(self, in_code=True), sha256()
            traits, owner = walk.traits, getattr(unit, "__qualname__", unit.__name__)
            try:
                for name, part in self.reach.parts(unit, traits):
                    texts = len(walk.texts)
                    try:
                        hasher.update(b"%a%b" % (name, walk.digest(part)))
                        if name.startswith("__") and isinstance(unit, type):
                            # The names of fields are no paths.
                            walk.texts[texts:] = filterfalse(str.isidentifier, walk.texts[texts:])
                    except Exception as error:  # go on: what else it reads matters to other nodes
                        traits.refuse(f"{_cause(error)} ({name!r} in {owner})")
                walk.settle()
            except Exception as error:
                traits.refuse(f"{_cause(error)} (in {owner})")
            if unit.__name__ == "__hash__":
                traits.effect = ""  # hash() varies by process, but only orders sets here
            known = self._units[id(unit)] = unit, hasher.digest(), walk
        return known[1:]


class _Walk:
    """One pass through a value, of any depth, down to the functions and classes in it."""

    __slots__ = (
        "_fingerprinter",
        "_in_code",
        "_positions",
        "_seen",
        "_sets",
        "texts",
        "traits",
        "units",
    )

    def __init__(self, fingerprinter: Fingerprinter, in_code: bool) -> None:
        self.traits = Traits()
        self.units: list[object] = []
        self._fingerprinter = fingerprinter
        self._in_code = in_code
        self._positions: dict[int, int] = {}
        self.texts: list[str] = []
        # By identity: the object, so that its id stays its own, and what stands for it if it is
        # met again. That is None while the walk is inside it.
        self._seen: dict[int, tuple[object, bytes | None]] = {}
        # By identity: a set, and each member's digest and units. The members' own walks share it.
        self._sets: dict[int, tuple[object, list[tuple[bytes, list[Any]]]]] = {}

    def position(self, unit: object) -> int:
        position = self._positions.setdefault(id(unit), len(self.units))
        if position == len(self.units):
            self.units.append(unit)
        return position

    def settle(self) -> None:
        if self.texts:
            self.traits.paths.update(paths_among(self.texts))
        if len(self.texts) <= FEW_TEXTS:  # many are data, not settings
            for text in self.texts:
                self.traits.reach(effect_of_literal(text))

    def digest(self, root: object) -> bytes:
        """Bytes that stand for `root`, and that no other value's bytes start with."""
        seen = self._seen
        stack: list[tuple[Any, Iterator[Any], list[bytes]]] = []
        items: Iterator[Any] = iter((root,))
        written: list[bytes] = []
        while True:
            for item in items:
                kind = type(item)
                if kind in ATOMS:
                    if kind is str:
                        self.texts.append(item)
                    written.append(marshal.dumps(item, 2))
                elif (known := seen.get(id(item))) is not None:
                    if known[1] is None:
                        raise _refusal(f"a {kind.__name__} that contains itself", stack, item)
                    written.append(known[1])
                elif (parts := self._parts(item, kind)) is None:
                    raise _refusal(f"a value of type {_name(kind)}", stack, item)
                elif type(parts) is bytes:
                    written.append(self._close(item, parts))
                else:
                    seen[id(item)] = item, None
                    stack.append((item, items, written))
                    items, written = iter(parts), [_TAGS.get(kind, b"O")]
                    break
            else:
                if not stack:
                    return written[0]
                content = b"".join(written)
                item, items, written = stack.pop()
                written.append(self._close(item, content))

    def _close(self, item: object, content: bytes) -> bytes:
        digest = again = b"#" + sha256(content).digest()
        if type(item) in (list, dict, set):
            # One list held twice isn't two equal lists: a change to one shows in both.
            again = b"@%d%b" % (len(self._seen), digest)
        self._seen[id(item)] = item, again
        return digest

    def _parts(self, value: Any, kind: type) -> bytes | Iterable[object] | None:
        """A value's content, as bytes or as further values. None if it isn't known."""
        if kind in _TAGS:
            return self._container(value, kind)
        fingerprinter, traits = self._fingerprinter, self.traits
        if kind is Installed:
            name = value
        elif isinstance(value, type):
            name = fingerprinter.installed_class(value)
        elif callable(value) or isinstance(value, ModuleType):
            name = fingerprinter.reach.installed(value)
        else:
            name = None
        if name:
            traits.reach(effect_of_installed(name.name))
            return b"I%a" % (tuple(name),)
        if isinstance(value, FunctionType | type | ModuleType):
            return b"U%d" % self.position(value)

        traits.mutable = True
        traits.private |= getattr(kind, "__cache_store__", True) is False
        installed = fingerprinter.installed_class(kind)
        if isinstance(value, PurePath):
            traits.paths.add(str(value))
        parts = value_parts(value, installed is not None, self._in_code)
        if parts is None and installed and self._in_code:
            # A session or a random generator is what it reaches, whatever state it is in.
            effect = effect_of_name(installed.name)
            parts = () if effect or installed.name in _LOCKS else None
        if parts is None:
            return None
        if installed and not hasattr(kind, "__cache_key__"):
            traits.reach(effect_of_installed(installed.name))  # through its methods
        return chain((b"%a" % (tuple(installed),) if installed else kind,), parts)

    def _container(self, value: Any, kind: type) -> bytes | Iterable[object]:
        if kind is not tuple and kind is not frozenset:
            self.traits.mutable = True
        items = list(chain.from_iterable(value.items())) if kind is dict else value
        kinds = set(map(type, items))
        is_set = kind is set or kind is frozenset
        if not kinds <= ATOMS:
            if not is_set and (texts := texts_of_tree(items)) is not None:
                self.traits.mutable = True
                self.texts += texts
                return b"A%b%b" % (_TAGS[kind], marshal.dumps(items, 2))
            return _TAGS[kind] + self._members(value) if is_set else items
        if str in kinds:
            self.texts += items if len(kinds) == 1 else [i for i in items if type(i) is str]
        if is_set:
            items = sorted(marshal.dumps(item, 2) for item in items)
        return b"A%b%b" % (_TAGS[kind], marshal.dumps(items, 2))

    def _members(self, members: Iterable[object]) -> bytes:
        """A set's members in an order of their own, as a set's order varies by process."""
        if id(members) not in self._sets:
            read: list[tuple[bytes, list[Any]]] = []
            for member in members:
                walk = _Walk(self._fingerprinter, self._in_code)
                walk.traits, walk.texts, walk._sets = self.traits, self.texts, self._sets
                read.append((walk.digest(member), walk.units))
            read.sort(key=lambda each: (each[0], [unit.__name__ for unit in each[1]]))
            self._sets[id(members)] = members, read
        _, read = self._sets[id(members)]
        return b"%a" % [(digest, list(map(self.position, units))) for digest, units in read]


def _cause(error: Exception) -> str:
    if isinstance(error, UncacheableError):
        return str(error)
    # From a user's property, `__cache_key__` or import. Its text could hold a value.
    return f"something that raised {type(error).__name__} as it was read"


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def _refusal(what: str, stack: list[Any], item: object) -> UncacheableError:
    """The error for `item`, with the way to it from the top, as in `['peers'][0].lock`."""
    trail = [*(frame[0] for frame in stack), item][: _MOST_STEPS_SHOWN + 1]
    way = "".join(map(_step, trail, trail[1:]))
    return UncacheableError(f"{what} at {way}" if way else what)


def _step(parent: Any, child: object) -> str:
    steps: Iterable[tuple[str, object]]
    if type(parent) is dict:
        steps = ((f"[{k!r}]" if type(k) in ATOMS else "[...]", v) for k, v in parent.items())
    elif type(parent) in (list, tuple):
        steps = ((f"[{index}]", item) for index, item in enumerate(parent))
    else:
        steps = ((f".{name}", item) for name, item in attributes_of(parent).items())
    return next((step for step, item in steps if item is child), "")
