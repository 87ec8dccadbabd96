"""What a command gave back."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class CommandResult:
    """A finished command. `exit_status` is minus the signal's number if a signal ended it.

    As in a shell, it is true if the command succeeded. A byte of output that isn't UTF-8 is kept as
    a surrogate, and becomes that byte again when the text is sent as input.
    """

    command: str = field(repr=False)  # its arguments may be secret
    stdout: str
    stderr: str
    exit_status: int

    @property
    def stdout_bytes(self) -> bytes:
        return self.stdout.encode(errors="surrogateescape")

    @property
    def ok(self) -> bool:
        return self.exit_status == 0

    def __bool__(self) -> bool:
        return self.ok
