"""A fleet's settings: from arguments, else `config.yaml`, else `NORNIR_*` variables."""

from __future__ import annotations

import builtins
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hostloom.fleet.nornir.log_setup import LoggingConfig
from hostloom.fleet.nornir.section import ConfigSection, refuse_unknown

# Each section copies its defaults, so the mutable ones below are never shared.
# ruff: noqa: RUF012


class CoreConfig(ConfigSection):
    title = "core"
    raise_on_error: bool = False


class RunnerConfig(ConfigSection):
    title = "runner"
    plugin: str = "threaded"
    options: builtins.dict[str, Any] = {}


class InventoryConfig(ConfigSection):
    title = "inventory"
    plugin: str = "SimpleInventory"
    options: builtins.dict[str, Any] = {}
    transform_function: str = ""
    transform_function_options: builtins.dict[str, Any] = {}


class SSHConfig(ConfigSection):
    title = "ssh"
    config_file: str = "~/.ssh/config"

    def __init__(self, *values: Any, **settings: Any) -> None:
        super().__init__(*values, **settings)
        self.config_file = os.path.expanduser(self.config_file)


_SECTIONS: dict[str, type[ConfigSection]] = {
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
        self.secrets: tuple[str, ...] = ()  # what the file's `!env` and `!file` gave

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

        secrets: set[str] = set()
        written = read_yaml(Path(config_file), secrets)
        try:
            if not isinstance(written, Mapping | None):
                raise ValueError(f"it must be a mapping of sections: {', '.join(_SECTIONS)}")
            config = cls._from_layers(written or {}, sections)
        except ValueError as error:
            raise ValueError(f"configuration {config_file}: {error}") from None
        config.secrets = tuple(secrets)
        return config

    @classmethod
    def _from_layers(cls, *layers: Mapping[str, Any]) -> Config:
        merged: builtins.dict[str, Any] = {title: {} for title in (*_SECTIONS, "user_defined")}
        for layer in layers:
            refuse_unknown(layer, list(merged), "section")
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
