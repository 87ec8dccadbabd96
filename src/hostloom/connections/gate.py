"""Keeps the methods that alter a host from running in a job's read-only nodes."""

from contextvars import ContextVar


class OutsideChangeError(RuntimeError):
    """A node that isn't marked `@changes` tried to alter its host."""


class Gate:
    """One host's permission to be altered. A job opens it only while a change or an undo runs."""

    open = False


# None outside a job, where nothing is withheld.
current_gate: ContextVar[Gate | None] = ContextVar("hostloom_gate", default=None)


def require_change(method: str, opened_under: Gate | None) -> None:
    """Raise unless `method` may alter the host now.

    `opened_under` is `current_gate` as it stood when the connection opened. It covers a thread
    that a node starts itself, which doesn't inherit context variables.
    """
    gate = current_gate.get() or opened_under
    if gate is not None and not gate.open:
        raise OutsideChangeError(
            f"{method} alters the host, so in a job it runs only in a node marked @changes"
        )
