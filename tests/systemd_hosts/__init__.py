"""Real Debian hosts for tests: systemd as PID 1, sshd, sudo, apt, dnf, busybox and true reboots.

Each host is a container on an overlay of one shared root, with a network of its own that leads
nowhere. A port on 127.0.0.1 is relayed to its sshd. They need root, and Debian's debootstrap,
systemd-container and iproute2. The shared root takes a few minutes to build, and is then kept.

    with systemd_hosts("web1", "web2") as hosts:
        Fleet(inventory_of(hosts)) ...
"""

import ctypes
import fcntl
import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from hostloom import Ssh, load_inventory

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("HOSTLOOM_TEST_CACHE", "/var/tmp/hostloom-tests"))
SUDO_PASSWORD = "Sud0-pw-9x"  # deploy's; the users trusted and root need none
CLONE_NEWNET = 0x40000000


def require_systemd_hosts():
    """Skip the test where such hosts can't run. In CI, fail it."""
    programs = ("debootstrap", "systemd-nspawn", "ip", "unshare", "nsenter")
    missing = [program for program in programs if not shutil.which(program)]
    if missing := missing + ["root"] * (os.geteuid() != 0):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(missing)}")


def shared_root():
    """Build the root once for each version of the recipe, whoever else is asking."""
    recipe = HERE / "build.sh"
    root = CACHE / f"debian-{hashlib.sha256(recipe.read_bytes()).hexdigest()[:12]}"
    CACHE.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            partial = root.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            _run("unshare", "--mount", "bash", recipe, partial)
            partial.rename(root)
    return root


@contextmanager
def systemd_hosts(*names):
    """Boot new hosts, and give them by name. Nothing of them is left afterwards."""
    require_systemd_hosts()
    root = shared_root()
    with ExitStack() as stack:
        hosts = {name: stack.enter_context(SystemdHost(name, root).running()) for name in names}
        for host in hosts.values():
            host.wait_for_sshd()
        yield hosts


def write_inventory(hosts, folder, user="deploy", **data):
    """Write `folder`/hosts.yaml for the hosts. Each keyword names a host and gives its data."""
    entries = {
        name: {"connection_options": {"ssh": host.login(user)}, "data": data.get(name, {})}
        for name, host in hosts.items()
    }
    Path(folder, "hosts.yaml").write_text(json.dumps(entries))
    return Path(folder, "hosts.yaml")


def inventory_of(hosts, user="deploy", **data):
    with tempfile.TemporaryDirectory() as folder:
        return load_inventory(write_inventory(hosts, folder, user, **data))


