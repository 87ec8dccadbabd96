"""Every name of Dask's that its documentation doesn't promise. A test checks that each works."""

import asyncio
from collections.abc import Callable
from typing import Any

from distributed import Status
from distributed.config import get_loop_factory
from distributed.protocol.serialize import to_serialize


def event_loop(client: Any) -> asyncio.AbstractEventLoop:
    """The loop on which the client's methods return awaitables."""
    loop: asyncio.AbstractEventLoop = client.loop.asyncio_loop
    return loop


def loop_factory() -> Callable[[], asyncio.AbstractEventLoop] | None:
    """What makes the kind of loop that Dask is configured for."""
    return get_loop_factory()


def opaque(message: object) -> object:
    """`message`, marked so that the scheduler passes it on without unpickling it."""
    return to_serialize(message)  # type: ignore[no-untyped-call]


def is_cancelled(worker: Any, key: object) -> bool:
    """Whether nobody wants the task `key` any more. Dask doesn't stop it, but marks it."""
    return getattr(worker.state.tasks.get(key), "state", None) == "cancelled"


def is_closing(worker: Any) -> bool:
    return worker.status in (Status.closing, Status.closing_gracefully, Status.closed)
