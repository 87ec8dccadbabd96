"""Logic written once for sync and async nodes.

A script is a generator that yields what it needs done, a commit to wait for or a function to
call, and is sent the answer or thrown the error.
"""

import inspect
from collections.abc import Callable, Generator
from typing import Any

from hostloom.job.journal.commit import Commit
from hostloom.job.running.host_run import current_host_run

Script = Generator[Commit | Callable[[], object], Any, object]


def play(script: Script) -> object:
    resume: Callable[[Any], Any] = script.send
    answer: object = None
    while True:
        try:
            need = resume(answer)
        except StopIteration as end:
            return end.value
        try:
            resume, answer = script.send, (need.wait if isinstance(need, Commit) else need)()
        except BaseException as error:
            resume, answer = script.throw, error


async def aplay(script: Script) -> object:
    resume: Callable[[Any], Any] = script.send
    answer: object = None
    while True:
        try:
            need = resume(answer)
        except StopIteration as end:
            return end.value
        try:
            resume, answer = script.send, await _awaitable(need)
        except BaseException as error:
            resume, answer = script.throw, error


def _awaitable(need: Any) -> Any:
    if isinstance(need, Commit):
        return need.await_end()
    threads = current_host_run().threads
    return need() if inspect.iscoroutinefunction(need) or threads is None else threads.run(need)
