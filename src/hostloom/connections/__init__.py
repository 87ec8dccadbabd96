"""Plugins that reach a host: `Ssh` for commands and files, `Cli` for a device's prompt."""

from hostloom.connections.device.cli import Cli
from hostloom.connections.errors import (
    AuthenticationError,
    CommandError,
    CommandTimeoutError,
    ConnectError,
    ConnectionLostError,
    HostKeyError,
    OutputLimitError,
    ParseError,
    SudoError,
)
from hostloom.connections.permit import OutsideChangeError
from hostloom.connections.result import CommandResult
from hostloom.connections.ssh.client import Ssh

__all__ = [
    "AuthenticationError",
    "Cli",
    "CommandError",
    "CommandResult",
    "CommandTimeoutError",
    "ConnectError",
    "ConnectionLostError",
    "HostKeyError",
    "OutputLimitError",
    "OutsideChangeError",
    "ParseError",
    "Ssh",
    "SudoError",
]
