"""Runners such as a third party would write, from the public protocols alone."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from hostloom.fleet import RunOptions


class PoolRunner:
    def __init__(self, num_workers, **deadlines):
        self.num_workers = num_workers
        self.run_options = RunOptions(**deadlines)

    def execute(self, task, hosts, run):
        changed = threading.Event()
        run.add_change_callback(changed.set)
        pool = ThreadPoolExecutor(self.num_workers, "hostloom-pool")
        for host in hosts:
            pool.submit(run.start_host, task.copy(), host)
        run.add_cancel_callback(partial(pool.shutdown, wait=False, cancel_futures=True))
        while not run.finished:
            changed.wait(run.seconds_to_next_deadline() if run.options.has_deadlines else None)
            changed.clear()
            run.expire()
        pool.shutdown(wait=False)


class WorkerLoopRunner:
    """Uses each asyncio task for host after host, and cancels it itself."""

    def __init__(self, num_workers, **deadlines):
        self.num_workers = num_workers
        self.run_options = RunOptions(**deadlines)

    async def aexecute(self, task, hosts, run):
        loop, changed, queue, serving = asyncio.get_running_loop(), asyncio.Event(), iter(hosts), {}

        async def work():
            for host in queue:
                serving[host.name] = asyncio.current_task()
                await run.astart_host(task.copy(), host)

        def interrupt():
            for host in run.running_hosts():
                serving[host.name].cancel()

        run.add_change_callback(partial(loop.call_soon_threadsafe, changed.set))
        run.add_cancel_callback(partial(loop.call_soon_threadsafe, interrupt))
        async with asyncio.TaskGroup() as group:
            for _ in range(self.num_workers):
                group.create_task(work())
            while not run.finished:
                waiting = asyncio.ensure_future(changed.wait())
                try:
                    await asyncio.wait([waiting], timeout=run.seconds_to_next_deadline())
                finally:
                    waiting.cancel()
                changed.clear()
                run.expire()
