"""`Service` and `Services`, on systemd."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self

from hostloom.connections import Ssh
from hostloom.job import NotAppliedError, State, StateError
from hostloom.linux import arguments
from hostloom.linux.scripts import last_words, require, texts, words
from hostloom.linux.tables import FactTable

_PROPERTIES = "Id,LoadState,ActiveState,NeedDaemonReload,UnitFileState"
_RUNNING = ("active", "reloading", "refreshing")
_STOPPED = ("inactive", "failed")
_CANNOT_BE_ENABLED = ("static", "indirect", "alias", "generated", "transient")


@dataclass(frozen=True)
class Unit:
    """A systemd unit, in the words of `systemctl is-active` and `is-enabled`."""

    state: str = "inactive"
    startup: str = "not-found"

    @property
    def running(self) -> bool:
        return self.state in _RUNNING

    @property
    def enabled(self) -> bool:
        return self.startup == "enabled"


@dataclass(frozen=True)
class Services(FactTable[Unit]):
    """Each service's `Unit`, by its name without ".service"."""

    by_name: dict[str, Unit]

    def __getitem__(self, name: str) -> Unit:
        return self.by_name[name.removesuffix(".service")]

    @classmethod
    def read(cls, ssh: Ssh) -> Self:
        listing = "--type=service --all --full --plain --no-legend --no-pager"
        loaded, files = texts(
            ssh, f"systemctl list-units {listing} 2>&1", f"systemctl list-unit-files {listing}"
        )
        if not (rows := _rows(loaded)):
            raise StateError(f"systemd lists no services: {loaded.strip()}")
        startups = {name: row[0] for name, row in _rows(files).items()}
        states = {name: row[1] for name, row in rows.items() if row[0] != "not-found"}
        names = sorted(name for name in startups | states if not name.endswith("@"))
        return cls({n: Unit(states.get(n, "inactive"), startups.get(n, "")) for n in names})


@dataclass(frozen=True)
class _UnitReading(Unit):
    is_stale: bool = field(default=False, compare=False)  # its file changed since systemd read it
    is_init_script: bool = field(default=False, compare=False)
    alias_of: str = field(default="", compare=False)  # the unit's own name, if it was not given


