"""A section of the configuration: its settings, their variables and their checks."""

import ast
import builtins
import copy
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, ClassVar

from hostloom.fleet.functions import keywords_of
from hostloom.suggest import did_you_mean

_TRUTHS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)
_KINDS = {bool: "true or false", str: "text", dict: "a mapping", list: "a list"}


class ConfigSection:
    """Its settings are its subclass's annotations, and their defaults the class's values."""

    title: ClassVar[str]

    def __init__(self, *values: Any, **settings: Any) -> None:
        names = list(type(self).__annotations__)
        settings.update(zip(names, values, strict=False))
        refuse_unknown(settings, names, f"{self.title} setting")
        self.configured: set[str] = set()  # the settings that are not at their default by omission
        for name in names:
            default = getattr(type(self), name)
            variable = f"NORNIR_{self.title}_{name}".upper()
            if (value := settings.get(name)) is not None:
                value = _checked(value, type(default), f"{self.title}.{name}")
            elif text := os.environ.get(variable):
                value = from_variable(variable, text, type(default))
            else:
                setattr(self, name, copy.copy(default))
                continue
            self.configured.add(name)
            setattr(self, name, value)

    def dict(self) -> builtins.dict[str, Any]:
        return {name: getattr(self, name) for name in type(self).__annotations__}


def from_variable(variable: str, text: str, kind: type) -> object:
    """An environment variable's text as a value of `kind`. Raises ValueError if it is none."""
    return _checked(_parsed(text, kind), kind, variable)


def _parsed(text: str, kind: type) -> object:
    if kind in (bool, str):
        return text
    import json

    for parse in (ast.literal_eval, json.loads):
        with suppress(ValueError, SyntaxError):
            return parse(text)
    return text


def _checked(value: object, kind: type, name: str) -> object:
    if kind is bool and isinstance(value, str):
        value = _TRUTHS.get(value.strip().lower(), value)
    elif kind is str and isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, kind):
        raise ValueError(f"{name} must be {_KINDS.get(kind, kind.__name__)}")
    return value


def refuse_unknown(
    given: Iterable[object], known: list[str], what: str, listing: str = "there are"
) -> None:
    for name in given:
        if name not in known:
            hint = did_you_mean(str(name), known) or f"; {listing} {', '.join(known) or 'none'}"
            raise ValueError(f"unknown {what} {name!r}{hint}")


def check_options(
    plugin: Callable[..., object], options: Iterable[str], setting: str, name: str
) -> None:
    """Raise ValueError for an option that the plugin called `name` doesn't take."""
    if (known := keywords_of(plugin)) is not None:
        refuse_unknown(options, known, f"{setting} key", f"the plugin {name!r} takes")
