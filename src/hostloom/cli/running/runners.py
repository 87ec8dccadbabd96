"""Choosing the fleet's runner from the graph and the flags."""

from contextlib import ExitStack, suppress

from hostloom.cli.hosts.flags import SOURCES
from hostloom.cli.running.flags import WORKERS, RunFlags
from hostloom.cli.standard_input import ask_password
from hostloom.cli.statuses import Refusal
from hostloom.fleet import AsyncioRunner, Fleet, RunOptions, ThreadedRunner
from hostloom.fleet.run import driving
from hostloom.job.running.host_run import mask_here


def set_runner(fleet: Fleet, is_async: bool, workers: int | None = None) -> None:
    """Pick the runner from the graph. A configured one keeps its workers and its deadlines."""
    holder = fleet.runner if getattr(fleet.runner, "remote", False) else fleet
    runner = holder.runner
    if type(runner) not in (ThreadedRunner, AsyncioRunner) and not (is_async or workers):
        return
    if workers is None:
        is_chosen = holder is not fleet or "num_workers" in fleet.config.runner.options
        is_chosen |= driving.runs_on_caller(runner)
        workers = getattr(runner, "num_workers", 1) if is_chosen else WORKERS
    deadlines = driving.options_of(runner)
    kind = AsyncioRunner if is_async else ThreadedRunner
    holder.runner = kind(workers, deadlines.per_host_timeout, deadlines.timeout)


def prepare_fleet(fleet: Fleet | None, is_async: bool, flags: RunFlags) -> RunOptions:
    """Make the fleet ready to connect, and give the run's deadlines."""
    if flags.processes and flags.dask:
        raise Refusal("give --processes or --dask, not both")
    if fleet is None and flags.host_timeout:
        raise Refusal(f"--host-timeout needs hosts: give {SOURCES}")
    if fleet is not None:
        set_runner(fleet, is_async, flags.workers)
        raise_descriptor_limit()
        if flags.ask_password:
            password = ask_password()
            for host in fleet.inventory.hosts.values():
                host.password = password
    return RunOptions(flags.host_timeout, flags.timeout)


def spread(fleet: Fleet | None, flags: RunFlags, stack: ExitStack) -> None:
    """Put the fleet on a cluster, if the flags ask for one. What its workers print comes here."""
    if fleet is not None and (flags.processes or flags.dask):
        from hostloom.cli.running.cluster import on_cluster

        fleet.runner = stack.enter_context(on_cluster(fleet.runner, flags.processes, flags.dask))
    if fleet is not None and hasattr(fleet.runner, "forward_output"):
        fleet.runner.forward_output = mask_here


def raise_descriptor_limit() -> None:
    """Each connection takes a descriptor, and the soft limit is often 1,024 or less."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        # macOS has no hard limit, yet refuses a soft one above 10,240.
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if hard > 0 else max(soft, 10_240), hard))
