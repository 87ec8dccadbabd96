"""Hosts on a pool of threads, coordinated by the thread that called."""

import threading
from collections import deque
from collections.abc import Sequence
from contextvars import copy_context
from time import monotonic

from hostloom.fleet.results import AggregatedResult
from hostloom.fleet.run.context import RunContext
from hostloom.fleet.run.driving import context_for
from hostloom.fleet.run.failures import logger
from hostloom.fleet.run.wakeup import Wakeup
from hostloom.fleet.runners.pooled import PooledRunner
from hostloom.fleet.task import Task
from hostloom.inventory import Host

# Python handles Ctrl-C between waits, and not on every platform during one.
_LONGEST_WAIT = 0.25
# For all workers together, where one may be stuck in the call of a host that timed out.
_JOIN_SECONDS = 0.1


class ThreadedRunner(PooledRunner):
    """Runs plain tasks on up to `num_workers` threads. Hosts stop at their checkpoints."""

    def run(self, task: Task, hosts: list[Host]) -> AggregatedResult:
        with context_for(self, task, hosts) as run:
            self.execute(run.task, hosts, run)
        return run.result()

    def execute(self, task: Task, hosts: Sequence[Host], run: RunContext) -> None:
        wakeup = Wakeup()
        run.add_wake_callback(wakeup.set)
        workers: list[threading.Thread] = []
        try:
            self._start_workers(task, deque(hosts), run, workers)
            _coordinate(run, wakeup)
        except KeyboardInterrupt as interrupt:
            run.escape(interrupt)
            logger.warning("Waiting for the running hosts. Press Ctrl-C again to leave them.")
            _coordinate(run, wakeup)
        until = monotonic() + _JOIN_SECONDS
        for worker in workers:
            worker.join(max(0, until - monotonic()))

    def _start_workers(
        self, task: Task, queue: deque[Host], run: RunContext, workers: list[threading.Thread]
    ) -> None:
        while queue and run.accepting and len(workers) < self.num_workers:
            # A daemon, so that one stuck in a call doesn't keep the interpreter from exiting.
            worker = threading.Thread(
                target=copy_context().run,
                args=(_work, task, queue, run),
                name=f"hostloom-worker-{len(workers)}",
                daemon=True,
            )
            try:
                worker.start()
            except RuntimeError:
                if not workers:
                    raise
                logger.warning("The system allows only %d worker threads", len(workers))
                return
            workers.append(worker)


def _work(task: Task, queue: deque[Host], run: RunContext) -> None:
    try:
        while run.accepting:
            try:
                host = queue.popleft()
            except IndexError:
                return
            run.start_host(task.copy(), host)
    except BaseException as error:  # the run's own fault: without this it would never finish
        run.escape(error)
        run.give_up()


def _coordinate(run: RunContext, wakeup: Wakeup) -> None:
    while True:
        run.expire()
        if run.finished:
            return
        seconds = run.seconds_to_next_deadline()
        wakeup.wait(_LONGEST_WAIT if seconds is None else min(seconds, _LONGEST_WAIT))
