"""The result of a task, of a host and of a run."""

from __future__ import annotations

import logging
from itertools import islice
from typing import TYPE_CHECKING, Any

from hostloom.inventory import Host, Masker
from hostloom.nornir_bases import nornir_base

if TYPE_CHECKING:
    _ExecutionError = Exception
    ResultBase = object
    _List = list["Result"]
    _Dict = dict[str, "MultiResult"]
else:
    _ExecutionError = nornir_base("nornir.core.exceptions", "NornirExecutionError", Exception)
    ResultBase = nornir_base("nornir.core.task", "Result", object)
    _List = nornir_base("nornir.core.task", "MultiResult", list)
    _Dict = nornir_base("nornir.core.task", "AggregatedResult", dict)

DEFAULT_SEVERITY_LEVEL = logging.INFO
_HOSTS_SHOWN = 20


class Result(ResultBase):
    """What one task did on one host. Further keyword arguments become attributes."""

    masked_error: str | None = None  # str(exception) without credentials

    def __init__(
        self,
        host: Host | None,
        result: Any = None,
        changed: bool = False,
        diff: str = "",
        failed: bool = False,
        exception: BaseException | None = None,
        severity_level: int = DEFAULT_SEVERITY_LEVEL,
        **kwargs: Any,
    ) -> None:
        self.host = host
        self.result = result
        self.changed = changed
        self.diff = diff
        self.failed = failed
        self.exception = exception
        self.severity_level = severity_level
        self.name: str | None = None
        self.stdout: str | None = None
        self.stderr: str | None = None
        if kwargs:
            for key, value in kwargs.items():
                setattr(self, key, value)

    def __repr__(self) -> str:
        return f'{type(self).__name__}: "{self.name}"'

    def __str__(self) -> str:
        if self.exception is None:
            return str(self.result)
        return self.masked_error or str(self.exception)


# A plugin's task returns Nornir's own Result, which is a base of ours and no instance of it.
ANY_RESULT: type[Any] = Result if ResultBase is object else ResultBase


class MultiResult(_List):
    """One host's results: the task's first, then its subtasks'.

    Any attribute that it lacks is read from the first, as in `results.exception`.
    """

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __getattr__(self, name: str) -> Any:
        if not self or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self[0], name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}: {list.__repr__(self)}"

    @property
    def failed(self) -> bool:
        """Whether the task or any subtask failed."""
        for result in self:  # noqa: SIM110  # callers read this for every host; any() triples it
            if result.failed:
                return True
        return False

    @property
    def changed(self) -> bool:
        """Whether the task or any subtask changed something."""
        return any(result.changed for result in self)

    def put_first(self, host: Host, value: Any, name: str, severity_level: int) -> None:
        """Put a task's own result, made from what it returned, before its subtasks'."""
        result = value if isinstance(value, ANY_RESULT) else Result(host, value)
        if type(result) is ResultBase:  # a plugin's, so that `isinstance(r, Result)` holds
            result.__class__ = Result
        result.name = name
        if result.severity_level == DEFAULT_SEVERITY_LEVEL:
            result.severity_level = logging.ERROR if result.failed else severity_level
        self.insert(0, result)

    def first_cause(self) -> Result:
        """The innermost result of the earliest failure."""
        cause: Any = next((result for result in self[1:] if result.failed), self[0])
        return cause.first_cause() if isinstance(cause, MultiResult) else cause

    def raise_on_error(self) -> None:
        if self.failed:
            host = self[0].host
            alone = AggregatedResult(self.name)
            alone["" if host is None else host.name] = self
            alone.raise_on_error()


def as_own(results: Any) -> MultiResult:
    """`results`, or their equal if a Nornir runner made them of Nornir's class."""
    if isinstance(results, MultiResult):
        return results
    own = MultiResult(results.name)
    own += results
    return own


class AggregatedResult(_Dict):
    """A run's results by host name, in inventory order.

    `skipped` names the hosts that were left out because they had failed earlier.
    """

    def __init__(self, name: str, **kwargs: MultiResult) -> None:
        dict.__init__(self, kwargs)
        self.name = name
        self.skipped: list[str] = []

    def __repr__(self) -> str:
        return f"{type(self).__name__} ({self.name}): {dict.__repr__(self)}"

    @property
    def failed(self) -> bool:
        return any(results.failed for results in self.values())

    @property
    def failed_hosts(self) -> dict[str, MultiResult]:
        return {name: results for name, results in self.items() for r in results if r.failed}

    def raise_on_error(self) -> None:
        if self.failed:
            raise NornirExecutionError(self)


class NornirExecutionError(_ExecutionError):
    """Hosts failed under `raise_on_error`. `result` has every host, failed or not."""

    def __init__(self, result: AggregatedResult) -> None:
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.result,)

    @property
    def failed_hosts(self) -> dict[str, MultiResult]:
        return self.result.failed_hosts

    def __str__(self) -> str:
        failed = self.failed_hosts
        lines = [f"task {self.result.name!r} failed on {len(failed)} of {len(self.result)} hosts"]
        for name, results in islice(failed.items(), _HOSTS_SHOWN):
            cause = results.first_cause()
            kind = f"{type(cause.exception).__name__}: " if cause.exception is not None else ""
            # A result that the task made itself has not been masked yet.
            mask = Masker(cause.host.secret_values() if isinstance(cause.host, Host) else ())
            lines.append(f"  {name}, in {cause.name}: {kind}{mask(str(cause))}")
        if len(failed) > _HOSTS_SHOWN:
            lines.append(f"  and {len(failed) - _HOSTS_SHOWN} more, in .failed_hosts")
        return "\n".join(lines)


class PartialResult:
    """What a progress task yields: any value, and how far it has come, from 0 to 100."""

    __slots__ = ("host", "percent", "result")

    def __init__(
        self, host: Host | None, result: Any = None, *, percent: float | None = None
    ) -> None:
        self.host = host
        self.result = result
        self.percent = percent

    def __repr__(self) -> str:
        return f"PartialResult({self.host}, percent={self.percent})"
