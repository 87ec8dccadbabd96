"""`Lab`: simulated hosts in this process, whose state a test can read and set."""

import socket
import threading
from collections.abc import Mapping
from contextlib import ExitStack

from hostloom.lab.answers import Answer
from hostloom.lab.base import BaseLab
from hostloom.lab.devices.device import LabDevice
from hostloom.lab.host import LabHost


class Lab(BaseLab):
    """`count` hosts, named host0001 and up, and `devices` routers, served from a thread."""

    @property
    def hosts(self) -> Mapping[str, LabHost]:
        """Each host's state and what it has seen, by name."""
        return self._hosts

    @property
    def devices(self) -> Mapping[str, LabDevice]:
        """The same for each router, from router01 up."""
        return self._devices

    def answer(self, command: str, answer: Answer) -> None:
        """Have every host answer `command`, which may be a glob. The latest answer wins."""
        self._answers.add(command, answer)

    def _serve(self, listener: socket.socket, running: ExitStack) -> None:
        import asyncio
        from concurrent.futures import Future, ThreadPoolExecutor

        from hostloom.lab.server import serve

        key = self._new_key()
        stop: Future[None] = Future()

        async def main() -> None:
            answering = ThreadPoolExecutor(256, "hostloom-lab-answer")
            asyncio.get_running_loop().set_default_executor(answering)
            stopped = asyncio.wrap_future(stop)
            await serve(listener, self._machines, key, self._authorized_keys, stopped)

        thread = threading.Thread(
            target=lambda: asyncio.run(main()), name="hostloom-lab", daemon=True
        )
        thread.start()
        running.callback(thread.join, 5)  # a user's answer may never return
        running.callback(stop.set_result, None)