class SystemdHost:
    def __init__(self, name, base):
        self.name, self._base = name, base

    def login(self, user="deploy"):
        """The arguments of `Ssh.open`, which are also an inventory's connection options."""
        extras = {
            "known_hosts": str(self.known_hosts),
            "client_keys": [str(self.key)],
            "ssh_config": "none",
        }
        if user == "deploy":
            extras["sudo_password"] = SUDO_PASSWORD
        return {"hostname": "127.0.0.1", "port": self.port, "username": user, "extras": extras}

    @contextmanager
    def connect(self, user="deploy"):
        ssh = Ssh()
        ssh.open(**self.login(user))
        try:
            yield ssh
        finally:
            ssh.close()

    def sh(self, script, *arguments, input=b""):
        """Run a script as root on the host, not through SSH, and give what it printed."""
        enter = ("nsenter", "--all", "--target", self._init(), "env", "-i")
        path = "PATH=/usr/sbin:/usr/bin"
        return _run(*enter, path, "/bin/bash", "-ec", script, "bash", *arguments, input=input)

    def path(self, path):
        """One of the host's files, as this process can open it."""
        return Path(f"/proc/{self._init()}/root{path}")

    def _init(self):
        return (self._cgroup / "payload/init.scope/cgroup.procs").read_text().split()[0]

    @contextmanager
    def running(self):
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=CACHE)))
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            stack.callback(listener.shutdown, socket.SHUT_RDWR)
            self.port, self._console = listener.getsockname()[1], folder / "console"
            self._lay_out(folder)
            self._cgroup = _own_cgroup() / f"hostloom-{folder.name}"
            self._cgroup.mkdir()
            join = 'echo $$ > "$0/cgroup.procs"; exec unshare --mount --net bash "$@"'
            command = ["bash", "-c", join, self._cgroup, HERE / "boot.sh"]
            console = stack.enter_context(self._console.open("w"))
            self._process = subprocess.Popen(
                [*command, self._base, folder, self.name],
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,
            )
            stack.callback(self._stop)
            # A socket belongs to the network of the thread that made it.
            self._inside = stack.enter_context(ThreadPoolExecutor(1, initializer=self._enter))
            threading.Thread(target=self._accept, args=[listener], daemon=True).start()
            yield self

    def _lay_out(self, folder):
        etc = folder / "upper/etc"
        for each in (etc / "ssh", folder / "work", folder / "root"):
            each.mkdir(parents=True)
        for each in (etc / "ssh", etc, etc.parent):
            each.chmod(0o755)
        self.key, self.known_hosts = folder / "key", folder / "known_hosts"
        host_key = etc / "ssh/ssh_host_ed25519_key"
        for key in (self.key, host_key):
            _run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        shutil.copy(f"{self.key}.pub", etc / "ssh/test_key.pub")
        self.known_hosts.write_text(
            f"[127.0.0.1]:{self.port} {Path(f'{host_key}.pub').read_text()}"
        )
        (etc / "hostname").write_text(f"{self.name}\n")
        (etc / "hosts").write_text(f"127.0.0.1 localhost {self.name}\n")

    def _enter(self):
        network = f"/proc/{self._process.pid}/ns/net"
        while os.readlink(network) == os.readlink("/proc/thread-self/ns/net"):
            time.sleep(0.01)
        with open(network) as file:
            assert ctypes.CDLL(None).setns(file.fileno(), CLONE_NEWNET) == 0

    def _dial(self):
        return self._inside.submit(socket.create_connection, ("127.0.0.1", 22)).result()

    def wait_for_sshd(self):
        deadline = time.monotonic() + 90
        while time.monotonic() < deadline and self._process.poll() is None:
            with suppress(OSError), self._dial() as sshd:
                # Until the boot ends, only root may log in.
                if sshd.recv(4) and not self.path("/run/nologin").exists():
                    return
            time.sleep(0.1)
        raise RuntimeError(f"{self.name} did not boot:\n{self._console.read_text()}")

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                threading.Thread(
                    target=self._relay, args=listener.accept()[:1], daemon=True
                ).start()

    def _relay(self, client):
        with suppress(OSError, RuntimeError), client, self._dial() as sshd:
            answers = threading.Thread(target=_copy, args=(sshd, client), daemon=True)
            answers.start()
            _copy(client, sshd)
            answers.join()

    def _stop(self):
        while "populated 1" in (self._cgroup / "cgroup.events").read_text():
            for members in self._cgroup.rglob("cgroup.procs"):
                with suppress(OSError):
                    for pid in members.read_text().split():
                        os.kill(int(pid), signal.SIGKILL)
            time.sleep(0.05)
        self._process.kill()
        self._process.wait()
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            os.rmdir(folder)


def _copy(source, target):
    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError):
        while data := source.recv(2**18):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _own_cgroup():
    mount = _run("findmnt", "--noheadings", "--types", "cgroup2", "--output", "TARGET").split()[0]
    return Path(mount + Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip())


def _run(*words, input=b""):
    done = subprocess.run(words, input=input, capture_output=True)
    printed = done.stdout.decode(errors="surrogateescape")
    assert done.returncode == 0, printed[-2000:] + done.stderr.decode(errors="replace")[-2000:]
    return printed
