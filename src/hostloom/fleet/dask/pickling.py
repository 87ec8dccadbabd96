"""Pickles what goes to a shard, and what comes back."""

import io
import pickle
import re
from collections.abc import Sequence
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from hostloom.fleet.dask.sources import imports_of
from hostloom.fleet.task import Task
from hostloom.inventory import Host


class SharedObjects:
    """What a shard and its client both have, and so goes back by number.

    These are its hosts, and the classes that came as bytecode: loading such a class again would
    give the client's own new methods, with copies of their globals.
    """

    def __init__(self, hosts: Sequence[Host] = (), classes: Sequence[type] = ()) -> None:
        self.hosts = {host.name: host for host in hosts}
        self.objects = [*hosts, *classes]
        self.numbers = {id(each): number for number, each in enumerate(self.objects)}


NOTHING = SharedObjects()


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """For one object."""

    def __init__(self, shared: SharedObjects = NOTHING) -> None:
        self._file = io.BytesIO()
        self._shared = shared
        super().__init__(self._file)

    def dumps(self, value: object) -> bytes:
        self.dump(value)
        return self._file.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._shared.numbers:
            return _shared_object, (self._shared.numbers[id(value)],)
        if isinstance(value, BaseException):
            return self._reduce_error(value)
        if isinstance(value, Task) and value.task is not None:
            return value.detached().__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return super().reducer_override(value)

    def _reduce_error(self, error: BaseException) -> Any:
        """Without calling its constructor again: few take the `args` that they pass on."""
        owner = next(base for base in type(error).__mro__ if "__reduce__" in vars(base))
        if owner.__module__ != "builtins":  # it has its own way
            return NotImplemented
        reduced: Any = error.__reduce__()
        _, args, *state = reduced
        fields = dict(*state, __cause__=error.__cause__)
        return _rebuilt_error, (type(error), args), fields, None, None, _set_fields


class OutboundPickler(Pickler):
    """Also notes the modules that loading the pickle, or calling its functions, may import."""

    def __init__(self) -> None:
        super().__init__()
        self.classes: list[type] = []  # those that go as bytecode
        self.modules: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, ModuleType):
            if value.__name__ == "__main__":
                raise TypeError(
                    "a worker can't import __main__: move the functions to a module of their own, "
                    "or give them to Builder.with_functions"
                )
            self.modules.add(value.__name__)
        elif isinstance(value, FunctionType) and reduced is not NotImplemented:  # goes as bytecode
            self.modules.update(imports_of(value.__code__, value.__globals__.get("__package__")))
            if named := _named_in_annotations(value):
                *rest, state, items, pairs, set_state = reduced
                return *rest, (set_state, state, named), items, pairs, _set_with_globals
        elif isinstance(value, type) and reduced is not NotImplemented:
            self.classes.append(value)
        elif reduced is NotImplemented and callable(value):
            self.modules.add(str(getattr(value, "__module__", "")))
        return reduced


class LenientPickler(Pickler):
    """Leaves out the parts of an error that won't pickle, such as the socket that it came from."""

    def _reduce_error(self, error: BaseException) -> Any:
        reduced = super()._reduce_error(error)
        if reduced is NotImplemented:
            return reduced
        rebuild, (kind, args), fields, *rest = reduced
        kept = {name: None if self._fails(part) else part for name, part in fields.items()}
        kept["__cause__"] = error.__cause__
        return rebuild, (kind, (str(error),) if self._fails(args) else args), kept, *rest

    def _fails(self, value: object) -> bool:
        return pickling_error(value, Pickler(self._shared)) is not None


def pickling_error(value: object, pickler: Pickler) -> str | None:
    """Why `value` won't pickle, if it won't."""
    try:
        pickler.dumps(value)
    except Exception as error:
        return str(error) or type(error).__name__
    return None


def loads(data: bytes, shared: SharedObjects = NOTHING) -> Any:
    return _Unpickler(data, shared).load()


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, shared: SharedObjects) -> None:
        super().__init__(io.BytesIO(data))
        self._shared = shared

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return partial(found, self._shared) if found is _shared_object else found


def _named_in_annotations(function: FunctionType) -> dict[str, object]:
    """The globals that its text annotations need. Bytecode brings only those that it reads."""
    texts = [written for written in function.__annotations__.values() if isinstance(written, str)]
    names = re.findall(r"(?<![\w.])\w+", " ".join(texts))
    return {name: function.__globals__[name] for name in names if name in function.__globals__}


def _set_with_globals(function: FunctionType, parts: tuple[Any, Any, dict[str, object]]) -> None:
    set_state, state, named = parts
    set_state(function, state)
    function.__globals__.update(named)


def _shared_object(shared: SharedObjects, number: int) -> object:
    return shared.objects[number]


def _rebuilt_error(kind: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    builtin: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    error: BaseException = builtin.__new__(kind, *args)
    builtin.__init__(error, *args)
    return error


def _set_fields(error: BaseException, fields: dict[str, object]) -> None:
    for name, value in fields.items():
        BaseException.__setattr__(error, name, value)  # even if it is a frozen dataclass
