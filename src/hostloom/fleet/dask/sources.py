"""Finding the user's own modules that some code needs, so that their source can go with it."""

import dis
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import BYTECODE_SUFFIXES, EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from hostloom.usercode import is_users_file

# Even from a checkout: a worker is running on these, and could not survive their replacement.
_NEVER_SENT = ("", "__main__", "hostloom", "dask", "distributed")
_COMPILED = (*EXTENSION_SUFFIXES, *BYTECODE_SUFFIXES)


class ModuleSource(NamedTuple):
    text: bytes
    file: str | None  # None for a folder that has no __init__.py
    folders: list[str] | None  # a package's


# A module's source as first sent, until it is reloaded: every stage of a job runs the same code.
_loaded: dict[str, tuple[ModuleSpec, ModuleSource | None]] = {}


class ModuleFinder:
    """Reads each module once."""

    def __init__(self) -> None:
        self._found: dict[str, ModuleSource | None] = {}

    def reached_from(self, modules: Iterable[str]) -> dict[str, ModuleSource]:
        """The user's among these, their packages, and all that they import, even in a function."""
        reached: dict[str, ModuleSource] = {}
        waiting = list(modules)
        while waiting:
            name = waiting.pop()
            if name not in reached and (source := self._source(name)) is not None:
                reached[name] = source
                parent = name.rpartition(".")[0]
                package = parent if source.folders is None else name
                waiting += (parent, *_imports_of_text(source.text, package))
        return reached

    def _source(self, name: str) -> ModuleSource | None:
        if name not in self._found:
            self._found[name] = None if name in _NEVER_SENT else self._find(name)
        return self._found[name]

    def _find(self, name: str) -> ModuleSource | None:
        parent, _, own = name.rpartition(".")
        package = self._source(parent)
        if parent and (package is None or package.folders is None):
            return None
        if name not in sys.modules:
            return _read(PathFinder.find_spec(own, package.folders) if package else find_spec(name))
        if (spec := getattr(sys.modules[name], "__spec__", None)) is None:
            return None
        if name not in _loaded or _loaded[name][0] is not spec:
            _loaded[name] = (spec, _read(spec))
        return _loaded[name][1]


def imports_of(code: CodeType, package: str | None) -> Iterator[str]:
    """Each name that an import statement in `code` might load as a module."""
    level: Any = 0  # the two constants that come before each import
    names: Any = None
    for step in dis.get_instructions(code):
        if step.opname == "IMPORT_NAME":
            with suppress(ImportError):  # a relative import that would fail anywhere
                module = resolve_name("." * level + step.argval, package)
                yield from (module, *(f"{module}.{name}" for name in names or ()))
        elif step.opname != "EXTENDED_ARG":
            level, names = names, step.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from imports_of(constant, package)


@lru_cache(maxsize=1024)
def _imports_of_text(text: bytes, package: str) -> frozenset[str]:
    try:
        return frozenset(imports_of(compile(text, "", "exec", dont_inherit=True), package))
    except SyntaxError:  # the host that imports it gets this error
        return frozenset()


def _read(spec: ModuleSpec | None) -> ModuleSource | None:
    if spec is None:
        return None
    locations = spec.submodule_search_locations
    folders = None if locations is None else list(locations)
    if spec.origin is None:
        is_users = folders and all(map(is_users_file, folders))
        return ModuleSource(b"", None, folders) if is_users else None
    if not (spec.has_location and os.path.isfile(spec.origin)):  # built in, or in an archive
        return None
    if not is_users_file(spec.origin) or spec.origin.endswith(_COMPILED):
        return None
    return ModuleSource(Path(spec.origin).read_bytes(), spec.origin, folders)
