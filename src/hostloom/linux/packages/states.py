"""`Package` and `Packages`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple, Self

from hostloom.connections import Ssh
from hostloom.job import NotAppliedError, State, StateError
from hostloom.linux import arguments
from hostloom.linux.packages.managers import (
    MANAGERS,
    CannotPlanError,
    PackageManager,
    PackageRequest,
    read_installed,
)
from hostloom.linux.packages.versions import Version
from hostloom.linux.tables import FactTable

# To apt, a name that ends in a dash is one to remove.
_NAME = r"[A-Za-z0-9][\w.+-]*(?<!-)(:\w+)?"


@dataclass(frozen=True)
class Packages(FactTable[str]):
    """Each installed package's `Version`, by name. `manager` is "apt-get" or "dnf"."""

    by_name: dict[str, str]
    manager: str = "apt-get"

    def __getitem__(self, name: str) -> Version:
        return MANAGERS[self.manager].version(self.by_name[name])

    @classmethod
    def read(cls, ssh: Ssh) -> Self:
        manager, installed = read_installed(ssh)
        return cls(installed, manager.name)


class PackageChange(NamedTuple):
    name: str
    old: str | None
    new: str | None
    can_go_back: bool = True


@dataclass(frozen=True)
class Transaction:
    """What the manager would do, with every dependency. `obstacle` says why it can't yet."""

    manager: str
    asked: dict[str, str | None] = field(default_factory=dict)
    changes: Sequence[PackageChange] = ()
    obstacle: str = ""


@dataclass(frozen=True)
class Package(State[Transaction]):
    """A package that is installed, or with `absent` is not. A list of names is one transaction.

    Any version will do, unless `version` names one; it may leave out the epoch and the release.
    Removing a package, by `absent` or by an undo, keeps its configuration and its data.
    """

    name: str | Sequence[str]
    _: KW_ONLY
    version: str | None = None
    absent: bool = False

    def __post_init__(self) -> None:
        arguments.switch("absent", self.absent)
        names = arguments.several("name", self.name)
        for name in names:
            arguments.text("a package's name", name, _NAME, "of letters, digits and _.+-")
        if self.version == "latest":
            raise ValueError("name the version, so that every wave gets what the first one proved")
        if self.version is not None:
            arguments.text("version", self.version, r"\w[\w.+:~^-]*", "such as 1.2.3-1")
            if self.absent or len(names) != 1:
                raise ValueError("version goes with one package that is to be installed")
        if not isinstance(self.name, str):
            arguments.settle(self, name=names)

    def __str__(self) -> str:
        return f"Package {', '.join(self._names)}"

    @property
    def drift_key(self) -> str:
        return str(self)

    @property
    def _names(self) -> Sequence[str]:
        return [self.name] if isinstance(self.name, str) else self.name

    @property
    def _verb(self) -> str:
        return "remove" if self.absent else "install"

    def read(self, ssh: Ssh) -> Transaction:
        manager, installed = read_installed(ssh)
        wrong = [name for name in self._names if not self._is_right(installed.get(name))]
        if not wrong:
            return Transaction(manager.name)
        asked: dict[str, str | None] = dict.fromkeys(wrong, self.version)
        if self.version is not None:
            offered = manager.available(ssh, wrong)
            fitting = (v for name, v in offered if name in wrong and v.is_one_of(self.version))
            asked[wrong[0]] = str(max(fitting, default=self.version))
        try:
            planned = manager.plan(ssh, PackageRequest(self._verb, asked))
        except CannotPlanError as error:  # an earlier state may still add its repository
            return Transaction(manager.name, asked, obstacle=str(error))
        replaced = [name for name in planned if name in installed]
        offered = manager.available(ssh, replaced) if replaced else []
        changes = [
            PackageChange(name, old, new, old is None or (name, old) in offered)
            for name, new in planned.items()
            if (old := installed.get(name)) != new
        ]
        # Nothing planned is right for a name that another package provides, but not for a version.
        obstacle = "it has no such version" if self.version and not changes else ""
        return Transaction(manager.name, asked, changes, obstacle)

    def diff(self, current: Transaction) -> str:
        if current.obstacle:
            reason = f"{current.manager} can't plan it yet: {current.obstacle}"
            return f"{self}: {self._verb} {self.version or ''}".rstrip() + f" ({reason})"
        return "\n".join(map(_described, current.changes))

    def irreversible(self, current: Transaction) -> str:
        lost = [f"{one.name} {one.old}" for one in current.changes if not one.can_go_back]
        return f"no repository has {', '.join(lost)} any more" if lost else ""

    def prepare(self, ssh: Ssh) -> None:
        if not self.absent:
            read_installed(ssh)[0].refresh(ssh)

    def apply(self, ssh: Ssh, current: Transaction) -> None:
        if current.obstacle:
            raise NotAppliedError(f"{current.manager} can't {self._verb} it: {current.obstacle}")
        MANAGERS[current.manager].carry_out(ssh, PackageRequest(self._verb, current.asked))

    def undo(self, ssh: Ssh, current: Transaction) -> None:
        manager, installed = read_installed(ssh)
        old = {
            one.name: one.old
            for one in current.changes
            if one.old and one.can_go_back and self._is_to_go_back(one, installed.get(one.name))
        }
        if old:
            untouched = installed.keys() - {one.name for one in current.changes}
            self._put_back(ssh, manager, old, untouched)
        if added := [one.name for one in current.changes if one.old is None]:
            self._remove(ssh, manager, added)

    def _is_to_go_back(self, change: PackageChange, now: str | None) -> bool:
        """A dependency that somebody has upgraded since stays as it is."""
        return now != change.old and (change.name in self._names or now in (change.new, None))

    def _put_back(
        self, ssh: Ssh, manager: PackageManager, old: dict[str, str], untouched: set[str]
    ) -> None:
        """To install an old version, the manager would remove whatever needs the new one."""
        request = PackageRequest("install", old)
        if others := sorted(untouched.intersection(manager.plan(ssh, request))):
            raise StateError(f"{self} is not put back, as that would alter {', '.join(others)}")
        manager.carry_out(ssh, request)
        installed = read_installed(ssh)[1]  # dnf keeps a newer kernel beside the old one
        if wrong := [name for name in old if installed.get(name) != old[name]]:
            raise StateError(f"{manager.name} left {', '.join(wrong)} at another version")

    def _remove(self, ssh: Ssh, manager: PackageManager, added: list[str]) -> None:
        """Remove what was added, but for dependencies that something else has come to need."""
        for names in (added, [name for name in added if name in self._names]):
            request = PackageRequest("remove", dict.fromkeys(names))
            if not (names and (planned := manager.plan(ssh, request))):
                return
            if not (others := sorted(planned.keys() - added)):
                return manager.carry_out(ssh, request)
        raise StateError(f"{self} is not removed, as {', '.join(others)} would go with it")

    def _is_right(self, version: str | None) -> bool:
        if version is None or self.absent:
            return (version is None) == self.absent
        return self.version is None or Version(version).is_one_of(self.version)


def _described(change: PackageChange) -> str:
    if change.old is None:
        return f"Package {change.name}: install {change.new}"
    if change.new is None:
        return f"Package {change.name}: remove {change.old}"
    return f"Package {change.name}: {change.old} -> {change.new}"
