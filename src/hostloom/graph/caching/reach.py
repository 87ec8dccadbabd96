"""What a function, class or module of the user's consists of: its code and all that it names."""

from __future__ import annotations

import builtins
import enum
import importlib
import importlib.util
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple

from hostloom.graph.caching.bytecode import Use, scan
from hostloom.graph.caching.effects import effect_of_attribute, effect_of_installed
from hostloom.graph.caching.packages import release_of
from hostloom.graph.caching.values import native_base

_ABSENT = b"absent"
_CONTAINERS = {list, dict, set, deque, defaultdict, OrderedDict, Counter}
_BLIND_WRITES = {"append", "appendleft", "extend", "add", "update", "insert", "discard", "clear"}

# Attributes that Python and the class builders fill in, lazily or from other attributes.
_BOOKKEEPING = (
    *("__dict__", "__weakref__", "__module__", "__doc__", "__slotnames__", "_abc_"),
    *("__firstlineno__", "__static_attributes__", "__annotat", "__signature__", "__hostloom"),
    *("__pydantic_core_schema__", "__pydantic_validator__", "__pydantic_serializer__"),
    *("__pydantic_parent_namespace__", "__pydantic_setattr_handlers__", "__classdictcell__"),
)
_IMPORT_BOOKKEEPING = {
    *("__builtins__", "__spec__", "__loader__", "__file__", "__cached__", "__path__", "__doc__"),
    *("__annotations__", "__annotate__", "__conditional_annotations__", "__warningregistry__"),
}


class Installed(NamedTuple):
    """Something in installed code, which counts by its name and its package's release."""

    name: str
    release: str


@dataclass(slots=True)
class Traits:
    """What was met on the way through a value, beside its content."""

    refusal: str = ""  # the first part that can't be fingerprinted
    effect: str = ""  # the first thing outside the arguments that some code reaches
    mutable: bool = False  # a call could change it
    has_code: bool = False  # it holds a function or class of the user's, or an instance of one
    private: bool = False  # it may key a result, but is never stored
    paths: set[str] = field(default_factory=set)
    # Variables and containers outside any function, by identity. A write is blind: it can't
    # change the writer's own result, as with `calls.append(name)`.
    reads: set[object] = field(default_factory=set)
    writes: dict[object, str] = field(default_factory=dict)

    def refuse(self, part: str) -> None:
        self.refusal = self.refusal or part

    def reach(self, effect: str) -> None:
        self.effect = self.effect or effect

    def absorb(self, other: Traits) -> None:
        self.refuse(other.refusal)
        self.reach(other.effect)
        self.mutable |= other.mutable
        self.paths |= other.paths
        self.reads |= other.reads
        self.writes |= other.writes


