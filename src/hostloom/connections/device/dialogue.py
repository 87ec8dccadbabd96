"""The dialogue with a device, which netmiko's driver for its platform conducts."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

from netmiko import BaseConnection
from netmiko.exceptions import (
    NetmikoAuthenticationException,
    NetmikoBaseException,
    NetmikoTimeoutException,
    ReadTimeout,
)
from netmiko.ssh_dispatcher import CLASS_MAPPER
from ntc_templates.parse import ParsingException, parse_output
from textfsm import TextFSMError

from hostloom.connections.device.netmiko_private import with_own_client
from hostloom.connections.device.terminal import Terminal
from hostloom.connections.errors import (
    AuthenticationError,
    CommandError,
    CommandTimeoutError,
    ConnectError,
    ConnectionLostError,
    ParseError,
)
from hostloom.connections.transport.loops import GRACE
from hostloom.connections.transport.reconnecting import Reconnecting
from hostloom.suggest import did_you_mean

# NAPALM's names, so that one inventory serves both.
_DRIVERS = {
    "ios": "cisco_ios",
    "iosxe": "cisco_xe",
    "iosxr": "cisco_xr",
    "nxos": "cisco_nxos",
    "nxos_ssh": "cisco_nxos",
    "eos": "arista_eos",
    "junos": "juniper_junos",
}
_TEMPLATES = {"cisco_xe": "cisco_ios", "juniper": "juniper_junos", "huawei": "huawei_vrp"}
# What a driver raises when the device doesn't answer as it should. Its text quotes the dialogue.
_CONFUSED = (
    NetmikoBaseException,
    NetmikoAuthenticationException,
    NetmikoTimeoutException,
    ValueError,
)
_UNANSWERED = (*_CONFUSED, CommandTimeoutError)
_WRONG_SECRET = "the device refused the enable secret; check `secret` in the connection's extras"


def driver_for(platform: str | None) -> str:
    """netmiko's name for the platform."""
    if not platform:
        raise ValueError("Cli needs the host's platform, such as cisco_ios or juniper_junos")
    name = _DRIVERS.get(platform, platform)
    if name not in CLASS_MAPPER:
        hint = did_you_mean(platform, [*CLASS_MAPPER, *_DRIVERS])
        raise ValueError(f"netmiko has no driver for the platform {platform!r}{hint}")
    if "_telnet" in name or "_serial" in name:
        raise ValueError(f"Cli speaks only SSH, so it can't drive the platform {platform!r}")
    return name.removesuffix("_ssh")


