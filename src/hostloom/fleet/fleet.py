"""A fleet: an inventory, a runner, and the entry points that run a task on every host."""

from __future__ import annotations

import builtins
import copy
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from hostloom.fleet import closing
from hostloom.fleet.functions import TaskFunction
from hostloom.fleet.nornir.config import Config
from hostloom.fleet.options import RunOptions
from hostloom.fleet.processors import Processors
from hostloom.fleet.results import AggregatedResult
from hostloom.fleet.run.driving import runs_on_caller
from hostloom.fleet.run.fleet_run import FleetRun
from hostloom.fleet.runners.protocols import Runner
from hostloom.fleet.runners.register import make_runner
from hostloom.fleet.runners.threaded import ThreadedRunner
from hostloom.fleet.state import GlobalState
from hostloom.fleet.streaming.handles import AsyncRunHandle, AsyncRunStream, RunHandle, RunStream
from hostloom.fleet.task import Task
from hostloom.inventory import Host, Inventory, adopt
from hostloom.nornir_bases import nornir_base

if TYPE_CHECKING:
    _Nornir = object
else:
    _Nornir = nornir_base("nornir.core", "Nornir", object)

_RUN_KEYWORDS = ("raise_on_error", "on_good", "on_failed", "name", "run_options")


class Fleet(_Nornir):
    """Runs tasks on the hosts of `inventory`. Leaving its `with` block closes their connections.

    Without a `runner` it has the one that `config` names, or else a `ThreadedRunner`.
    """

    def __init__(
        self,
        inventory: Inventory,
        runner: Runner | None = None,
        processors: Iterable[object] | None = None,
        config: Config | None = None,
        data: GlobalState | None = None,
    ) -> None:
        if not hasattr(inventory, "hosts"):
            raise TypeError(
                f"a Fleet takes an Inventory, not a {type(inventory).__name__}: "
                "read files with load_inventory(path)"
            )
        self.inventory = adopt(inventory)
        self.config = config or Config()
        self.data = data or GlobalState()
        self.processors = Processors(processors or ())
        self.runner = runner or (make_runner(config.runner) if config else ThreadedRunner())

    def __repr__(self) -> str:
        return f"<Fleet of {len(self.inventory.hosts)} hosts on {type(self.runner).__name__}>"

    @property
    def runner(self) -> Any:
        return self._runner

    @runner.setter
    def runner(self, runner: Runner) -> None:
        if isinstance(runner, type):
            raise TypeError(f"a runner is an instance: write {runner.__name__}()")
        if not isinstance(runner, Runner) and not hasattr(runner, "execute"):
            raise TypeError(
                f"a {type(runner).__name__} is no runner: pass one like ThreadedRunner()"
            )
        self._runner = runner

    def filter(self, *args: Any, **kwargs: Any) -> Self:
        """A fleet of the hosts that match, as for `Inventory.filter`. It shares `data`."""
        other = copy.copy(self)
        other.inventory = self.inventory.filter(*args, **kwargs)
        return other

    def with_processors(self, processors: Iterable[object]) -> Self:
        """A fleet with these processors in place of this one's. It shares `data`."""
        other = copy.copy(self)
        other.processors = Processors(processors)
        return other

    def with_runner(self, runner: Runner) -> Self:
        """A fleet with this runner. It shares `data`."""
        other = copy.copy(self)
        other.runner = runner
        return other

    def run(
        self,
        task: TaskFunction,
        raise_on_error: bool | None = None,
        on_good: bool = True,
        on_failed: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> AggregatedResult:
        """Call `task(task, **kwargs)` for each host, and return when all have a result.

        `on_good` and `on_failed` select hosts by whether they have failed before. With
        `raise_on_error`, any failure raises `NornirExecutionError` once all hosts have finished.
        """
        work = self._new_run("run", task, kwargs, raise_on_error, on_good, on_failed, name)
        return work.perform(None)

    async def arun(
        self,
        task: TaskFunction,
        raise_on_error: bool | None = None,
        on_good: bool = True,
        on_failed: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> AggregatedResult:
        """`run`, for an `async def` task, on the caller's event loop."""
        work = self._new_run("arun", task, kwargs, raise_on_error, on_good, on_failed, name)
        return await work.aperform(None)

    def submit(self, task: TaskFunction, **kwargs: Any) -> RunHandle[AggregatedResult]:
        """Start `run` in the background. Takes its keywords, and `run_options`."""
        return RunHandle(self._work("submit", task, kwargs).begin())

    async def asubmit(self, task: TaskFunction, **kwargs: Any) -> AsyncRunHandle[AggregatedResult]:
        """Start `arun` in the background. Takes its keywords, and `run_options`."""
        return AsyncRunHandle(self._work("asubmit", task, kwargs).begin())

    def stream(self, task: TaskFunction, **kwargs: Any) -> RunStream[AggregatedResult]:
        """The events of a `run`, as they happen. Takes its keywords, and `run_options`."""
        work = self._work("stream", task, kwargs).begin()
        return RunStream(work, on_caller=runs_on_caller(self.runner))

    def astream(self, task: TaskFunction, **kwargs: Any) -> AsyncRunStream[AggregatedResult]:
        """The events of an `arun`, as they happen. Takes its keywords, and `run_options`."""
        return AsyncRunStream(self._work("astream", task, kwargs))

    def _work(
        self, entry_point: str, task: TaskFunction, kwargs: builtins.dict[str, Any]
    ) -> FleetRun:
        own = {keyword: kwargs.pop(keyword) for keyword in _RUN_KEYWORDS if keyword in kwargs}
        return self._new_run(entry_point, task, kwargs, **own)

    def _new_run(
        self,
        entry_point: str,
        function: TaskFunction,
        kwargs: builtins.dict[str, Any],
        raise_on_error: bool | None = None,
        on_good: bool = True,
        on_failed: bool = False,
        name: str | None = None,
        run_options: RunOptions | None = None,
    ) -> FleetRun:
        task = Task(function, self, self.data.dry_run, Processors(self.processors), name, **kwargs)
        hosts, skipped = self._selected(on_good, on_failed), self._selected(False, not on_failed)
        raises = self.config.core.raise_on_error if raise_on_error is None else raise_on_error
        return FleetRun(
            entry_point, task, self.runner, hosts, skipped, run_options, self.data, raises
        )

    def _selected(self, on_good: bool, on_failed: bool) -> list[Host]:
        hosts, failed = self.inventory.hosts.values(), self.data.failed_hosts
        if not failed:
            return list(hosts) if on_good else []
        return [host for host in hosts if (on_failed if host.name in failed else on_good)]

    def close_connections(self, on_good: bool = True, on_failed: bool = True) -> None:
        """Close the hosts' connections. One that won't close doesn't keep the others open."""
        closing.close(self._selected(on_good, on_failed), self.runner, self.config)

    async def aclose_connections(self, on_good: bool = True, on_failed: bool = True) -> None:
        """`close_connections`, also for connections opened on the event loop."""
        await closing.aclose(self._selected(on_good, on_failed), self.runner, self.config)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close_connections()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose_connections()

    def dict(self) -> builtins.dict[str, Any]:
        return {"data": self.data.dict(), "inventory": self.inventory.dict()}
