"""What `Lab` and `LabProcess` share: the hosts, the port, the host key and the inventory."""

import json
import os
import secrets
import socket
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from hostloom.inventory import ConnectionOptions, Defaults, Host, Hosts, Inventory
from hostloom.lab.answers import Answers
from hostloom.lab.devices.device import LabDevice
from hostloom.lab.faults import Fault
from hostloom.lab.host import LabHost
from hostloom.lab.machine import LabMachine
from hostloom.suggest import did_you_mean

ADDRESS = "127.0.0.1"
MAX_HOSTS = 100_000
_MARK = "# Simulated hosts. The next hostloom lab in this folder replaces this file.\n"


class BaseLab:
    def __init__(
        self,
        count: int,
        *,
        devices: int = 0,
        faults: Mapping[str, Fault | str] | None = None,
        port: int = 0,
        password: str | None = None,
        authorized_keys: Sequence[str] = (),
    ) -> None:
        """`faults` is by host name. Without a `port` or a `password`, the lab picks one.

        `authorized_keys` are public keys, in OpenSSH's spelling, that every host also accepts.
        """
        sizes = (count, devices)
        if any(type(n) is not int or n < 0 for n in sizes) or not 1 <= sum(sizes) <= MAX_HOSTS:
            raise ValueError(f"a lab has from 1 to {MAX_HOSTS:,} hosts and devices")
        self.port = port
        self.password = password or secrets.token_urlsafe(12)
        self._authorized_keys = list(authorized_keys)
        self._answers = Answers()
        hosts = (LabHost(number, self.password, self._answers) for number in range(1, count + 1))
        self._hosts = {host.name: host for host in hosts}
        routers = [LabDevice(n, self.password, self._answers) for n in range(1, devices + 1)]
        for one, other in zip(routers[::2], routers[1::2], strict=False):
            one.peer, other.peer = other, one
        self._devices = {device.name: device for device in routers}
        self._machines: dict[str, LabMachine] = {**self._hosts, **self._devices}
        for name, fault in (faults or {}).items():
            if name not in self._machines:
                raise ValueError(
                    f"the lab has no host {name!r}{did_you_mean(str(name), self._machines)}"
                )
            self._machines[name].fault = fault
        self._plugins = ("ssh", "cli") if devices else ("ssh",)
        self._running: ExitStack | None = None
        self._known_hosts = Path()

    def start(self) -> Self:
        """Begin to serve. `with` does this, and stops afterwards."""
        if self._running is not None:
            raise RuntimeError("the lab is already running")
        with ExitStack() as running:
            listener = socket.create_server((ADDRESS, self.port), backlog=socket.SOMAXCONN)
            running.enter_context(listener)
            self.port = listener.getsockname()[1]
            folder = running.enter_context(tempfile.TemporaryDirectory(prefix="hostloom-lab-"))
            self._known_hosts = Path(folder, "known_hosts")
            self._serve(listener, running)
            self._running = running.pop_all()
        return self

    def _serve(self, listener: socket.socket, running: ExitStack) -> None:
        """Answer on `listener`, with a key from `_new_key`, until `running` closes."""
        raise NotImplementedError

    def _new_key(self) -> str:
        import asyncssh

        for key in self._authorized_keys:
            asyncssh.import_public_key(key)  # a bad one is the caller's error, not the server's
        host_key = asyncssh.generate_private_key("ssh-ed25519")
        self._known_hosts.write_text(
            f"[{ADDRESS}]:{self.port} {host_key.export_public_key().decode()}"
        )
        return host_key.export_private_key().decode()

    def stop(self) -> None:
        """Cut every connection and free the port. Stopping twice is harmless."""
        running, self._running = self._running, None
        if running is not None:
            running.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def known_hosts(self) -> Path:
        """A file that holds the lab's host key, for as long as the lab runs."""
        if self._running is None:
            raise RuntimeError("the lab is not running; use it in a `with` block, or call start()")
        return self._known_hosts

    def inventory(self) -> Inventory:
        """A new inventory of the lab's hosts, whose connections never look in ~/.ssh."""
        fields, extras = self._defaults(self.known_hosts)
        options = {name: ConnectionOptions(extras=dict(extras)) for name in self._plugins}
        defaults = Defaults(**fields, connection_options=options)
        hosts = {name: Host(name, defaults=defaults, **entry) for name, entry in self._entries()}
        return Inventory(hosts=Hosts(hosts), defaults=defaults)

    def write_inventory(self, folder: str | os.PathLike[str]) -> Path:
        """Write the inventory as files that `load_inventory` reads. Replaces only a lab's own."""
        folder = Path(folder).absolute()
        fields, extras = self._defaults(folder / "known_hosts")
        fields["connection_options"] = {name: {"extras": extras} for name in self._plugins}
        texts = {
            "hosts.yaml": "".join(_yaml(name, entry) for name, entry in self._entries()),
            "defaults.yaml": "".join(_yaml(key, value) for key, value in fields.items()),
            "known_hosts": self.known_hosts.read_text(),
        }
        for path in (folder / name for name in texts):
            if path.exists() and not path.read_bytes().startswith(_MARK.encode()):
                raise FileExistsError(f"{path} was not written by a lab; choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (folder / name).touch(0o600)
            (folder / name).write_text(_MARK + text, encoding="utf-8")
        return folder

    def _defaults(self, known_hosts: Path) -> tuple[dict[str, Any], dict[str, Any]]:
        fields = {"hostname": ADDRESS, "port": self.port, "password": self.password}
        return fields, {"known_hosts": str(known_hosts), "client_keys": [], "ssh_config": "none"}

    def _entries(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for name, host in self._machines.items():
            yield name, {"username": name, "platform": host.platform, "data": dict(host.data)}


def _yaml(key: str, value: object) -> str:
    return f"{key}: {json.dumps(value, ensure_ascii=False)}\n"
