"""`Cli`: a network device's prompt."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from hostloom.connections.device import dialects
from hostloom.connections.errors import CommandError, ConnectError
from hostloom.connections.options import Login, check_timeout
from hostloom.connections.permit import require_change
from hostloom.connections.plugin import SshPlugin
from hostloom.connections.result import CommandResult
from hostloom.connections.transport.loops import background_loop, checkpoint, poll_interval

if TYPE_CHECKING:
    from hostloom.connections.device.dialogue import DeviceSession

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Cli(SshPlugin):
    """A session at a device's prompt. The host's `platform` names netmiko's driver for it.

    A session that was cut off in the middle of a command is dropped, and the next command opens
    another, so that none reads what was meant for the one before.
    """

    plugin_name = "cli"
    capabilities = frozenset({"sync"})

    def __init__(self) -> None:
        super().__init__()
        self._device: DeviceSession | None = None
        self._turn = threading.Lock()  # a prompt takes one command at a time

    @classmethod
    def check_extras(cls, extras: Mapping[str, Any] | None) -> None:
        """Raise the ValueError that opening with these extras would, or without netmiko."""
        if find_spec("netmiko") is None:
            raise ValueError("Cli needs netmiko: install hostloom with its `network` extra")
        super().check_extras(extras)

    @classmethod
    def check_platform(cls, platform: str | None) -> None:
        """Raise the ValueError that opening on this platform would."""
        from hostloom.connections.device.dialogue import driver_for

        driver_for(platform)

    def open(
        self,
        hostname: str | None = None,
        username: str | None = None,
        password: str | None = None,
        port: int | None = None,
        platform: str | None = None,
        extras: Mapping[str, Any] | None = None,
        configuration: object = None,
        name: str = "",
    ) -> None:
        """Log in and reach the prompt, or raise a `ConnectError`."""
        self.check_extras(extras)
        from hostloom.connections.device.dialogue import DeviceSession, driver_for

        platform = driver_for(platform)
        login = Login(hostname or name, port, username, password)
        transport = self._prepare(background_loop(), login, extras, configuration, name)
        self._device = DeviceSession(transport, platform)
        try:
            self._device.connect()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Leave the prompt and disconnect. Closing twice is harmless."""
        device, self._device = self._device, None
        try:
            if device is not None and self._turn.acquire(blocking=False):
                try:
                    device.disconnect()
                finally:
                    self._turn.release()
        finally:
            super().close()

    def run(
        self, command: str, *, timeout: float = 60, expect: str | None = None, check: bool = True
    ) -> str:
        """What the device printed, without the echo and the prompt.

        Raises `CommandError` if that is an error message, unless `check` is False. `expect` is a
        regular expression to wait for in place of the prompt, such as a question.
        """
        _check_typable(command)
        if not command.strip() and expect is None:
            raise ValueError("the command is empty")
        with self._session(timeout) as device:
            output = device.send(command, expect, timeout)
        if check:
            self._judge("the command", command, output, dialects.opening(output), dialects.ERROR)
        return output

    def parse(
        self, command: str, *, timeout: float = 60, allow_empty: bool = False
    ) -> list[dict[str, Any]]:
        """The command's output as rows, through ntc-templates.

        Raises `ParseError` if there is no template or, unless `allow_empty`, if it finds no row.
        """
        from hostloom.connections.device.dialogue import parse

        platform = self._opened_device.platform
        return parse(platform, command, self.run(command, timeout=timeout), allow_empty)

    def configure(
        self, lines: str | Iterable[str], *, timeout: float = 120, check: bool = True
    ) -> str:
        """Enter `lines` in configuration mode, commit if the platform does, and give the dialogue.

        The first line that the device refuses raises `CommandError`, unless `check` is False. No
        later line is sent, and nothing is committed. `timeout` is for each line, and the commit.
        """
        require_change("Cli.configure", self._host_name)
        typed = [
            line
            for text in ([lines] if isinstance(lines, str) else lines)
            for line in _check_text(text).replace("\r\n", "\n").split("\n")
        ]
        for line in typed:
            _check_typable(line)
        if not (entries := list(dialects.entries(typed))):
            return ""
        with self._session(timeout) as device:
            said = []
            try:
                said.append(self._step("configuration mode", device.begin_configuring))
                for number, entry in entries:
                    said.append(device.enter(entry, timeout))
                    if check:
                        # Not the line itself: it may hold a secret that nobody has told us of.
                        reply = dialects.without(entry, said[-1])
                        what = f"line {number} of the configuration"
                        self._judge(what, "\n".join(entry), reply, reply, dialects.CONFIG_ERROR)
                said.append(self._step("the commit", device.commit))
            except CommandError:
                device.abandon_configuring()
                raise
            said.append(device.end_configuring())
        return "".join(said)

    def save(self, *, timeout: float = 120) -> str:
        """Make the configuration survive a restart, and give what the device said."""
        require_change("Cli.save", self._host_name)
        with self._session(timeout) as device:
            return self._step("saving", device.save)

    @property
    def _opened_device(self) -> "DeviceSession":
        if self._device is None:
            raise ConnectError("the connection is not open")
        return self._device

    @contextmanager
    def _session(self, timeout: float) -> Iterator["DeviceSession"]:
        check_timeout(timeout)
        while not self._turn.acquire(timeout=poll_interval()):
            checkpoint()
        try:
            with self._opened_device.at_prompt(timeout) as device:
                yield device
        finally:
            self._turn.release()

    def _step(self, what: str, step: Callable[[], str]) -> str:
        try:
            said = step()
        except ValueError as error:  # how netmiko's drivers say that the device refused
            raise self._refusal(what, "", str(error), str(error)) from None
        self._judge(what, "", said, said, dialects.ERROR)
        return said

    def _judge(
        self, what: str, command: str, output: str, part: str, usual: re.Pattern[str]
    ) -> None:
        own = self._transport.options.error_pattern
        if found := usual.search(part) or (own and own.search(output)):
            start = found.string.rfind("\n", 0, found.end() - 1) + 1
            raise self._refusal(what, command, output, found.string[start:].partition("\n")[0])

    def _refusal(self, what: str, command: str, output: str, said: str) -> CommandError:
        result = CommandResult(command, output, "", 1)
        return self._failure(CommandError, f"the device refused {what}", said, result)


def _check_text(text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"a device takes text, not {type(text).__name__}")
    return text


def _check_typable(line: str) -> None:
    if _CONTROL.search(_check_text(line)):
        raise ValueError(
            "a line for a device can't hold a line break, a tab or another control character: "
            "the device would act on it as a key"
        )