class DeviceSession:
    """A login at a device's prompt. One thread uses it at a time, inside `at_prompt`."""

    def __init__(self, transport: Reconnecting, platform: str) -> None:
        self.platform = platform
        self._transport, self._login = transport, transport.login
        self._terminal = Terminal(transport)
        self._driver: Any = None
        self._refused = False
        self._moved = False  # a command led to another prompt, such as a context's or a mode's
        self._home = ""  # the prompt that a new session has
        self._asked = False  # the last command ended at a question, and not at the prompt

    def connect(self) -> None:
        self._drop()
        if self._refused:  # each command would be another wrong guess
            raise AuthenticationError(_WRONG_SECRET)
        if self._moved:
            raise ConnectError(
                "the session ended at another prompt than a new one would have; open the "
                "connection again, and repeat the commands that led there"
            )
        login, options = self._login, self._transport.options
        self._terminal, self._asked = Terminal(self._transport), False
        try:
            self._driver = with_own_client(CLASS_MAPPER[self.platform])(
                self._terminal,
                device_type=self.platform,
                host=login.hostname,
                username=login.username or "",
                password=login.password,
                secret=options.secret or "",
                **options.netmiko,
            )
            if options.secret:
                try:
                    self._driver.enable()
                except _UNANSWERED:
                    self._refused = True
                    raise AuthenticationError(_WRONG_SECRET) from None
            self._home = self._terminal.prompt
        except BaseException as error:
            self._drop()
            lost = isinstance(error, ConnectionLostError)
            if lost or (self._terminal.began and isinstance(error, _UNANSWERED)):
                raise ConnectError(
                    f"the device {'ended the session' if lost else 'gave no prompt'} after the "
                    f"login; is its platform {self.platform}?"
                ) from None
            raise

    def disconnect(self) -> None:
        """Log out through the driver, which may put back a setting that it changed."""
        self._terminal.leave_within(2 * GRACE)
        driver, self._driver = self._driver, None
        if driver is not None:
            driver.disconnect()

    def _drop(self) -> None:
        self._terminal.close()
        self.disconnect()

    @contextmanager
    def at_prompt(self, timeout: float) -> Iterator[Self]:
        if self._driver is None or not self._terminal.is_open:
            self.connect()
        self._terminal.allow(timeout)
        try:
            yield self
        except CommandError:
            raise
        except BaseException as error:
            self._drop()
            if isinstance(error, ReadTimeout):
                raise CommandTimeoutError("the device did not come back to its prompt") from None
            if isinstance(error, _CONFUSED):
                raise ConnectionLostError(
                    f"the device did not answer as {self.platform} does; the command may have run"
                ) from None
            raise

    def send(self, command: str, expect: str | None, timeout: float) -> str:
        driver, answering = self._driver, self._asked
        self._asked = expect is not None
        if expect is None:
            # netmiko would stop at the first sight of the prompt, also in the middle of the output.
            prompts = rf"(?m:^){re.escape(driver.base_prompt)}(?:\(\S*\))?[>#]"
            if not answering:  # an empty line would answer the question
                prompts += f"|{re.escape(driver.find_prompt())}"
            expect = rf"(?:{prompts})\s*$"
        output: str = driver.send_command(
            command, expect_string=expect, read_timeout=timeout + 1, cmd_verify=not answering
        )
        self._moved = self._terminal.prompt != self._home
        return output

    def begin_configuring(self) -> str:
        driver = self._driver
        try:
            driver.enable()
            if self.platform in ("juniper", "juniper_junos"):
                # In the shared candidate, a commit would take others' edits along, and lines
                # that we gave up on would wait there for the next one.
                return str(driver.config_mode("configure exclusive"))
            enters = inspect.signature(driver.send_config_set).parameters.get("enter_config_mode")
            return "" if enters and not enters.default else str(driver.config_mode())
        except ReadTimeout:
            raise ValueError("it may be locked, or the user may need an enable `secret`") from None

    def enter(self, entry: list[str], timeout: float) -> str:
        said: str = self._driver.send_config_set(
            entry, enter_config_mode=False, exit_config_mode=False, read_timeout=timeout + 1
        )
        return said

    def commit(self) -> str:
        return str(self._driver.commit()) if self._commits else ""

    def end_configuring(self) -> str:
        said = str(self._driver.exit_config_mode())
        if self._driver.base_prompt not in self._terminal.prompt:  # the device has a new name
            self._driver.set_base_prompt()
            self._home = self._terminal.prompt
        return said

    def abandon_configuring(self) -> None:
        """Drivers discard what is uncommitted as they leave. Failing that, the device does."""
        try:
            self.end_configuring()
        except (*_UNANSWERED, ConnectionLostError):
            self._drop()

    def save(self) -> str:
        with suppress(NotImplementedError):
            return str(self._driver.save_config())
        if self._commits:
            return ""  # what is committed there is saved
        raise NotImplementedError(f"netmiko can't save on {self.platform}; `run` its own command")

    @property
    def _commits(self) -> bool:
        return type(self._driver).commit is not BaseConnection.commit


def parse(platform: str, command: str, output: str, allow_empty: bool) -> list[dict[str, Any]]:
    where = f"{command.strip()!r} on {platform}"
    try:
        rows: list[dict[str, Any]] = parse_output(
            _TEMPLATES.get(platform, platform), command.strip(), output
        )
    except ParsingException:
        raise ParseError(f"ntc-templates has no template for {where}") from None
    except TextFSMError:  # its text quotes the output, which may hold a secret
        raise ParseError(f"the template for {where} does not fit the output") from None
    if not rows and not allow_empty:
        raise ParseError(
            f"the template for {where} found no row; pass allow_empty=True if there may be none"
        )
    return rows
