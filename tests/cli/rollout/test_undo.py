"""`--check`, `hostloom undo`, and a rollout over OpenSSH that is killed with -9."""

import json
import re
import shlex

import pytest

from tests.openssh import Sshd

JOB = """
import os, signal
from hostloom import Ssh, changes, verdict

def _step(path, step):
    if os.path.exists(flag := f"kill-{os.path.basename(path)}-{step}"):
        os.remove(flag)
        os.kill(os.getpid(), signal.SIGKILL)

def path(name: str, home: str) -> str:
    return f"{home}/{name}"

def old(ssh: Ssh, path: str) -> str:
    return ssh.run(f"cat {path}").stdout

def differs(old: str, text: str) -> bool:
    return old != text

@verdict
def in_service(ssh: Ssh, path: str) -> bool:
    return ssh.run(f"test ! -e {path}.drained", check=False).ok

def enable(ssh: Ssh, path: str) -> None:
    ssh.run(f"rm {path}.drained")

@changes(undo=enable, temporary=True)
def drained(ssh: Ssh, path: str) -> None:
    ssh.run(f"! ls ~/*.drained && touch {path}.drained")

def put_back(ssh: Ssh, path: str, old: str) -> None:
    ssh.run(f"test -e {path}.drained && cat > {path}", input=old)

@changes(undo=put_back, when="differs", new_login=True)
def written(ssh: Ssh, path: str, text: str) -> None:
    ssh.run(f"basename {path} >> ~/writes && cat > {path}", input=text)
    _step(path, "write")

def removed(ssh: Ssh, path: str) -> None:
    ssh.run(f"rm {path}.banner")

@changes(undo=removed, when="differs")
def uploaded(ssh: Ssh, path: str) -> None:
    ssh.put("banner", f"{path}.banner")

@verdict
def is_new(ssh: Ssh, path: str, old: str, differs: bool, written: None) -> bool:
    _step(path, "check")
    return (ssh.run(f"cat {path}").stdout != old) == differs
"""
HOSTS = ("h1", "h2", "h3")
JOB_FLAGS = ("job.py", "-i", "hosts.yaml", "--one-per", "pair")
RUN = ("run", *JOB_FLAGS, "--input", "text=new")


@pytest.fixture
def home(hostloom, tmp_path):
    """The home of the one server that all the hosts are."""
    with Sshd(tmp_path / "sshd") as sshd:
        data = {"pair": 1, "home": sshd.folder}
        host = {"data": data, "connection_options": {"ssh": sshd.login()}}
        hostloom.write("hosts.yaml", json.dumps(dict.fromkeys(HOSTS, host), default=str))
        hostloom.write("job.py", JOB)
        hostloom.write("banner", "one")
        for name in HOSTS:
            (sshd.folder / name).write_text(f"was {name}")
        yield sshd.folder


def printed(label, text):
    return shlex.split(re.search(f"^{label}.*: +(.*)$", text, re.M)[1])


def test_a_rollout_that_is_killed_twice_is_finished_and_then_undone(hostloom, home):
    def contents():
        return [(home / name).read_text() for name in HOSTS], list(home.glob("*.drained"))

    hostloom.write("kill-h1-check", "")
    hostloom.write("kill-h2-write", "")
    hostloom(*RUN, "--apply", status=-9)
    assert contents() == (["new", "was h2", "was h3"], [home / "h1.drained"])
    hostloom(*RUN, "--apply", "--resume", status=-9)
    assert "drained is still in force: h2" in hostloom("journal", "job.py")

    hostloom.write("banner", "two")
    refusal = hostloom(*RUN, "--apply", "--resume", status=2)
    assert "the file banner differs" in refusal
    hostloom(*RUN, "--apply", "--resume", *printed("To try h2 again", refusal))
    assert contents() == (["new"] * 3, [])
    assert (home / "writes").read_text().split() == ["h1", "h2", "h2", "h3"]
    hostloom(*RUN, "--dry-run", "--check")

    assert "--dry-run to see" in hostloom("undo", *JOB_FLAGS, status=2)
    hostloom("undo", *JOB_FLAGS, "--apply")
    assert contents() == (["was h1", "was h2", "was h3"], [])
    hostloom(*RUN, "--dry-run", "--check", status=1)
