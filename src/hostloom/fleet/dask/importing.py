"""Making the modules that came with a shard importable on its worker, and never an older copy."""

import linecache
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from types import ModuleType
from typing import Any

from hostloom.fleet.dask.sources import ModuleSource
from hostloom.inventory import (
    CapabilityConnectionPluginRegister,
    ConnectionPluginRegister,
    PluginRegister,
)

CONNECTION_REGISTERS: tuple[PluginRegister[Any], ...] = (
    ConnectionPluginRegister,
    CapabilityConnectionPluginRegister,
)
_RECHECK_SECONDS = 0.05


class SentModules:
    """A finder and loader that comes before the worker's disk.

    A module is loaded once for each client process and text. A process has one module of a name, so
    a shard that brings another waits for the shards that use the present one.
    """

    def __init__(self) -> None:
        self._held: dict[str, tuple[str, ModuleSource]] = {}
        self._users: Counter[str] = Counter()
        self._changed = threading.Condition()

    @contextmanager
    def using(
        self, sources: Mapping[str, ModuleSource], origin: str, check: Callable[[], None]
    ) -> Iterator[None]:
        """`check` is called while waiting, and raises to give up."""
        wanted = {name: (origin, source) for name, source in sources.items()}
        with self._changed:
            self._forget({name for name in self._idle() if self._held[name][0] != origin})
            while clashing := [name for name in wanted if self._clashes(name, wanted[name])]:
                if any(self._users[name] for name in clashing):
                    check()
                    self._changed.wait(_RECHECK_SECONDS)
                else:  # any idle module may have imported one of these
                    self._forget({*clashing, *self._idle()})
            self._held.update(wanted)
            self._users.update(wanted.keys())
            if self not in sys.meta_path:
                sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            with self._changed:
                self._users.subtract(wanted.keys())
                self._changed.notify_all()

    def _idle(self) -> list[str]:
        return [name for name in self._held if not self._users[name]]

    def _clashes(self, name: str, wanted: tuple[str, ModuleSource]) -> bool:
        return self._held[name] != wanted if name in self._held else name in sys.modules

    def _forget(self, names: set[str]) -> None:
        for name in names:
            self._held.pop(name, None)
            sys.modules.pop(name, None)
            parent, _, own = name.rpartition(".")
            if parent in sys.modules:  # or `from parent import own` would still find it
                vars(sys.modules[parent]).pop(own, None)
        for register in CONNECTION_REGISTERS:  # so that a module can register its plugin again
            for name, plugin in list(register.available.items()):
                if plugin.__module__ in names:
                    register.deregister(name)

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in self._held:
            return None
        _, source = self._held[name]
        spec = ModuleSpec(name, self, origin=source.file, loader_state=source)  # type: ignore[arg-type]
        spec.has_location = source.file is not None
        spec.submodule_search_locations = source.folders and list(source.folders)
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        text, file, _ = module.__spec__.loader_state
        if file is not None:
            code = compile(text, file, "exec", dont_inherit=True)
            # With no time of its own, the entry is never replaced by a file on this machine.
            linecache.cache[file] = (len(text), None, decode_source(text).splitlines(True), file)
            exec(code, vars(module))


SENT = SentModules()
