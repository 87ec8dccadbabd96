"""A host with real users, shells, sudo and dropbear, in a mount namespace of its own.

Overlays on /etc, /usr and /var keep all of it from this machine. `fetch.sh` gets the programs.
"""

import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.openssh import SSHD, Sshd, eventually, free_port, lacking, public

RIG = Path(os.environ.get("HOSTLOOM_SSH_RIG", Path(__file__).parents[3] / ".rigs" / "ssh"))
PASSWORD = "Sud0 pw'9x"

_SET_UP = """
set -e
mount -t tmpfs tmpfs "$SCRATCH"
for top in etc usr var; do
    mkdir "$SCRATCH/$top" "$SCRATCH/$top.work"
    mount -t overlay overlay "/$top" \
        -o "lowerdir=/$top:$RIG/debian/$top,upperdir=$SCRATCH/$top,workdir=$SCRATCH/$top.work"
done
for top in run srv; do mount -t tmpfs -o mode=755 tmpfs "/$top"; done
mkdir -p /run/sshd /var/empty /srv/home
cp -r /usr/lib/locale/C.utf8 /usr/lib/locale/de_DE.utf8
add() {
    useradd -m -b /srv/home -s "$2" "$1"
    echo "$1:$PASSWORD" | chpasswd
    mkdir "/srv/home/$1/.ssh"
    echo "$KEY" > "/srv/home/$1/.ssh/authorized_keys"
    chown -R "$1:" "/srv/home/$1"
    echo "$2" >> /etc/shells
}
for user in asked trusted limited barred; do add $user /bin/sh; done
for shell in bash fish tcsh zsh; do add $shell /usr/bin/$shell; done
echo ready
read -r _
"""
_SUDOERS = """
Defaults secure_path=/usr/sbin:/usr/bin, timestamp_timeout=0, !fqdn, !syslog
root, asked, limited, bash, fish, tcsh, zsh ALL=(ALL) ALL
trusted ALL=(ALL) NOPASSWD: ALL
limited ALL=(ALL) NOPASSWD: /usr/bin/cat
"""
# It counts every password, and has no delay after a wrong one.
_PAM = """
auth [success=1 default=ignore] pam_unix.so nodelay
auth [default=die] pam_exec.so quiet /bin/sh -c [echo >> /run/wrong]
auth required pam_permit.so
account required pam_permit.so
session required pam_permit.so
"""


def fetched(part):
    if not (RIG / part).exists():
        lacking("run tests/connections/real/fetch.sh first")
    return RIG / part


class PrivateHost:
    def __init__(self, pid, folder):
        self.enter = ["nsenter", f"--mount=/proc/{pid}/ns/mnt"]
        self._root = Path(f"/proc/{pid}/root")
        keys = "AuthorizedKeysFile .ssh/authorized_keys"
        self.sshd = Sshd(folder, keys, "SetEnv RIG=1", "AcceptEnv LANG", run=[*self.enter, SSHD])

    def path(self, path):
        return self._root / path.lstrip("/")

    def sh(self, script):
        return subprocess.check_output([*self.enter, "sh", "-ec", script], text=True)

    def sudoers(self, more=""):
        self.path("/etc/sudoers").write_text(_SUDOERS + more + "\n")
        self.path("/etc/pam.d/sudo").write_text(_PAM)
        self.path("/run/wrong").write_text("")
        self.path("/run/wrong").chmod(0o666)

    def wrong_passwords(self):
        return len(self.path("/run/wrong").read_text())

    def login(self, user, **extras):
        return {**self.sshd.login(**extras), "username": user}

    @contextmanager
    def dropbear(self, known_hosts):
        """Gives the arguments of `Ssh.open`."""
        self.sh("rm -f /run/dropbear.key; dropbearkey -t ed25519 -f /run/dropbear.key")
        port = free_port()
        command = ["dropbear", "-FE", "-r", "/run/dropbear.key", "-p", f"127.0.0.1:{port}"]
        with subprocess.Popen([*self.enter, *command], stderr=subprocess.DEVNULL) as server:
            try:
                eventually(lambda: _is_listening(port))
                login = self.login("trusted", known_hosts=known_hosts, host_keys="accept-new")
                yield {**login, "port": port}
            finally:
                server.terminate()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def _private_host(tmp_path_factory):
    fetched("debian")
    if os.getuid():
        lacking("a mount namespace needs root")
    folder = tmp_path_factory.mktemp("private")
    key = Sshd(folder).key
    values = {"RIG": RIG.resolve(), "PASSWORD": PASSWORD, "KEY": public(key)}
    values["SCRATCH"] = tmp_path_factory.mktemp("overlays")
    with subprocess.Popen(
        ["unshare", "--mount", "--propagation", "private", "sh", "-c", _SET_UP],
        env={**os.environ, **values},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as keeper:
        assert keeper.stdout.readline() == b"ready\n"
        host = PrivateHost(keeper.pid, folder)
        with host.sshd:
            yield host


@pytest.fixture
def private(_private_host):
    _private_host.sudoers()
    return _private_host
