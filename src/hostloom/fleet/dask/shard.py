"""The Dask task: ask for hosts, run them with the user's runner, and report."""

import asyncio
import pickle
from contextlib import ExitStack, suppress
from math import inf
from time import monotonic

from hostloom.capture import captured
from hostloom.fleet.dask import internals
from hostloom.fleet.dask.client_connection import ClientConnection
from hostloom.fleet.dask.importing import CONNECTION_REGISTERS, SENT
from hostloom.fleet.dask.messages import PROCESS, ShardTicket
from hostloom.fleet.dask.outbound import ShardWork
from hostloom.fleet.dask.pickling import SharedObjects
from hostloom.fleet.dask.reporter import ShardReporter
from hostloom.fleet.fleet import Fleet
from hostloom.fleet.options import RunOptions
from hostloom.fleet.run import driving
from hostloom.fleet.run.context import RunContext
from hostloom.fleet.state import GlobalState
from hostloom.inventory import Groups, Hosts, Inventory
from hostloom.secrets import Masker


def run_shard(ticket: ShardTicket) -> None:
    """Raises no error of the user's: Dask would log it, with whatever is in its text."""
    client = ClientConnection(ticket)
    try:
        _serve(client)
    except BaseException as error:
        client.end(error)
    else:
        client.end(None)


def _serve(client: ClientConnection) -> None:
    assignment = client.ask_for_work()
    left = assignment.seconds_left
    ends_at = inf if left is None else monotonic() + left
    modules = SENT.using(assignment.sources, assignment.origin, client.check)
    with ExitStack() as stack:
        if is_remote := assignment.origin != PROCESS:  # else it is a cluster of threads
            stack.enter_context(modules)
        work, classes = pickle.loads(assignment.work)
        if is_remote and (mask := work.output_mask):
            of_hosts = Masker(text for host in work.hosts for text in host.secret_values())
            stack.enter_context(captured(client.post_printed, lambda text: of_hosts(mask(text))))
        for register, plugins in zip(CONNECTION_REGISTERS, work.plugins, strict=True):
            register.available.update(plugins)
        fleet = _fleet_of(
            work, ShardReporter(work, SharedObjects(work.hosts, classes), client.post)
        )
        task = work.task
        task.task, task.params = work.function, work.params
        task.nornir, task.processors = fleet, fleet.processors
        left = None if left is None else max(0.0, ends_at - monotonic())
        run = RunContext(
            task,
            work.hosts,
            RunOptions(work.per_host_timeout, left),
            allowance=(lambda host: work.allowances[host.name]) if work.allowances else None,
        )
        client.control(run)
        try:
            _drive(work, fleet, run)
        finally:
            if hasattr(work.function, "for_hosts"):
                work.function.close()


def _fleet_of(work: ShardWork, reporter: ShardReporter) -> Fleet:
    hosts = work.hosts
    inventory = Inventory(
        Hosts({host.name: host for host in hosts}),
        Groups({group.name: group for host in hosts for group in host.extended_groups()}),
        hosts[0].defaults if hosts else None,
    )
    state = GlobalState(work.task.global_dry_run)
    return Fleet(inventory, work.runner, [reporter], work.config, state)


def _drive(work: ShardWork, fleet: Fleet, run: RunContext) -> None:
    """These hosts are copies that no later run will see, so their connections end here."""

    async def on_a_loop() -> None:
        try:
            await driving.adrive(work.runner, run.task, work.hosts, run)
        finally:
            with suppress(Exception):
                await fleet.aclose_connections()

    if not driving.supports(work.runner, "stream"):
        with asyncio.Runner(loop_factory=internals.loop_factory()) as runner:
            return runner.run(on_a_loop())
    try:
        driving.drive(work.runner, run.task, work.hosts, run)
    finally:
        with suppress(Exception):
            fleet.close_connections()
