"""Processors: objects that are told what happens in a run."""

from collections.abc import Callable, Iterable
from typing import Any

from hostloom.fleet.functions import is_async
from hostloom.fleet.results import AggregatedResult, MultiResult, PartialResult
from hostloom.fleet.task import Task
from hostloom.inventory import Host
from hostloom.suggest import did_you_mean


class Processor:
    """The hooks. Subclass this, or define any of them on a class of your own.

    Hooks are plain functions, and on `ThreadedRunner` several hosts' hooks run at once.
    """

    def task_started(self, task: Task) -> None:
        """Before any host."""

    def task_instance_started(self, task: Task, host: Host) -> None:
        """Once for every selected host, before its other hooks."""

    def subtask_instance_started(self, task: Task, host: Host) -> None:
        """Before the subtask `task` runs."""

    def subtask_instance_completed(self, task: Task, host: Host, result: MultiResult) -> None:
        """When the subtask `task` has ended."""

    def task_instance_progress(self, task: Task, host: Host, partial: PartialResult) -> None:
        """When `task`, which may be a subtask, reports progress."""

    def task_instance_completed(self, task: Task, host: Host, result: MultiResult) -> None:
        """Once for every selected host, after its other hooks."""

    def task_completed(self, task: Task, result: AggregatedResult) -> None:
        """After every host, unless the run raises."""


_HOOKS = tuple(name for name in vars(Processor) if not name.startswith("_"))


def hooks_named(name: str, processors: Iterable[object]) -> list[Callable[..., object]]:
    """Each processor's hook of that name, where it has one that does something."""
    hooks: Iterable[Any] = (getattr(processor, name, None) for processor in processors)
    idle = vars(Processor)[name]
    return [h for h in hooks if h is not None and getattr(h, "__func__", None) is not idle]


def check_processor(processor: Any) -> None:
    """Raise TypeError for a processor that could only fail, or do nothing, on every host."""
    if isinstance(processor, type):
        raise TypeError(f"a processor is an instance: write {processor.__name__}()")
    kind = type(processor).__name__
    hooks = [name for name in _HOOKS if getattr(processor, name, None) is not None]
    if not hooks:
        hints = (did_you_mean(name, _HOOKS) for name in dir(processor))
        raise TypeError(f"{kind} has no processor hook{next(filter(None, hints), '')}")
    for name in hooks:
        if is_async(getattr(processor, name)):
            raise TypeError(f"{kind}.{name} is async, and processor hooks are plain functions")


class Processors(list[Any]):
    """A list of processors. Calling a hook on it, as a Nornir runner may, calls each one's."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name not in _HOOKS:
            raise AttributeError(name)

        def call_each(*arguments: object, **keywords: object) -> None:
            for hook in hooks_named(name, self):
                hook(*arguments, **keywords)

        return call_each
