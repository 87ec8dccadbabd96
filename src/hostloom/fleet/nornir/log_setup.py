"""The `logging` section of a configuration, and applying it."""

import logging
import sys
import warnings
from typing import Any

from hostloom.fleet.errors import ConflictingConfigurationWarning
from hostloom.fleet.nornir.section import ConfigSection


class LoggingConfig(ConfigSection):
    """Off until one of these is set. With `to_console` there is a file only if one is named."""

    title = "logging"
    enabled: bool = False
    level: str = "INFO"
    log_file: str = "nornir.log"
    format: str = "%(asctime)s - %(name)12s - %(levelname)8s - %(funcName)10s() - %(message)s"
    to_console: bool = False
    loggers: list[str] = ["nornir"]  # noqa: RUF012  # each section copies it

    def __init__(self, *values: Any, **settings: Any) -> None:
        super().__init__(*values, **settings)
        if "enabled" not in self.configured:
            self.enabled = self.to_console or bool(self.configured - {"to_console"})
        if self.to_console and "log_file" not in self.configured:
            self.log_file = ""

    def configure(self) -> None:
        """Set up Python's logging as these settings say, if they are enabled."""
        if self.enabled:
            _set_up(self)


def _set_up(config: LoggingConfig) -> None:
    level = logging.getLevelNamesMapping().get(config.level.upper())
    if level is None:
        raise ValueError(f"logging.level is DEBUG, INFO, WARNING or ERROR, not {config.level!r}")
    if logging.getLogger().handlers:
        warnings.warn(
            "logging is set up by this program and also in the fleet's configuration, whose "
            "loggers now bypass the program's handlers; set logging.enabled to false to keep them",
            ConflictingConfigurationWarning,
            stacklevel=4,
        )
    # Nornir's plugins log under "nornir", so a configuration written for it means both.
    names = {*config.loggers, "hostloom"} if "nornir" in config.loggers else config.loggers
    loggers = [logging.getLogger(name) for name in names]
    bare = [logger for logger in loggers if not logger.handlers]
    handlers = _handlers(config) if bare else []
    for logger in loggers:
        logger.propagate = False
        logger.setLevel(level)
    for logger in bare:
        for handler in handlers:
            logger.addHandler(handler)


def _handlers(config: LoggingConfig) -> list[logging.Handler]:
    handlers: list[logging.Handler] = []
    if config.log_file:
        from logging.handlers import RotatingFileHandler

        handlers.append(
            RotatingFileHandler(
                config.log_file, maxBytes=10 << 20, backupCount=20, encoding="utf-8"
            )
        )
    if config.to_console:
        ordinary, urgent = logging.StreamHandler(sys.stdout), logging.StreamHandler(sys.stderr)
        ordinary.addFilter(lambda record: record.levelno < logging.WARNING)
        urgent.setLevel(logging.WARNING)
        handlers += (ordinary, urgent)
    for handler in handlers:
        handler.setFormatter(logging.Formatter(config.format))
    return handlers
