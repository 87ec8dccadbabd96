"""A fleet's settings: from arguments, else `config.yaml`, else `NORNIR_*` variables."""

from __future__ import annotations

import ast
import builtins
import copy
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from hostloom.fleet.functions import keywords_of
from hostloom.suggest import did_you_mean

_TRUTHS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)
_KINDS = {bool: "true or false", str: "text", dict: "a mapping", list: "a list"}


class _Section:
    """Its settings are its subclass's annotations, and their defaults the class's values."""

    title: ClassVar[str]

    def __init__(self, *values: Any, **settings: Any) -> None:
        names = list(type(self).__annotations__)
        settings.update(zip(names, values, strict=False))
        _refuse_unknown(settings, names, f"{self.title} setting")
        self.configured: set[str] = set()  # the settings that are not at their default by omission
        for name in names:
            default = getattr(type(self), name)
            variable = f"NORNIR_{self.title}_{name}".upper()
            if (value := settings.get(name)) is not None:
                value = _checked(value, type(default), f"{self.title}.{name}")
            elif text := os.environ.get(variable):
                value = _checked(_parsed(text, type(default)), type(default), variable)
            else:
                setattr(self, name, copy.copy(default))
                continue
            self.configured.add(name)
            setattr(self, name, value)

    def dict(self) -> builtins.dict[str, Any]:
        return {name: getattr(self, name) for name in type(self).__annotations__}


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
        raise ValueError(f"{name} must be {_KINDS[kind]}")
    return value


def _refuse_unknown(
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
        _refuse_unknown(options, known, f"{setting} key", f"the plugin {name!r} takes")


# Each section copies its defaults, so the mutable ones below are never shared.
# ruff: noqa: RUF012


class CoreConfig(_Section):
    title = "core"
    raise_on_error: bool = False


class RunnerConfig(_Section):
    title = "runner"
    plugin: str = "threaded"
    options: builtins.dict[str, Any] = {}


class InventoryConfig(_Section):
    title = "inventory"
    plugin: str = "SimpleInventory"
    options: builtins.dict[str, Any] = {}
    transform_function: str = ""
    transform_function_options: builtins.dict[str, Any] = {}


class SSHConfig(_Section):
    title = "ssh"
    config_file: str = "~/.ssh/config"

    def __init__(self, *values: Any, **settings: Any) -> None:
        super().__init__(*values, **settings)
        self.config_file = os.path.expanduser(self.config_file)


class LoggingConfig(_Section):
    """Off until one of these is set. With `to_console` there is a file only if one is named."""

    title = "logging"
    enabled: bool = False
    level: str = "INFO"
    log_file: str = "nornir.log"
    format: str = "%(asctime)s - %(name)12s - %(levelname)8s - %(funcName)10s() - %(message)s"
    to_console: bool = False
    loggers: list[str] = ["nornir"]

    def __init__(self, *values: Any, **settings: Any) -> None:
        super().__init__(*values, **settings)
        if "enabled" not in self.configured:
            self.enabled = self.to_console or bool(self.configured - {"to_console"})
        if self.to_console and "log_file" not in self.configured:
            self.log_file = ""

    def configure(self) -> None:
        """Set up Python's logging as these settings say, if they are enabled."""
        if self.enabled:
            from hostloom.fleet.nornir.log_setup import set_up_logging

            set_up_logging(self)


_SECTIONS: dict[str, type[_Section]] = {
    each.title: each
    for each in (InventoryConfig, SSHConfig, LoggingConfig, CoreConfig, RunnerConfig)
}


class Config:
    """All sections. `user_defined` is free for a task's own use, as `task.nornir.config`."""

    def __init__(
        self,
        inventory: InventoryConfig | None = None,
        ssh: SSHConfig | None = None,
        logging: LoggingConfig | None = None,
        core: CoreConfig | None = None,
        runner: RunnerConfig | None = None,
        user_defined: builtins.dict[str, Any] | None = None,
    ) -> None:
        self.inventory = inventory or InventoryConfig()
        self.ssh = ssh or SSHConfig()
        self.logging = logging or LoggingConfig()
        self.core = core or CoreConfig()
        self.runner = runner or RunnerConfig()
        self.user_defined = user_defined or {}

    @classmethod
    def from_dict(cls, **sections: Mapping[str, Any] | None) -> Config:
        """Raises ValueError for an unknown section or setting, or a value of the wrong kind."""
        return cls._from_layers(sections)

    @classmethod
    def from_file(
        cls, config_file: str | os.PathLike[str], **sections: Mapping[str, Any] | None
    ) -> Config:
        """The file's settings, each replaced by the same one in `sections`."""
        from hostloom.inventory.sources.yaml_values import read_yaml

        written = read_yaml(Path(config_file))
        try:
            if not isinstance(written, Mapping | None):
                raise ValueError(f"it must be a mapping of sections: {', '.join(_SECTIONS)}")
            return cls._from_layers(written or {}, sections)
        except ValueError as error:
            raise ValueError(f"configuration {config_file}: {error}") from None

    @classmethod
    def _from_layers(cls, *layers: Mapping[str, Any]) -> Config:
        merged: builtins.dict[str, Any] = {title: {} for title in (*_SECTIONS, "user_defined")}
        for layer in layers:
            _refuse_unknown(layer, list(merged), "section")
            for title, settings in layer.items():
                if not isinstance(settings, Mapping | None):
                    raise ValueError(f"section {title!r} must be a mapping")
                merged[title].update(settings or {})
        for title, section in _SECTIONS.items():
            merged[title] = section(**{str(name): v for name, v in merged[title].items()})
        return cls(**merged)

    def dict(self) -> builtins.dict[str, Any]:
        sections = {title: getattr(self, title).dict() for title in _SECTIONS}
        return {**sections, "user_defined": self.user_defined}
