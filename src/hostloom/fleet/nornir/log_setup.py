"""Applying the `logging` section of a configuration."""

from __future__ import annotations

import logging
import sys
import warnings
from logging.handlers import RotatingFileHandler
from typing import TYPE_CHECKING

from hostloom.fleet.errors import ConflictingConfigurationWarning

if TYPE_CHECKING:
    from hostloom.fleet.nornir.config import LoggingConfig


def set_up_logging(config: LoggingConfig) -> None:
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
