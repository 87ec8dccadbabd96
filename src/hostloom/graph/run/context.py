"""What a node takes along from its caller to another thread."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")
Settings = dict[str, Any] | None


def callers_context() -> Callable[..., Any]:
    """Gives `run(call, *args)`, which has a copy of this thread's context and settings."""
    run: Callable[..., Any] = copy_context().run
    settings = thread_settings()
    return run if settings is None else partial(run, with_settings, settings)


def thread_settings() -> Settings:
    """scikit-learn's, which change its results, and which it keeps for each thread apart."""
    get_config = getattr(sys.modules.get("sklearn"), "get_config", None)
    return get_config and get_config()


def with_settings(settings: Settings, call: Callable[..., T], *args: object) -> T:
    """`call(*args)` under another thread's `thread_settings()`."""
    config_context = getattr(sys.modules.get("sklearn"), "config_context", None)
    if settings is None or config_context is None:
        return call(*args)
    with config_context(**settings):
        return call(*args)
