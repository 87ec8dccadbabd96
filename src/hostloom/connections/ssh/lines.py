"""A running command's output, handed to a caller line by line."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import asyncssh

from hostloom.connections.ssh.command import Streams, cut_off
from hostloom.connections.ssh.shell import decoded

_READ_AHEAD = 2**20  # bytes, past which the host has to wait for the caller
_KEPT = 2**16  # bytes of standard error, for the message if the command fails


class LineReader:
    """`next_lines` starts the command, on the connection's loop. `stop` works from any thread."""

    def __init__(
        self, run: Callable[[], Coroutine[Any, Any, object]], streams: Streams, with_stderr: bool
    ) -> None:
        self._run, self._streams = run, streams
        streams.on_output, streams.is_paced_by_caller = self._take, True
        self._sources = (streams.stdout, streams.stderr) if with_stderr else (streams.stdout,)
        self._ready = bytearray()  # whole lines
        self._changed = asyncio.Event()
        self._task: asyncio.Task[object] | None = None
        self._paused: asyncssh.SSHClientChannel[bytes] | None = None

    async def next_lines(self) -> list[str]:
        """The lines that have come, after waiting for one. Empty when the command has ended."""
        if self._task is None:
            self._task = asyncio.create_task(self._run())
            self._task.add_done_callback(self._ended)
        while not self._ready and not self._task.done():
            self._changed.clear()
            await self._changed.wait()
        if not self._ready:
            self._ready += b"".join(source + b"\n" for source in self._sources if source)
            for source in self._sources:
                source.clear()
        if not self._ready:
            self._task.result()
        lines = decoded(self._ready).replace("\r\n", "\n").split("\n")[:-1]
        self._ready.clear()
        if (paused := self._paused) is not None:
            self._paused = None
            paused.resume_reading()
        return lines

    def stop(self) -> None:
        if self._task is not None and not self._task.done():
            with suppress(RuntimeError):  # the loop has closed
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def _take(self, channel: asyncssh.SSHClientChannel[bytes]) -> None:
        for source in self._sources:
            # Only the latest piece can hold a line break: none is larger than this.
            if end := source.rfind(b"\n", -_READ_AHEAD) + 1:
                self._ready += source[:end]
                del source[:end]
                self._changed.set()
            if len(source) > self._streams.limit:
                source.clear()
                raise cut_off(self._streams.limit)
        if len(self._sources) == 1:
            del self._streams.stderr[:-_KEPT]
        if len(self._ready) > _READ_AHEAD:
            self._paused = channel
            channel.pause_reading()

    def _ended(self, task: asyncio.Task[object]) -> None:
        if not task.cancelled():
            task.exception()  # the caller may be gone: don't let asyncio log it as unseen
        self._changed.set()