@dataclass(frozen=True)
class Service(State[_UnitReading]):
    """A systemd unit that is `running` or not, and `enabled` at boot or not. None leaves it be.

    If it was running, it is reloaded when a state of `reload_on` was applied, and restarted for
    one of `restart_on`. The command `validate` must pass before any start, reload or restart.
    """

    name: str
    _: KW_ONLY
    running: bool | None = None
    enabled: bool | None = None
    reload_on: Sequence[State] = ()
    restart_on: Sequence[State] = ()
    validate: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        arguments.text("a unit's name", self.name, r"\w[\w:.@\\-]*", "of letters, digits and _:.@-")
        arguments.switch("running", self.running, optional=True)
        arguments.switch("enabled", self.enabled, optional=True)
        arguments.settle(self, validate=arguments.command("validate", self.validate))
        for name in ("reload_on", "restart_on"):
            given = getattr(self, name)
            states = tuple(given) if isinstance(given, list | tuple) else (given,)
            if not all(hasattr(state, "diff") for state in states):
                raise TypeError(f"{name} is a list of states, such as the File itself")
            arguments.settle(self, **{name: states})

    def __str__(self) -> str:
        return f"Service {self.name}"

    @property
    def drift_key(self) -> str:
        return self.name

    @property
    def follows(self) -> tuple[State, ...]:
        return (*self.reload_on, *self.restart_on)

    def read(self, ssh: Ssh) -> _UnitReading:
        shown, startup = texts(
            ssh,
            words("systemctl", "show", "-p", _PROPERTIES, self.name) + " 2>&1",
            words("systemctl", "is-enabled", self.name) + " 2>/dev/null",
        )
        found = dict(line.partition("=")[::2] for line in shown.splitlines())
        if "ActiveState" not in found:
            raise StateError(f"systemd did not answer for {self.name}: {shown.strip()}")
        if found["LoadState"] == "not-found":
            startup = "not-found"
        startup = startup.strip().rpartition("\n")[2]
        is_stale, kind = found["NeedDaemonReload"] == "yes", found.get("UnitFileState", "")
        startup, alias_of = (kind, found["Id"]) if startup == "alias" else (startup, "")
        return _UnitReading(found["ActiveState"], startup, is_stale, kind == "generated", alias_of)

    def diff(self, current: _UnitReading) -> str:
        verbs = _verbs(current, self.running, self.enabled)
        if current.alias_of and {"enable", "disable"} & {*verbs}:  # disabling removes the alias
            raise StateError(f"{self.name} is only an alias: name {current.alias_of} to {verbs[0]}")
        if self._is_missing(current):
            return f"{self}: must exist (no such unit yet)"
        was = {"start": current.state, "stop": current.state}
        note = " (no such unit yet)" if current.startup == "not-found" else ""
        return "\n".join(
            f"{self}: {verb}{note or f' (it is {was.get(verb, current.startup)})'}"
            for verb in verbs
        )

    def apply(self, ssh: Ssh, current: _UnitReading) -> None:
        if self._is_missing(current):
            raise NotAppliedError(f"the host has no unit {self.name}")
        self._systemctl(ssh, current, _verbs(current, self.running, self.enabled))

    def undo(self, ssh: Ssh, current: _UnitReading) -> None:
        done = _verbs(current, self.running, self.enabled)
        running = "stop" in done if {"start", "stop"} & {*done} else None
        enabled = "disable" in done if {"enable", "disable"} & {*done} else None
        now = self.read(ssh)
        self._systemctl(ssh, now, _verbs(now, running, enabled))

    def reaction(self, applied: Sequence[State], current: _UnitReading) -> str:
        if current.state in _STOPPED:  # it reads its files when it starts
            return ""
        verb = "restart" if any(state in self.restart_on for state in applied) else "reload"
        return f"{verb} only after an undo" if self.running is False else verb

    def react(self, ssh: Ssh, reaction: str = "") -> None:
        now = self.read(ssh)
        # An undo may have removed its package, which on Debian leaves an init script behind.
        is_removed = now.startup in ("not-found", "masked") or now.is_init_script
        if now.state in _STOPPED and (is_removed or self.running is False):
            return
        if now.state == "inactive" and not self.running:  # somebody has stopped it
            return
        restarts = reaction.startswith("restart") if reaction else bool(self.restart_on)
        self._systemctl(ssh, now, ["restart" if restarts else "reload-or-restart"])
        # systemctl doesn't wait to see a simple service die, and without `running` no diff would.
        if self.running is None and (state := self.read(ssh).state) in ("failed", "activating"):
            raise StateError(f"{self} did not stay up: it is {state}")

    def for_journal(self, current: _UnitReading) -> tuple[Service, _UnitReading]:
        return replace(self, reload_on=(), restart_on=()), current

    def _is_missing(self, unit: Unit) -> bool:
        """One that only reacts would otherwise pass under a mistyped name, and reload nothing."""
        return unit.startup == "not-found" and self.running is None and self.enabled is None

    def _systemctl(self, ssh: Ssh, now: _UnitReading, verbs: Sequence[str]) -> None:
        starts = any(verb.endswith("start") for verb in verbs)
        validate = ["sh", "-c", str(self.validate)]
        if starts and self.validate and not (result := ssh.run(validate, check=False)):
            raise NotAppliedError(f"{self} did not pass validate: {last_words(result)}")
        if verbs and now.is_stale:
            require(ssh.run(["systemctl", "daemon-reload"], check=False), "systemctl daemon-reload")
        if starts and now.state == "failed":  # or systemd's limit on starts may refuse it
            ssh.run(["systemctl", "reset-failed", self.name], check=False)
        for verb in verbs:
            result = ssh.run(["systemctl", verb, self.name], check=False)
            require(result, f"systemctl {verb} {self.name}")


def _verbs(unit: Unit, running: bool | None, enabled: bool | None) -> list[str]:
    verbs = []
    if enabled and not unit.enabled and unit.startup not in _CANNOT_BE_ENABLED:
        verbs.append("enable")
    elif enabled is False and unit.enabled:
        verbs.append("disable")
    if running and not unit.running:
        verbs.append("start")
    elif running is False and unit.state not in _STOPPED:
        verbs.append("stop")
    return verbs


def _rows(listing: str) -> dict[str, list[str]]:
    rows = (line.split() for line in listing.splitlines())
    return {
        row[0].removesuffix(".service"): row[1:]
        for row in rows
        if len(row) > 1 and row[0].endswith(".service")
    }
