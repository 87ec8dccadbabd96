"""Calls states' methods on one host, each with its connection, and reads several at once."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any, get_type_hints

from hostloom.connections import Ssh
from hostloom.graph.run.procedures import Procedure

Call = Callable[[], Any]


@dataclass(frozen=True)
class StateAccess:
    """What a job lends to one `@ensure` node on one host."""

    host: object
    connect: Callable[[Any], Procedure[Any]]  # gives the connection for a parameter's annotation
    save: Callable[[str, Any], Procedure[None]]  # ends once the key's value is on disk
    mask: Callable[[str], str]
    overlap: int = 8  # the most reads at once


@dataclass(frozen=True)
class StateCaller:
    access: StateAccess
    sudo: bool | str

    def call(self, state: Any, method: str, *arguments: object) -> Procedure[None]:
        connection = yield from self._connection(state)
        yield partial(getattr(state, method), connection, *arguments)

    def read(self, states: Sequence[Any]) -> Procedure[list[Any]]:
        """Each state's reading. A class that has `read_many` is asked once for all of its own."""
        places: dict[object, list[int]] = {}
        for at, state in enumerate(states):
            places.setdefault(type(state) if defines(state, "read_many") else at, []).append(at)
        calls = []
        for key, own in places.items():
            state = states[own[0]]
            connection = yield from self._connection(state)
            if isinstance(key, type):
                calls.append(partial(state.read_many, connection, [states[at] for at in own]))
            else:
                calls.append(partial(state.read, connection))
        answers = yield from self._overlapped(calls)
        readings: dict[int, Any] = {}
        for (key, own), answer in zip(places.items(), answers, strict=True):
            readings.update(zip(own, answer if isinstance(key, type) else [answer], strict=True))
        return [readings[at] for at in range(len(states))]

    def _connection(self, state: Any) -> Procedure[Any]:
        connection = yield from self.access.connect(connection_of(state))
        if self.sudo and isinstance(connection, Ssh):
            return connection.with_sudo(self.sudo)
        return connection

    def _overlapped(self, calls: list[partial[Any]]) -> Procedure[list[Any]]:
        answers: dict[Call, Any] = {}
        on_ssh = [call for call in calls if isinstance(call.args[0], Ssh)]
        awaited = [call for call in on_ssh if inspect.iscoroutinefunction(call)]
        plain = [call for call in on_ssh if not inspect.iscoroutinefunction(call)]
        for some, together in ((awaited, _gathered), (plain, _on_threads)):
            if len(some) > 1 and self.access.overlap > 1:
                given = yield partial(together, some, self.access.overlap)
                answers.update(zip(some, given, strict=True))
        for call in calls:
            if call not in answers:
                answers[call] = yield call
        return [answers[call] for call in calls]


def defines(state: object, method: str) -> bool:
    """Not by inheritance: a subclass that overrides `apply` would have it passed over."""
    return method in vars(type(state))


def connection_of(state: object) -> object:
    """The annotation that picks a state's connection."""
    kind: type = type(state)
    return _annotation(kind)


@lru_cache(maxsize=256)
def _annotation(kind: Any) -> object:
    _, *parameters = inspect.signature(kind.read).parameters.values()
    if not parameters or parameters[0].annotation in (inspect.Parameter.empty, "Any"):
        raise TypeError(f"{kind.__name__} needs a method such as `def read(self, ssh: Ssh)`")
    only = SimpleNamespace(__annotations__={"connection": parameters[0].annotation})
    scope = inspect.unwrap(kind.read).__globals__
    return get_type_hints(only, scope, include_extras=True)["connection"]


def _on_threads(calls: Sequence[Call], limit: int) -> list[Any]:
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(limit, "hostloom-read") as pool:
        futures = [pool.submit(copy_context().run, call) for call in calls]
        try:
            return [future.result() for future in futures]
        finally:
            pool.shutdown(cancel_futures=True)


async def _gathered(calls: Sequence[Call], limit: int) -> list[Any]:
    import asyncio

    turns = asyncio.Semaphore(limit)

    async def in_turn(call: Call) -> Any:
        async with turns:
            return await call()

    answers = await asyncio.gather(*map(in_turn, calls), return_exceptions=True)
    for answer in answers:
        if isinstance(answer, BaseException):
            raise answer
    return answers
