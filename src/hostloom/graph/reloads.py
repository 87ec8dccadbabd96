"""Notices code that was loaded again here, which an executor's workers still have as it was."""

from __future__ import annotations

import sys
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from types import FunctionType, ModuleType
from weakref import WeakKeyDictionary

from hostloom.usercode import is_users_module

# By executor: each module's spec and each definition in `__main__`, when it was first given work.
_FIRST_SEEN: WeakKeyDictionary[Executor, dict[str, object]] = WeakKeyDictionary()


def refuse_stale_workers(executor: Executor) -> None:
    """Raise RuntimeError if the user's code was reloaded since `executor` first ran a block."""
    if isinstance(executor, ThreadPoolExecutor):
        return
    modules = {n: one for n, one in sys.modules.copy().items() if type(one) is ModuleType}
    loaded: dict[str, object] = {name: vars(one).get("__spec__") for name, one in modules.items()}
    if isinstance(executor, ProcessPoolExecutor):  # it sends even a notebook's functions by name
        for name, one in vars(sys.modules["__main__"]).copy().items():
            if isinstance(one, FunctionType | type) and name == one.__name__:
                loaded[f"__main__.{name}"] = one
    first = _FIRST_SEEN.setdefault(executor, {})
    for name, now in loaded.items():
        if first.setdefault(name, now) is not now and (
            name not in modules or is_users_module(modules[name])
        ):
            raise RuntimeError(
                f"{name} was loaded again since the executor first ran a block, and its workers "
                "would run the old code: use a new executor, with new workers"
            )
