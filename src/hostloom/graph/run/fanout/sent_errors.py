"""Brings a node's exception back from another process, even one that pickling would break."""

from __future__ import annotations

import pickle
import traceback
from typing import Any, NamedTuple

from hostloom.graph.notes import add_note


class WorkerTraceback(Exception):
    """The text of the traceback on the worker. It is shown as the cause of the node's error."""


class SentError(NamedTuple):
    """An exception as it travels: whole if that works, or else as its class and its parts."""

    whole: BaseException | None
    kind: type[BaseException]
    args: tuple[object, ...]
    fields: dict[str, Any]
    notes: list[str]
    text: str

    @classmethod
    def of(cls, error: BaseException) -> SentError:
        notes = list(getattr(error, "__notes__", ()))
        text = "\n" + "".join(traceback.format_exception(error)).rstrip()
        kind, copy = type(error), _copied(error)
        # Unpickling calls the class with `args`, which many constructors refuse or misread.
        if type(copy) is kind and str(copy) == str(error):
            return cls(error, kind, (), {}, notes, text)
        if "<locals>" in kind.__qualname__:
            return cls(None, RuntimeError, (f"{kind.__name__}: {error}",), {}, notes, text)
        fields = {name: _copied(part) for name, part in vars(error).items()}
        return cls(None, kind, _copied(error.args) or (str(error),), fields, notes, text)

    def rebuilt(self) -> BaseException:
        """The exception, with its notes. A part that didn't pickle, such as a socket, is None."""
        error = self.whole
        if error is None:
            error = self.kind.__new__(self.kind)
            BaseException.__init__(error, *self.args)
            vars(error).update(self.fields)
        for note in self.notes:
            add_note(error, note)
        object.__setattr__(error, "__cause__", WorkerTraceback(self.text))  # it may be frozen
        return error


def _copied(value: object) -> Any:
    try:
        return pickle.loads(pickle.dumps(value))
    except Exception:
        return None
