"""How many sessions a connection has open at once, and who gets the next one."""

import asyncio
import re
import time
from collections.abc import Callable

_OPENSSH_DEFAULT = 10
_REFUSALS_PER_LOGIN = 3
# OpenSSH frees a session only after it has read all that came with the close, so it would refuse
# an open that follows in the same read.
_FREEING = 0.005
# Seconds after a reply in which the connection is taken to be alive. A session that is already
# open is used only then: opening one is what shows, at no risk, that a connection has died.
JUST_NOW = 0.1


class NotSent(Exception):
    """The work never reached the host, so it can be tried again. The argument says why."""


def sessions_for(server_version: str) -> int:
    """How many sessions at once a server is trusted with.

    Many devices mishandle a second. dropbear before 2024.86 closes a session that has no command
    yet whenever another command ends.
    """
    if found := re.search(r"dropbear_(\d+)\.(\d+)", server_version):
        trusted = (int(found[1]), int(found[2])) >= (2024, 86)
    else:
        trusted = "OpenSSH" in server_version or "AsyncSSH" in server_version
    return _OPENSSH_DEFAULT if trusted else 1


class SessionLimit:
    """Hands out `most` slots, in order of asking. A refusal by the host lowers `most`."""

    def __init__(self, most: int, retire: Callable[[], None]) -> None:
        self.most = most
        self.taken = 0
        self.idle: set[Callable[[], None]] = set()  # each closes a session that nobody is using
        self.retire = retire  # sends further work to another connection
        self._lasting = 0  # slots whose end may depend on a command that has yet to get one
        self.open = self.most_open = 0  # as the host has confirmed
        self._refusals = 0  # in a row, while nothing was open
        self._replied_at = 0.0
        self._queue = asyncio.Lock()
        self._changed = asyncio.Event()
        self.is_closed = False

    @property
    def is_wanted(self) -> bool:
        return self._queue.locked()

    @property
    def has_plenty(self) -> bool:
        return self.taken * 2 <= self.most and not self.is_wanted

    @property
    def just_replied(self) -> bool:
        return time.monotonic() - self._replied_at < JUST_NOW

    def note_reply(self) -> None:
        self._replied_at = time.monotonic()

    def note_refusal(self) -> None:
        self.most = min(self.most, max(self.most_open, 1))
        self._refusals += not self.open
        if self._refusals == _REFUSALS_PER_LOGIN:
            self.retire()  # some devices allow one session for each login

    async def take(self) -> "SessionSlot":
        async with self._queue:
            while self.taken >= self.most and not self.is_closed:
                self._changed.clear()
                self._close_idle()
                if self._lasting >= self.most:
                    self.retire()  # each may be waiting for this very caller
                await self._changed.wait()
            if self.is_closed:
                raise NotSent
            return SessionSlot(self)

    def close(self) -> None:
        """Give out no more slots. Those who wait get `NotSent`."""
        self.is_closed = True
        self._close_idle()
        self._changed.set()

    def _close_idle(self) -> None:
        while self.idle:
            self.idle.pop()()


class SessionSlot:
    """The right to one session, from before it is asked for until it has closed."""

    def __init__(self, limit: SessionLimit) -> None:
        self._limit = limit
        self._is_open = self._is_lasting = False
        limit.taken += 1

    def confirm(self) -> None:
        """The host has opened the session."""
        limit = self._limit
        limit.open += not self._is_open
        limit._refusals = 0
        limit.most_open = max(limit.most_open, limit.open)
        self._is_open = True

    def make_lasting(self) -> None:
        """The caller decides when this session ends, and may run other commands first."""
        self._is_lasting = True
        self._limit._lasting += 1
        self._limit._changed.set()

    def release(self) -> None:
        limit = self._limit
        limit.open -= self._is_open
        limit._lasting -= self._is_lasting
        if self._is_open and not limit.has_plenty and not limit.is_closed:
            asyncio.get_running_loop().call_later(_FREEING, self._free)
        else:
            self._free()

    def _free(self) -> None:
        self._limit.taken -= 1
        self._limit._changed.set()
