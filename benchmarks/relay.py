"""A slow link on loopback: a TCP relay that delays each direction by half a round trip.

    python -m benchmarks.relay TARGET_PORT ROUND_TRIP_SECONDS [TARGET_ADDRESS]

prints the port that it listens on, and runs until its standard input closes. TCP's own handshake
counts as one round trip. Bandwidth is not limited.
"""

import asyncio
import subprocess
import sys
from contextlib import contextmanager, suppress


class Relay:
    """`async with Relay(port, 0.08) as relay:` listens on `relay.port`."""

    def __init__(self, target_port, round_trip, target_address="127.0.0.1"):
        self._target, self._delay = (target_address, target_port), round_trip / 2
        self._serving, self._forgotten = set(), set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._serving:
            task.cancel()
        await asyncio.gather(*self._serving, return_exceptions=True)

    def forget_connections(self):
        """As a firewall does: nobody is told, and the next bytes to arrive end the connection."""
        self._forgotten |= self._serving

    async def _serve(self, near_reader, near_writer):
        self._serving.add(task := asyncio.current_task())
        writers = [near_writer]
        try:
            with suppress(OSError, ExceptionGroup, asyncio.CancelledError):
                far_reader, far_writer = await asyncio.open_connection(*self._target, limit=2**20)
                writers.append(far_writer)
                await asyncio.sleep(2 * self._delay)
                async with asyncio.TaskGroup() as group:
                    for reader, writer in ((near_reader, far_writer), (far_reader, near_writer)):
                        on_the_way = asyncio.Queue()
                        group.create_task(self._take(reader, on_the_way, task))
                        group.create_task(self._deliver(on_the_way, writer))
        finally:
            self._serving.discard(task)
            for writer in writers:
                writer.close()

    async def _take(self, reader, on_the_way, connection):
        data = True
        while data:
            data = await reader.read(2**20)
            if connection in self._forgotten:
                raise ConnectionResetError
            on_the_way.put_nowait((asyncio.get_running_loop().time() + self._delay, data))

    async def _deliver(self, on_the_way, writer):
        while True:
            due, data = await on_the_way.get()
            if (wait := due - asyncio.get_running_loop().time()) > 0:
                await asyncio.sleep(wait)
            if not data:
                writer.write_eof()
                return
            writer.write(data)
            await writer.drain()


@contextmanager
def relayed(target_port, round_trip, target_address="127.0.0.1", prefix=()):
    """The port of a relay in a process of its own. `prefix` may enter a network namespace."""
    command = [*prefix, sys.executable, __file__, str(target_port), str(round_trip), target_address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield int(process.stdout.readline())


async def _main(port, round_trip, *address):
    async with Relay(int(port), float(round_trip), *address) as relay:
        print(relay.port, flush=True)
        await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(_main(*sys.argv[1:]))
