"""Random jobs on hosts that exist only in memory, and that note what is done to them.

`Recording` runs a job once and keeps each state that a crash could have left: the hosts as they
were at some moment, with the entries that were or might have been on disk by then.
"""

import copy
import shutil
import sqlite3
import threading
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from types import ModuleType

from hostloom import Host
from hostloom.job.journal.writer import JournalWriter

HOSTS = ["a1", "a2", "b1", "b2", "c1"]


@dataclass(frozen=True)
class Step:
    name: str
    stage: int
    kind: str  # "plain", "when" or "ensure"
    has_undo: bool
    has_check: bool


@dataclass
class Hosts:
    """The hosts' side. Sets hold (host, change) pairs."""

    applied: set = field(default_factory=set)
    half_done: set = field(default_factory=set)
    checked: set = field(default_factory=set)
    loaded: set = field(default_factory=set)  # an @ensure's service has its new setting
    drained: set = field(default_factory=set)
    calls: Counter = field(default_factory=Counter)
    wrongs: list = field(default_factory=list)

    def of(self, host):
        kinds = (self.applied, self.half_done, self.loaded)
        return [
            {step for name, step in pairs if name == host} for pairs in kinds
        ], host in self.drained


class World:
    """A random job, the faults that it meets, and the functions that its nodes call."""

    current = None

    def __init__(self, chance):
        self.hosts, self.lock, self.observe = Hosts(), threading.RLock(), lambda: None
        stages = chance.choice([1, 1, 2])
        self.steps = [
            Step(
                f"c{stage}{9 - at}",
                stage,
                kind,
                kind == "ensure" or odds(0.8),
                odds(0.7) or stage < stages - 1,
            )
            for odds in [lambda p: chance.random() < p]
            for stage in range(stages)
            for at in range(chance.randint(1, 3 - stage))
            for kind in [chance.choice(["plain", "when", "ensure"])]
        ]
        self.has_drain, self.has_once, self.has_watch = (
            chance.random() < p for p in (0.6, 0.3, 0.3)
        )
        self.one_per = chance.choice(["pair", "pair", None])
        pairs = [(host, step.name) for host in HOSTS for step in self.steps]
        can_tell = {step.name for step in self.steps if step.kind != "plain"}
        self.idle = {pair for pair in pairs if pair[1] in can_tell and chance.random() < 0.3}
        kinds = ["raises", "check", "check", "lost", "check undo", "guard", "down", "damage"]
        self.faults = {
            pair: chance.choice(kinds) for pair in chance.sample(pairs, chance.randrange(3))
        }

    def module(self, folder):
        path = folder / "modelled.py"
        path.write_text(self._source())
        module = ModuleType("modelled")
        module.__file__, module._world = str(path), self
        exec(compile(path.read_text(), path, "exec"), vars(module))
        World.current = self
        return module

    def has_fault(self, host, word, step=None):
        faults = self.faults.items()
        return any(h == host and step in (None, s) and word in f.split() for (h, s), f in faults)

    def level(self, host, stage):
        """How many changes stand on the host, of the stages up to this one."""
        if self.has_fault(host, "down"):
            raise OSError("unreachable")
        return sum(
            (host, step.name) in self.hosts.applied for step in self.steps if step.stage <= stage
        )

    def guard(self, host):
        """It would fail if it were asked again of a host that has begun."""
        is_midway = host in self.hosts.drained or any(self.hosts.of(host)[0])
        return not is_midway and not self.has_fault(host, "guard")

    def needs(self, host, step):
        return (host, step) not in self.idle and (host, step) not in self.hosts.applied

    def change(self, host, step, before=None):
        with self.lock:
            self._begin(host, step)
            self._judge_value(host, step, before)
            if self.has_fault(host, "raises", step) or self.has_fault(host, "lost", step):
                self.hosts.half_done.add((host, step))
                self.observe()
                raise ConnectionError if self.has_fault(host, "lost", step) else OSError("refused")
            self.hosts.half_done.discard((host, step))
            self.hosts.applied.add((host, step))
            self.observe()

    def undo(self, host, step, before=None):
        with self.lock:
            self._begin(host, step, counted=False)
            self._judge_value(host, step, before)
            if self.has_fault(host, "undo", step):
                raise OSError("stuck")
            for pairs in (self.hosts.applied, self.hosts.half_done, self.hosts.checked):
                pairs.discard((host, step))
            self.observe()

    def check(self, host, step, before):
        with self.lock:
            self._judge_value(host, step, before)
            is_made = (host, step) in self.hosts.applied
            if is_made and self.has_fault(host, "check", step):
                return "ill"
            self.hosts.checked.add((host, step))
            self.observe()
            return True

    def watch(self):
        return not any(self.has_fault(host, "damage", step) for host, step in [*self.hosts.applied])

    def drain(self, host, is_drained):
        with self.lock:
            if is_drained:
                self._require_partner(host)
                self.hosts.calls[host, "drained"] += 1
            (self.hosts.drained.add if is_drained else self.hosts.drained.discard)(host)
            self.observe()

    def announce(self):
        self.hosts.calls[None, "announced"] += 1
        self.observe()

    def reload(self, host, step):
        with self.lock:
            is_set = (host, step) in self.hosts.applied
            (self.hosts.loaded.add if is_set else self.hosts.loaded.discard)((host, step))
            self.observe()

    def _begin(self, host, step, counted=True):
        self._require_partner(host)
        self.hosts.calls[host, step] += counted
        if self.has_drain and step.startswith("c0") and host not in self.hosts.drained:
            self.hosts.wrongs.append(f"{step} touched {host} while it was in service")

    def _require_partner(self, host):
        down = self.hosts.drained | {name for name, _ in self.hosts.half_done}
        if self.one_per and any(other != host and other[0] == host[0] for other in down):
            self.hosts.wrongs.append(f"{host} was touched while its partner was down")

    def _judge_value(self, host, step, before):
        """What a node is given as `before` must be the host's level as the step's stage began."""
        earlier = [one.name for one in self.steps if one.stage < int(step[1])]
        if before not in (None, sum((host, name) not in self.idle for name in earlier)):
            self.hosts.wrongs.append(f"{step} on {host} was given a reading from after a change")

    def _source(self):
        parts = [_HEAD, _DRAIN * self.has_drain, _ONCE * self.has_once, _WATCH * self.has_watch]
        for stage in range(self.steps[-1].stage + 1):
            own = [step for step in self.steps if step.stage == stage]
            parts.append(_BEFORE.format(stage=stage, gather=", total: int" * stage))
            for step in own:
                options = [f"undo=undo_{step.name}"] * step.has_undo
                options += [f"when='needs_{step.name}'"] * (step.kind == "when")
                text = _ENSURE if step.kind == "ensure" else _UNDO * step.has_undo + _CHANGE
                text += _NEEDS * (step.kind == "when") + _CHECK * step.has_check
                parts.append(text.format(s=step.name, n=stage, options=", ".join(options)))
            if stage < self.steps[-1].stage:
                parts.append(_TOTAL.format(s=own[-1].name))
        return "\n".join(parts)


