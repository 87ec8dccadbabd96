"""How long people wait on a slow link: whole commands, against OpenSSH behind a delaying relay."""

import filecmp
import os
import random
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks import latency_clients as clients
from benchmarks.harness import Row
from benchmarks.relay import relayed
from tests.openssh import Sshd

PEERS = {
    "Nornir with paramiko": clients.nornir,
    "pyinfra": clients.pyinfra,
    "Ansible with Mitogen": clients.ansible,
}


class Scene:
    """Hosts that are all one server, and the folder in which clients run."""

    def __init__(self, sshd, port, hosts):
        self.folder, self.port, self.username = sshd.folder, port, sshd.username
        self.names = [f"h{number}" for number in range(hosts)]
        self.key = str(sshd.key)
        self.known_hosts = self.write("known", sshd.known_line(name=f"[127.0.0.1]:{port}"))

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return str(self.folder / name)

    def time(self, command):
        """Seconds, and what it printed."""
        began = time.perf_counter()
        done = subprocess.run(
            command,
            cwd=self.folder,
            env={**os.environ, "HOME": str(self.folder), "SSH_AUTH_SOCK": ""},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise AssertionError(f"{command} failed:\n{done.stdout}{done.stderr}")
        return time.perf_counter() - began, done.stdout

    def time_answers(self, command):
        seconds, printed = self.time(command)
        if printed.count(f"answer={clients.STEPS}") != len(self.names):
            raise AssertionError(f"{command} gave wrong answers:\n{printed}")
        return seconds


@contextmanager
def scene_at(milliseconds, hosts):
    with (
        tempfile.TemporaryDirectory() as folder,
        Sshd(Path(folder)) as sshd,
        relayed(sshd.port, milliseconds / 1000) as port,
    ):
        yield Scene(sshd, port, hosts)


def command_rows(milliseconds):
    has_targets = milliseconds == 80
    with scene_at(milliseconds, hosts=3) as scene:
        for dependent in (False, True):
            kind = "commands, each reading the last" if dependent else "independent commands"
            work = f"{milliseconds} ms, 3 hosts, {clients.STEPS} {kind}"
            target = (1.5 if dependent else 3) if has_targets else None
            ours = scene.time_answers(clients.hostloom(scene, dependent))
            # A peer sends one command at a time either way, so elsewhere one timing serves both.
            if has_targets or not dependent:
                peers = {
                    name: scene.time_answers(client(scene, dependent))
                    for name, client in PEERS.items()
                }
            for name, theirs in peers.items():
                yield Row(work, ours, name, theirs, at_least=target)
            floor = scene.time_answers(clients.joined_by_hand(scene, dependent))
            yield Row(work, ours, "`ssh`, joined by hand", floor)
            if has_targets:
                best = min(peers, key=peers.get)
                ours = scene.time_answers(clients.hostloom(scene, dependent, is_async=True))
                yield Row("The same with async nodes", ours, best, peers[best], at_least=target)


def transfer_rows():
    with scene_at(80, hosts=1) as scene:
        draw, folder = random.Random(1), scene.folder
        (folder / "large").write_bytes(draw.randbytes(100 * 10**6))
        for name, count in (("many", 500), ("few", 50)):
            (folder / name).mkdir()
            for number in range(count):
                (folder / name / str(number)).write_bytes(draw.randbytes(2000))
        # sftp takes minutes over 500 files, so it is given a tenth of the work.
        for what, ours, theirs, peer in (
            ("100 MB", "large", "large", "`sftp`"),
            ("500 small files", "many", "few", "`sftp`, with only 50 of them"),
        ):
            for verb in ("put", "get"):
                source, copy = folder / ours, folder / f"{ours}.{verb}"
                node = f"def copied(ssh: Ssh) -> None:\n    ssh.{verb}('{source}', '{copy}')\n"
                command = clients.hostloom_job(scene, "@changes\n" * (verb == "put") + node)
                mine, _ = scene.time(
                    command + ["--apply", "--journal", f"{copy}.journal"] * (verb == "put")
                )
                _check_copy(source, copy)
                batch = scene.write("batch", f"{verb} -r {folder / theirs} {copy}.sftp\n")
                sftp = ["sftp", *clients.openssh_options(scene), "-b", batch, "127.0.0.1"]
                yield Row(f"80 ms, `{verb}` of {what}", mine, peer, scene.time(sftp)[0], within=1.5)


def _check_copy(source, copy):
    pairs = [(each, copy / each.name) for each in source.glob("*")] or [(source, copy)]
    if not all(filecmp.cmp(*pair, shallow=False) for pair in pairs):
        raise AssertionError(f"{copy} differs from {source}")


def rows():
    for milliseconds in (20, 80, 200):
        yield from command_rows(milliseconds)
    yield from transfer_rows()
