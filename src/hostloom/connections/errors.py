"""What goes wrong on a connection.

The text of an error names no host, so that a report can group equal ones, and no credential. What
differs by host is in its attributes. A `ConnectionError` or `TimeoutError` from a command means
that nobody knows what the command did.
"""

from hostloom.connections.result import CommandResult


class ConnectError(ConnectionError):
    """The connection could not be made. No command was sent."""

    hostname: str | None = None
    port: int | None = None


class AuthenticationError(ConnectError):
    """The host refused every credential. None is tried again."""


class HostKeyError(ConnectError):
    """The host's key is unknown, changed or revoked. No credential was sent."""

    fingerprint: str | None = None


class ConnectionLostError(ConnectionError):
    """The connection ended before the host said how the command did."""


class OutputLimitError(ConnectionAbortedError):
    """A command was cut off because its output passed `max_output`."""


class CommandTimeoutError(TimeoutError):
    """A command or transfer was stopped at its `timeout`. What it had printed is kept."""

    stdout = ""
    stderr = ""


class CommandError(RuntimeError):
    """A command ran and failed. `result` is what `check=False` would have returned."""

    def __init__(self, message: str, result: CommandResult) -> None:
        super().__init__(message, result)
        self.result = result
        self.command, self.exit_status = result.command, result.exit_status
        self.stdout, self.stderr = result.stdout, result.stderr

    def __str__(self) -> str:
        return str(self.args[0])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.args[0]!r})"


class SudoError(CommandError):
    """sudo refused, so the command did not run."""


class ParseError(ValueError):
    """No template fits a device's command, or its output."""