@dataclass(frozen=True)
class Setting:
    step: str

    def read(self, host: Host) -> bool:
        return World.current.needs(host.name, self.step)

    def diff(self, current):
        return "+ set" * current

    def apply(self, host, current):
        World.current.change(host.name, self.step)

    def undo(self, host, current):
        World.current.undo(host.name, self.step)


@dataclass(frozen=True)
class Daemon:
    follows: tuple

    def read(self, host: Host) -> None: ...

    def diff(self, current):
        return ""

    def apply(self, host, current): ...

    def undo(self, host, current): ...

    def react(self, host):
        World.current.reload(host.name, self.follows[0].step)


_HEAD = """
from typing import Any
from hostloom import ByHost, changes, ensure, verdict
from tests.job.changes.model import Daemon, Setting

@verdict
def ready(name: str) -> bool: return _world.guard(name)
"""
_DRAIN = """
def enable(name: str) -> None: _world.drain(name, False)
@changes(undo=enable, temporary=True)
def drained(name: str) -> None: _world.drain(name, True)
"""
_ONCE = """
def retract() -> None: ...
@changes(once=True, undo=retract)
def announced() -> None: _world.announce()
"""
_WATCH = """
@verdict(after_each_wave=True)
def unharmed(name: str, before0: int) -> bool: return before0 == 0 and _world.watch()
"""
_BEFORE = "def before{stage}(name: str{gather}) -> int: return _world.level(name, {stage})"
_TOTAL = "def total({s}: ByHost[Any]) -> int: return len({s})"
_UNDO = """
def undo_{s}(name: str, before{n}: int) -> None: _world.undo(name, "{s}", before{n})
"""
_CHANGE = """
@changes({options})
def {s}(name: str, before{n}: int) -> None: _world.change(name, "{s}", before{n})
"""
_ENSURE = """
@ensure
def {s}(before{n}: int) -> list: return [Setting("{s}"), Daemon((Setting("{s}"),))]
"""
_NEEDS = """
def needs_{s}(name: str) -> bool: return _world.needs(name, "{s}")
"""
_CHECK = """
@verdict
def check_{s}(name: str, before{n}: int, {s}: Any) -> bool:
    return _world.check(name, "{s}", before{n})
"""


class Recording:
    """Within the block, it collects `crashes`: the hosts, and how many entries the file has."""

    def __init__(self, world, monkeypatch):
        self.crashes = []
        self._world, self._monkeypatch = world, monkeypatch
        self._queued = self._durable = 0

    def __enter__(self):
        write = JournalWriter.write

        def counted(writer, entry):
            with self._world.lock:
                commit = write(writer, entry)
                self._queued += 1
                self._note()
                return commit and _Awaited(commit, self, self._queued)

        self._monkeypatch.setattr(JournalWriter, "write", counted)
        self._world.observe = self._note
        return self

    def __exit__(self, *error):
        self._monkeypatch.undo()
        self._world.observe = lambda: None

    def crashed_copy(self, journal, count, path):
        """The journal as it was with `count` of the entries that were written in the block."""
        shutil.copy(journal, path)
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            last = db.execute("SELECT max(id) FROM entries").fetchone()[0] - self._queued + count
            db.execute("DELETE FROM entries WHERE id > ?", [last])
            db.execute("UPDATE sqlite_sequence SET seq = ?", [last])

    def _note(self):
        hosts = copy.deepcopy(self._world.hosts)
        for crash in ((hosts, self._durable), (hosts, self._queued)):
            if crash not in self.crashes[-4:]:
                self.crashes.append(crash)


@dataclass
class _Awaited:
    """A commit. Only an entry that someone has waited for is sure to be on disk."""

    commit: object
    recording: Recording
    count: int

    def wait(self):
        self.commit.wait()
        with self.recording._world.lock:
            self.recording._durable = max(self.recording._durable, self.count)

    async def await_end(self):
        await self.commit.await_end()
        self.wait()
