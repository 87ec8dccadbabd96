"""`hostloom exec --stream`: each line as it arrives, after its host's name."""

import asyncio
from collections.abc import Callable, Iterable

from hostloom import report
from hostloom.cli.printing import BackgroundWriter
from hostloom.connections import CommandError, Ssh, SudoError

_MOST_UNREAD = 8 * 2**20  # characters, past which the commands wait for the reader


class LinePrinter:
    """`output` and `mask` are set once the job has started, before any host runs."""

    output: BackgroundWriter
    mask: Callable[[str], str]

    def __init__(self, hosts: Iterable[str]) -> None:
        self._name_width = max(map(len, hosts), default=0)
        self._unread = 0

    async def show(self, host: str, line: str) -> None:
        if self.output.error is not None:
            raise BrokenPipeError("nothing reads the output any more")
        shown = report.inert(f"{host:{self._name_width}} | {self.mask(line)}")
        self._unread += self.output.write(f"{shown}\n")
        if self._unread > _MOST_UNREAD:
            await asyncio.to_thread(self.output.wait)
            self._unread = 0


async def exit_status(
    ssh: Ssh, name: str, line: str, as_root: bool, sent: bytes, printer: LinePrinter
) -> int:
    try:
        async for printed in ssh.alines(line, input=sent, sudo=as_root, stderr=True):
            await printer.show(name, printed)
    except SudoError:
        raise
    except CommandError as error:
        return error.exit_status
    return 0
