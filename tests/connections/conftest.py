import asyncio
import threading

import pytest

from hostloom import Ssh
from hostloom.lab import Lab
from tests.openssh import Sshd


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The tests' own ~/.ssh, and no agent."""
    folder = tmp_path / "home" / ".ssh"
    folder.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(folder.parent))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    return folder


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    with Sshd(tmp_path_factory.mktemp("sshd"), host_key_kinds=("ed25519", "ecdsa")) as server:
        yield server


@pytest.fixture
def lab():
    with Lab(3) as running:
        yield running


@pytest.fixture
def host(lab):
    return lab.hosts["host0001"]


def lab_login(lab, name="host0001", **extras):
    files = {"known_hosts": lab.known_hosts, "client_keys": [], "ssh_config": "none"}
    where = {"hostname": "127.0.0.1", "port": lab.port, "username": name}
    return {**where, "password": lab.password, "extras": {**files, **extras}}


class Awaited:
    """An `Ssh` driven through its async methods, on a loop that isn't hostloom's."""

    def __init__(self, loop):
        self._ssh, self._loop = Ssh(), loop

    def __getattr__(self, name):
        method = getattr(self._ssh, f"a{name}")
        return lambda *args, **kwargs: asyncio.run_coroutine_threadsafe(
            method(*args, **kwargs), self._loop
        ).result()


def _connector(make):
    opened = []

    def connect(login):
        opened.append(ssh := make())
        ssh.open(**login)
        return ssh

    yield connect
    for ssh in opened:
        ssh.close()


@pytest.fixture
def connect():
    yield from _connector(Ssh)


@pytest.fixture(params=["sync", "async"])
def either(request):
    """`connect`, once for each form of the methods."""
    if request.param == "sync":
        yield from _connector(Ssh)
        return
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop = runner.get_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield from _connector(lambda: Awaited(loop))
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    runner.close()
