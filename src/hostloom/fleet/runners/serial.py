"""One host at a time, on the caller's thread."""

from collections.abc import Iterator, Sequence

from hostloom.fleet.options import RunOptions
from hostloom.fleet.results import AggregatedResult
from hostloom.fleet.run.context import RunContext
from hostloom.fleet.run.driving import context_for
from hostloom.fleet.task import Task
from hostloom.inventory import Host


class SerialRunner:
    """Runs plain tasks where a debugger can stop in them. A deadline can't cut a call short."""

    num_workers = 1

    def __init__(self, per_host_timeout: float | None = None, timeout: float | None = None) -> None:
        self.run_options = RunOptions(per_host_timeout, timeout)

    def run(self, task: Task, hosts: list[Host]) -> AggregatedResult:
        with context_for(self, task, hosts) as run:
            self.execute(run.task, hosts, run)
        return run.result()

    def execute(self, task: Task, hosts: Sequence[Host], run: RunContext) -> None:
        for host in hosts:
            if not run.accepting:
                return
            run.start_host(task.copy(), host)

    def execute_in_steps(
        self, task: Task, hosts: Sequence[Host], run: RunContext
    ) -> Iterator[None]:
        """`execute`, advancing only as the stream's reader asks for the next event."""
        for host in hosts:
            if not run.accepting:
                return
            yield from run.step_host(task.copy(), host)
            yield