class Reach:
    """Tells installed code from the user's, and takes the user's apart."""

    def __init__(self, own: frozenset[str]) -> None:
        self._own = own  # packages that hold nodes: they are read even when installed

    def release(self, module: object, names: Mapping[str, Any] | None = None) -> str | None:
        if not isinstance(module, str) or module.partition(".")[0] in self._own:
            return None
        return release_of(module, names)

    def installed(self, value: Any) -> Installed | None:
        """`value` as a name, if it is a module, class or function that a package defines."""
        if isinstance(value, ModuleType):
            release = self.release(value.__name__, vars(value))
            return Installed(value.__name__, release) if release else None
        module = getattr(value, "__module__", None)
        name = getattr(value, "__qualname__", None)
        release = self.release(module)
        if not release or not isinstance(name, str) or not isinstance(module, str):
            return None
        found: object = sys.modules.get(module)
        for part in name.split("."):
            found = getattr(found, part, None)
        # A class that a library made for the user, as make_dataclass does, is not found there.
        if found is value or (isinstance(value, type) and _is_fixed(value)):
            return Installed(f"{module}.{name}", release)
        return None

    def parts(self, unit: Any, traits: Traits) -> Iterator[tuple[str, object]]:
        """The named values that make up a function, class or module."""
        if isinstance(unit, FunctionType):
            return self._function(unit, traits)
        traits.mutable = True
        if isinstance(unit, ModuleType):
            names = vars(unit).copy()
            traits.reads.update((id(vars(unit)), name) for name in names)
            return ((name, names[name]) for name in sorted(names.keys() - _IMPORT_BOOKKEEPING))
        return _class(unit)

    def _function(self, function: FunctionType, traits: Traits) -> Iterator[tuple[str, object]]:
        code, names = function.__code__, function.__globals__
        scanned = scan(code)
        yield "code", scanned.digest
        if function.__defaults__ or function.__kwdefaults__:
            yield "a default", (function.__defaults__, function.__kwdefaults__)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if (cells or scanned.uses) and (release := self.release(names.get("__name__"), names)):
            # A library's decorator made this: the user's part is in its closure.
            yield "release", release.encode()
            traits.reach(effect_of_installed(f"{names['__name__']}.{code.co_qualname}"))
            if names["__name__"] == "functools" and hasattr(function, "registry"):
                yield "registry", function.registry  # a singledispatch closure holds its memo
            else:
                yield from ((name, _content(cell)) for name, cell in cells.items())
            return
        traits.reach(scanned.effect)
        traits.paths.update(scanned.paths)
        if scanned.connects:
            traits.refuse(f"a call that opens a connection (in {function.__qualname__})")
        for use in scanned.uses:
            yield use.name, self._follow(use, names, cells, traits)
        for name, value in function.__dict__.items():
            if not name.startswith(_BOOKKEEPING):
                yield name, value

    def _follow(
        self, use: Use, names: dict[str, Any], cells: dict[str, CellType], traits: Traits
    ) -> object:
        """What `use` names now. Only the used attribute of a module counts, not all of it."""
        attributes = list(use.attributes)
        variable: object = None
        if use.scope == "global":
            variable = id(names), use.name
            value = names.get(use.name, vars(builtins).get(use.name, _ABSENT))
        elif use.scope == "cell":
            variable, value = id(cells[use.name]), _content(cells[use.name])
        else:
            module = importlib.util.resolve_name(use.name, names.get("__package__"))
            if release := self.release(use.loads or module):
                return Installed(".".join([module, *attributes]), release)
            _import(use.loads or module)
            value = sys.modules.get(module, _ABSENT)
        while attributes and isinstance(value, ModuleType):
            if library := self.installed(value):
                return library._replace(name=".".join([library.name, *attributes]))
            name = attributes.pop(0)
            variable = id(vars(value)), name
            if use.scope == "import" and not hasattr(value, name):
                _import(f"{value.__name__}.{name}")
            value = getattr(value, name, _ABSENT)

        if use.action == "assign" and (type(value) not in _CONTAINERS):
            traits.writes[variable] = use.name
            return None
        if type(value) in _CONTAINERS and (
            attributes[0] in _BLIND_WRITES if attributes else use.action != "read"
        ):
            traits.writes[id(value)] = traits.writes[variable] = use.name
            return None
        traits.reads.update((variable, id(value)))
        for name in attributes:
            traits.reach(effect_of_attribute(name))
        return value


def _class(kind: type) -> Iterator[tuple[str, object]]:
    yield "name", f"{kind.__module__}.{kind.__qualname__}".encode()
    yield "a base", (type(kind), *kind.__bases__)
    is_enum = isinstance(kind, enum.EnumType)
    if isinstance(kind, enum.EnumType):
        yield "a member", tuple(kind.__members__.values())
    for name, value in vars(kind).copy().items():
        # An enum's `_tables_` grow as its flags are combined.
        is_table = is_enum and name.endswith("_") and isinstance(value, dict | list | int)
        if not name.startswith(_BOOKKEEPING) and not is_table:
            yield name, value


def _is_fixed(kind: type) -> bool:
    library = kind.__module__.partition(".")[0]
    return native_base(kind) is kind or library in ("numpy", "pandas", "polars")


def _content(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _import(module: str) -> None:
    """Import a module of the user's, as the function that names it would."""
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        # An optional import counts as absent. A module that is there but broken is an error.
        if not f"{module}.".startswith(f"{error.name}."):
            raise
