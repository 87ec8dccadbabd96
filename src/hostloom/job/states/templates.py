"""`render`: a Jinja2 template that lies beside the job."""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hostloom.secrets import secrets_in

if TYPE_CHECKING:
    from jinja2 import Environment


def render(path: str | os.PathLike[str], /, **values: object) -> str:
    """Fill in a Jinja2 template. A relative path starts at the folder of the calling file.

    An undefined name is an error. A line that holds only a `{% tag %}` leaves nothing behind, the
    last newline is kept, and a `SecretStr` gives its text. Templates include others from their
    own folder.
    """
    from jinja2 import TemplateError, TemplateNotFound, TemplateSyntaxError

    file = Path(sys._getframe(1).f_globals.get("__file__", ".")).parent.joinpath(path).absolute()
    try:
        return _environment(file.parent).get_template(file.name).render(_revealed(values))
    except TemplateSyntaxError as error:
        raise ValueError(f"{error.filename}, line {error.lineno}: {error.message}") from None
    except TemplateNotFound as error:
        raise ValueError(f"{_place(error, file)}: no such template: {error.name}") from None
    except TemplateError as error:
        is_unknown = str(error.message).endswith("' is undefined")
        hint = "; a template has only the values that render() is given" * is_unknown
        raise ValueError(f"{_place(error, file)}: {error.message}{hint}") from None


@lru_cache(maxsize=64)
def _environment(folder: Path) -> Environment:
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    class Revealing(Environment):
        def getattr(self, obj: Any, attribute: str) -> Any:
            return _as_text(super().getattr(obj, attribute))

        def getitem(self, obj: Any, argument: Any) -> Any:
            return _as_text(super().getitem(obj, argument))

    def load(name: str) -> tuple[str, str, Callable[[], bool]] | None:
        # Read at every use, so that an edit shows at once and a journal learns of the file.
        file = folder / name
        if not file.is_file():
            return None
        content = file.read_bytes()
        if content.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in content:
            raise ValueError(f"{file} is not UTF-8 text; if it is UTF-16, save it as UTF-8")
        try:
            return content.decode("utf-8-sig"), str(file), lambda: file.read_bytes() == content
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise ValueError(f"{file}, line {line}: this is not UTF-8; save it as UTF-8") from None

    return Revealing(
        loader=FunctionLoader(load),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )


def _as_text(value: Any) -> Any:
    return value.get_secret_value() if hasattr(type(value), "get_secret_value") else value


def _revealed(value: Any) -> Any:
    """A copy with each secret as its text, which would otherwise print as asterisks."""
    if (text := _as_text(value)) is not value or next(secrets_in(value), None) is None:
        return text
    if isinstance(value, Mapping):
        return {key: _revealed(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return getattr(value, "_make", type(value))(map(_revealed, value))
    record, kind = copy.copy(value), type(value)
    for name in [f.name for f in fields(value)] if is_dataclass(value) else kind.model_fields:
        object.__setattr__(record, name, _revealed(getattr(value, name, None)))
    return record


def _printable(value: Any) -> Any:
    """Jinja2 would print an undefined name inside a list or a dict as the word Undefined."""
    from jinja2 import Undefined

    if isinstance(value, Undefined):
        str(value)  # raises, naming it
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _printable(item)
    return _revealed(value)


def _place(error: Exception, file: Path) -> str:
    from traceback import walk_tb

    for frame, line in reversed(list(walk_tb(error.__traceback__))):
        if "__jinja_exception__" in frame.f_globals:
            return f"{frame.f_code.co_filename}, line {line}"
    return str(file)
