"""A real OpenSSH server on loopback, with its default limits and everything in one folder.

    with Sshd(tmp_path / "sshd") as sshd:
        fleet = Fleet(sshd.inventory(20))

Without OpenSSH the test is skipped, unless the variable CI is set.
"""

import getpass
import grp
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

SSHD = shutil.which("sshd", path=f"/usr/sbin{os.pathsep}{os.environ['PATH']}")


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


def require_openssh():
    if not (SSHD and shutil.which("ssh-keygen")):
        lacking("OpenSSH is not installed")


def require_terminals():
    """sshd gives a terminal to the group tty, which only root can do unless it is that group's."""
    master, terminal = os.openpty()
    group = os.fstat(terminal).st_gid
    os.close(master)
    os.close(terminal)
    if os.geteuid() != 0 and group != grp.getgrnam("tty").gr_gid:
        lacking("without root, sshd can't hand out this machine's terminals")


def eventually(holds, seconds=20):
    """Wait for something that another process or thread brings about, and gives no signal of."""
    deadline = time.monotonic() + seconds
    while not (outcome := holds()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return outcome


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def keygen(path, kind="ed25519", passphrase="", *more):
    require_openssh()
    command = ["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-C", "", "-f", path, *more]
    if not os.path.exists(path):
        subprocess.run(command, check=True, stdin=subprocess.DEVNULL)
    return Path(path)


def public(key):
    """The type and the base64 of a key that `keygen` made."""
    return Path(f"{key}.pub").read_text().strip()


class Sshd:
    """Lets the current user in with `key`. Commands run with `folder` as their HOME."""

    def __init__(self, folder, *settings, host_key_kinds=("ed25519",), run=(SSHD,)):
        self.folder, self._settings, self._run = Path(folder), settings, run
        self.folder.mkdir(parents=True, exist_ok=True)
        self.username = getpass.getuser()
        self.key = keygen(self.folder / "client_key")
        self.host_keys = {
            kind: keygen(self.folder / f"host_{kind}", kind) for kind in host_key_kinds
        }
        self.known_hosts = self.folder / "known_hosts"
        self._log = self.folder / "log"
        self.authorize(public(self.key))

    def __enter__(self):
        for _ in range(5):  # another process may take the port first
            self.port = free_port()
            if self._start():
                self.known_hosts.write_text("".join(map(self.known_line, self.host_keys)))
                return self
            if "privilege separation directory" in self.log():
                lacking("run as root, sshd needs the folder /run/sshd")
        raise RuntimeError(f"sshd did not start:\n{self.log()}")

    def _start(self):
        lines = [
            *self._settings,  # the first value of a keyword wins
            f"ListenAddress 127.0.0.1:{self.port}",
            *(f'HostKey "{key}"' for key in self.host_keys.values()),
            f'AuthorizedKeysFile "{self.folder}/authorized_keys"',
            f'SetEnv "HOME={self.folder}"',
            *([] if "Subsystem" in str(self._settings) else ["Subsystem sftp internal-sftp"]),
            "PidFile none",
            "StrictModes no",
            "PermitUserRC no",
            "PasswordAuthentication no",
            "KbdInteractiveAuthentication no",
            "LogLevel VERBOSE",
        ]
        config = self.folder / "sshd_config"
        config.write_text("\n".join(lines) + "\n")
        self._log.write_text("")
        self._process = subprocess.Popen([*self._run, "-D", "-f", config, "-E", self._log])
        self.pid = self._process.pid
        eventually(lambda: "Server listening" in self.log() or self._process.poll() is not None)
        return self._process.poll() is None

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()

    def authorize(self, line):
        with open(self.folder / "authorized_keys", "a") as file:
            file.write(f"{line}\n")

    def known_line(self, kind="ed25519", name=None):
        return f"{name or f'[127.0.0.1]:{self.port}'} {public(self.host_keys[kind])}\n"

    def log(self):
        return self._log.read_text()

    def logins(self):
        return self.log().count("Accepted publickey")

    def extras(self, **others):
        """Options that reach this server, and read nothing in ~/.ssh."""
        files = {"known_hosts": str(self.known_hosts), "client_keys": [str(self.key)]}
        return {**files, "ssh_config": "none", **others}

    def login(self, **extras):
        """The arguments of `Ssh.open`."""
        where = {"hostname": "127.0.0.1", "port": self.port, "username": self.username}
        return {**where, "extras": self.extras(**extras)}

    def inventory(self, count=1, **extras):
        """Hosts h1, h2 and so on, which are all this server."""
        from hostloom import ConnectionOptions, Host, Inventory

        options = {"ssh": ConnectionOptions(**self.login(**extras))}
        names = [f"h{number}" for number in range(1, count + 1)]
        return Inventory(hosts={name: Host(name, connection_options=options) for name in names})


@contextmanager
def ssh_agent(folder, *keys):
    """An agent that holds `keys`. Gives the path of its socket."""
    path = Path(folder, "agent")
    command = ["ssh-agent", "-D", "-a", path.name]  # a socket's whole path may be too long to bind
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            environment = {**os.environ, "SSH_AUTH_SOCK": path.name}
            subprocess.run(["ssh-add", "-q", *keys], cwd=folder, env=environment, check=True)
            yield path
        finally:
            agent.terminate()
