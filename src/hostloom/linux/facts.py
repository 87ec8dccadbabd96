"""The facts that have no state beside them: `OsRelease`, `Disks`, `Listeners` and `Uptime`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Self

from hostloom.connections import Ssh
from hostloom.job import Fact, StateError
from hostloom.linux.scripts import texts
from hostloom.linux.tables import FactTable

_DF_LINE = re.compile(r"^(.+?) +(\d+) +(\d+) +(-?\d+) +(\d+)% +(/.*)$", re.M)
_WAITING = {"tcp": "0A", "udp": "07"}  # the kernel's number for the state of such a socket
_BIG_ENDIAN = re.compile(r"s390x?|ppc(64)?|sparc(64)?")


@dataclass(frozen=True)
class OsRelease(Fact):
    """The distribution, from os-release. `like` is those it derives from, and `fields` is all."""

    id: str
    version_id: str
    name: str
    pretty_name: str
    codename: str
    like: tuple[str, ...]
    fields: dict[str, str]

    @property
    def version(self) -> tuple[int, ...]:
        """The numbers of `version_id`, to compare: `release.version >= (9, 4)`."""
        return tuple(map(int, re.findall(r"\d+", self.version_id)))

    @classmethod
    def read(cls, ssh: Ssh) -> Self:
        (text,) = texts(ssh, "cat /etc/os-release 2>/dev/null || cat /usr/lib/os-release")
        pairs = re.findall(r"^(\w+)=(.*)$", text, re.M)
        fields = {key: " ".join(shlex.split(value)) for key, value in pairs}
        return cls(
            fields.get("ID", "linux"),
            fields.get("VERSION_ID", ""),
            fields.get("NAME", "Linux"),
            fields.get("PRETTY_NAME", "Linux"),
            fields.get("VERSION_CODENAME", ""),
            tuple(fields.get("ID_LIKE", "").split()),
            fields,
        )


@dataclass(frozen=True)
class Filesystem:
    """A mounted file system. Sizes are in bytes, and `percent` is how full `df` says it is."""

    device: str
    size: int
    used: int
    available: int
    percent: int


@dataclass(frozen=True)
class Disks(FactTable[Filesystem]):
    """Each `Filesystem`, by mount point."""

    by_name: dict[str, Filesystem]

    @classmethod
    def read(cls, ssh: Ssh) -> Self:
        (text,) = texts(ssh, "df -Pk 2>&1")  # its status is 1 if any one mount is closed to us
        if not (rows := _DF_LINE.findall(text)):
            raise StateError(f"df lists no file system: {text.strip()}")
        return cls(
            {
                mount: Filesystem(
                    device, int(size) << 10, int(used) << 10, int(free) << 10, int(full)
                )
                for device, size, used, free, full, mount in rows
            }
        )


@dataclass(frozen=True, order=True)
class Listener:
    """A socket that waits for clients. `protocol` is "tcp" or "udp"."""

    port: int
    protocol: str
    address: str


@dataclass(frozen=True)
class Listeners(Fact):
    """Each `Listener`, in order of port. `80 in listeners` asks about a port."""

    sockets: tuple[Listener, ...]

    @property
    def ports(self) -> frozenset[int]:
        return frozenset(listener.port for listener in self.sockets)

    def __iter__(self) -> Iterator[Listener]:
        return iter(self.sockets)

    def __len__(self) -> int:
        return len(self.sockets)

    def __contains__(self, wanted: object) -> bool:
        return wanted in self.sockets or wanted in self.ports

    @classmethod
    def read(cls, ssh: Ssh) -> Self:
        # The kernel's tables are on every host, which ss and netstat are not.
        tables = (
            f"cat /proc/net/{protocol} /proc/net/{protocol}6 | grep -E ' {state} |local_address'"
            for protocol, state in _WAITING.items()
        )
        machine, *found = texts(ssh, "uname -m", *tables)
        if not found[0]:
            raise StateError("/proc/net/tcp can't be read")
        step = 1 if _BIG_ENDIAN.fullmatch(machine.strip()) else -1
        sockets = set()
        for protocol, table in zip(_WAITING, found, strict=True):
            for address, port in re.findall(r"^ *\d+: (\w+):(\w+) ", table, re.M):
                raw = bytes.fromhex(address)
                packed = b"".join(raw[at : at + 4][::step] for at in range(0, len(raw), 4))
                sockets.add(Listener(int(port, 16), protocol, str(ip_address(packed))))
        return cls(tuple(sorted(sockets)))


@dataclass(frozen=True)
class Uptime(Fact):
    """The time since the host booted. `boot_id` is new at each boot."""

    seconds: float
    boot_id: str

    @property
    def days(self) -> float:
        return self.seconds / 86_400

    @classmethod
    def read(cls, ssh: Ssh) -> Self:
        files = ["/proc/uptime", "/proc/sys/kernel/random/boot_id"]
        seconds, _, boot_id = ssh.run(["cat", *files]).stdout.split()[-3:]
        return cls(float(seconds), boot_id)
