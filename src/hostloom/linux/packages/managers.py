"""What apt and dnf are asked, and how their answers are read."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from hostloom.connections import CommandResult, Ssh
from hostloom.job import StateError
from hostloom.linux.packages.versions import DebVersion, RpmVersion, Version
from hostloom.linux.scripts import PLAIN_LOCALE, last_words, require, texts, words

_DPKG_FORMAT = r"${db:Status-Abbrev}\t${Package}\t${Architecture}\t${Version}\n"
_RPM_FORMAT = r"%{NAME}\t%{EPOCH}:%{VERSION}-%{RELEASE}\n"
# The output is held until the end: if the connection is lost, a write to it would kill the
# manager in the middle of its transaction.
_UNATTENDED = (
    f"{PLAIN_LOCALE} DEBIAN_FRONTEND=noninteractive; "
    'said=$("$@" 2>&1); status=$?; printf %s "$said"; exit $status'
)


class PackageRequest(NamedTuple):
    """One transaction: `verb` is "install" or "remove", and a version may be None."""

    verb: str
    versions: Mapping[str, str | None]


class CannotPlanError(StateError):
    """The manager sees no way to do what was asked."""


class PackageManager(ABC):
    name: ClassVar[str]
    version: ClassVar[type[Version]]

    @abstractmethod
    def plan(self, ssh: Ssh, request: PackageRequest) -> dict[str, str | None]:
        """Each package that the request would touch, with its new version or None."""

    @abstractmethod
    def available(self, ssh: Ssh, names: Sequence[str]) -> list[tuple[str, Version]]:
        """The versions of these packages that the repositories offer."""

    @abstractmethod
    def _command(self, request: PackageRequest, flag: str) -> list[str]: ...

    def refresh(self, ssh: Ssh) -> None:  # noqa: B027
        """Bring the lists of packages up to date, if the manager doesn't by itself."""

    def carry_out(self, ssh: Ssh, request: PackageRequest) -> None:
        require(_run(ssh, self._command(request, "-y")), f"{self.name} {request.verb}")


class Apt(PackageManager):
    name, version = "apt-get", DebVersion

    def plan(self, ssh: Ssh, request: PackageRequest) -> dict[str, str | None]:
        if not (result := _run(ssh, self._command(request, "-s"))):
            said = re.findall(r"^(?:E: .*| \S+ : .*)", result.stdout, re.M)
            raise CannotPlanError("; ".join(map(str.strip, said)) or last_words(result))
        rows = re.findall(
            r"^(Inst|Conf|Remv|Purg) (\S+)(?: \[\S*\])?(?: \((\S+))?", result.stdout, re.M
        )
        # What is only configured was left half installed, and is ours only if it was asked for.
        return {n: new or None for verb, n, new in rows if verb != "Conf" or n in request.versions}

    def available(self, ssh: Ssh, names: Sequence[str]) -> list[tuple[str, Version]]:
        listing = _run(ssh, ["apt-cache", "madison", *names]).stdout
        rows = re.findall(r"^ *(\S+) \| +(\S+) \|.* Packages$", listing, re.M)
        return [(name, DebVersion(version)) for name, version in rows]

    def refresh(self, ssh: Ssh) -> None:
        # One repository that is down needn't matter. If it does, the plan or the install says so.
        _run(ssh, ["apt-get", "-q", "update"])

    def _command(self, request: PackageRequest, flag: str) -> list[str]:
        options = (
            "APT::Cmd::Pattern-Only=true",  # or a name with a dot may be read as a pattern
            "DPkg::Lock::Timeout=300",
            "Dpkg::Options::=--force-confdef",
            "Dpkg::Options::=--force-confold",
        )
        flags = [word for option in options for word in ("-o", option)]
        flags += ["--allow-downgrades"] * any(request.versions.values())
        names = [f"{name}={v}" if v else name for name, v in request.versions.items()]
        return ["apt-get", "-q", flag, *flags, request.verb, *names]


class Dnf(PackageManager):
    name, version = "dnf", RpmVersion

    def plan(self, ssh: Ssh, request: PackageRequest) -> dict[str, str | None]:
        result = _run(ssh, self._command(request, "--assumeno"))
        table, found, _ = result.stdout.partition("\nTransaction Summary")
        if not found and not result.ok:
            raise CannotPlanError("; ".join(last_words(result).splitlines()[-3:]))
        planned: dict[str, str | None] = {}
        # A long name pushes the rest of its row onto the next line.
        for heading, rows in re.findall(r"^([A-Z][\w /]+):\n((?: .*\n)+)", f"{table}\n", re.M):
            for name in re.findall(
                r"^ +replacing +(\S+?)(?:\.(?:noarch|x86_64|\w+64|i686))?\s", rows, re.M
            ):
                planned.setdefault(name, None)
            for name, version in re.findall(r"^ (\S+)\s+\w+\s+(\S+-\S+)\s", rows, re.M):
                if heading.startswith("Removing"):
                    planned.setdefault(name, None)
                elif heading.startswith(("Installing", "Upgrading", "Downgrading")):
                    planned[name] = version.removeprefix("0:")
        return planned

    def available(self, ssh: Ssh, names: Sequence[str]) -> list[tuple[str, Version]]:
        form = "%{name} %{epoch}:%{version}-%{release}\n"
        listing = _run(ssh, ["dnf", "-q", "repoquery", "--queryformat", form, *names]).stdout
        rows = re.findall(r"^(\S+) (?:0:)?(\S+-\S+)$", listing, re.M)
        return [(name, RpmVersion(version)) for name, version in rows]

    def _command(self, request: PackageRequest, flag: str) -> list[str]:
        names = [f"{name}-{v}" if v else name for name, v in request.versions.items()]
        return ["dnf", flag, "--setopt=clean_requirements_on_remove=False", request.verb, *names]


MANAGERS: dict[str, PackageManager] = {manager.name: manager for manager in (Apt(), Dnf())}


def read_installed(ssh: Ssh) -> tuple[PackageManager, dict[str, str]]:
    """The host's manager, and each installed package's version: the newest, if it has several."""
    dpkg = words("dpkg-query", "-W", "-f", _DPKG_FORMAT)
    rpm = words("rpm", "-qa", "--qf", _RPM_FORMAT)
    # A host may have some of the other family's tools too.
    may_be_debian = "! grep -Eq '^ID(_LIKE)?=.*(rhel|fedora)' /etc/os-release && command -v apt-get"
    (listing,) = texts(ssh, f"{may_be_debian} && {dpkg} | grep . || {{ {rpm} && echo listed; }}")
    rows = [line.split("\t") for line in listing.splitlines()]
    if debs := [row for row in rows if len(row) == 4]:
        native = next((row[2] for row in debs if row[1] == "dpkg"), debs[0][2])
        return MANAGERS[Apt.name], {
            name if architecture in (native, "all") else f"{name}:{architecture}": version
            for status, name, architecture, version in debs
            if status[1] in "iWt"  # installed, though triggers may be pending
        }
    if ["listed"] not in rows:
        raise StateError("this host has neither apt nor a working rpm")
    pairs = (row for row in rows if len(row) == 2)
    rpms = [(name, RpmVersion(re.sub(r"^(0|\(none\)):", "", version))) for name, version in pairs]
    return MANAGERS[Dnf.name], {name: str(version) for name, version in sorted(rpms)}


def _run(ssh: Ssh, command: Sequence[str]) -> CommandResult:
    return ssh.run(["sh", "-c", _UNATTENDED, "sh", *command], check=False)
