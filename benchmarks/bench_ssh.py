"""What a client spends on lab hosts: log in with a key, run three commands, and leave.

The lab is another process, so only the client's CPU time and peak memory count, imports aside.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import asyncssh

from benchmarks.harness import Row
from benchmarks.ssh_clients import ADDRESS, COMMANDS
from hostloom.lab import Lab, LabProcess

LARGEST = 10_000


class Scenes:
    """The files that clients are given, and a way to measure one client on them."""

    def __init__(self, folder):
        self.folder = Path(folder)
        keys = {
            "ed25519": asyncssh.generate_private_key("ssh-ed25519"),
            "rsa": asyncssh.generate_private_key("ssh-rsa", key_size=3072),
        }
        for name, key in keys.items():
            key.write_private_key(self.folder / name)
        public = [key.export_public_key().decode() for key in keys.values()]
        self.lab = LabProcess(LARGEST, authorized_keys=public)
        self._hosts = list(Lab(LARGEST).hosts.values())

    def crowded(self, *, hashed=False):
        """Files as a long-serving engineer has them: 5,000 known hosts and 500 blocks."""
        keys = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(4999))
        lines = [
            f"other{n}.example.net {key.export_public_key().decode()}" for n, key in enumerate(keys)
        ]
        known_hosts, config = self.folder / f"known_hosts{hashed}", self.folder / "config"
        known_hosts.write_text("".join(lines) + self.lab.known_hosts.read_text())
        if hashed:
            subprocess.run(["ssh-keygen", "-Hf", known_hosts], check=True, capture_output=True)
        names = [host.name for host in self._hosts[:450]]
        names += [f"*.site{number}.example.net" for number in range(49)] + ["*"]
        config.write_text("".join(f"Host {name}\n  HostName {ADDRESS}\n" for name in names))
        return {"known_hosts": str(known_hosts), "config": str(config)}

    def measure(self, client, count, *, key="ed25519", commands=COMMANDS, **files):
        hosts = self._hosts[:count]
        scene = {
            "names": [host.name for host in hosts],
            "commands": commands,
            "port": self.lab.port,
            "key": str(self.folder / key),
            "known_hosts": str(self.lab.known_hosts),
            "config": "none",
            **files,
        }
        done = subprocess.run(
            [sys.executable, "-m", "benchmarks.ssh_clients", client],
            input=json.dumps(scene),
            stdout=subprocess.PIPE,
            text=True,
            check=True,
            env={**os.environ, "HOME": str(self.folder), "SSH_AUTH_SOCK": ""},
        )
        measured = json.loads(done.stdout)
        for host, answers in zip(hosts, measured.pop("answers"), strict=True):
            truth = (f"{host.name}\n", f"{host.kernel}\n", host.files["/etc/os-release"].decode())
            if answers != [truth[COMMANDS.index(command)] for command in commands]:
                raise AssertionError(f"{client} got wrong answers from {host.name}: {answers}")
        return measured


def rows():
    with tempfile.TemporaryDirectory() as folder, (scenes := Scenes(folder)).lab:

        def best(*arguments, **options):
            runs = (scenes.measure(*arguments, **options) for _ in range(2))
            return min(runs, key=lambda measured: measured["cpu"])

        floor = "hand-tuned asyncssh"
        work = "1,000 hosts, 3 commands, 100 in flight"
        ours, tuned = best("hostloom_asyncio", 1000), best("tuned_asyncssh", 1000)
        yield Row(f"{work}: CPU", ours["cpu"], floor, tuned["cpu"], within=1.5)
        yield Row(f"{work}: memory", ours["megabytes"], "the limit", 120, within=1, unit="MB")
        peers = {}
        for client, peer, target in (
            ("nornir_paramiko", "Nornir with paramiko", 2),
            ("parallel_ssh", "parallel-ssh, host keys unchecked", 1),
            ("pyinfra", "pyinfra", 1),
        ):
            theirs = peers[client] = scenes.measure(client, 1000)
            yield Row(f"{work}: CPU", ours["cpu"], peer, theirs["cpu"], at_least=target)
            yield Row(f"{work}: memory", ours["megabytes"], peer, theirs["megabytes"], unit="MB")
        threads, nornir = best("hostloom_threads", 1000), peers["nornir_paramiko"]
        yield Row("The same on threads", threads["cpu"], "Nornir with paramiko", nornir["cpu"], 2)
        job = best("hostloom_job", 1000)
        yield Row("The same as a job", job["cpu"], floor, tuned["cpu"], within=1.5)
        job = scenes.measure("hostloom_overlapping_job", 1000)
        work = "The same as a job of three sync nodes that overlap"
        yield Row(f"{work}: CPU", job["cpu"], "Nornir with paramiko", nornir["cpu"], at_least=1)
        yield Row(f"{work}: memory", job["megabytes"], "the limit", 120, within=1, unit="MB")

        # The floor keeps its one-line known_hosts and no config, but signs with the same key.
        signing = scenes.measure("tuned_asyncssh", 1000, key="rsa")
        for kind in ("plain", "hashed"):
            files = scenes.crowded(hashed=kind == "hashed")
            crowded = scenes.measure("hostloom_asyncio", 1000, key="rsa", **files)
            work = f"The same with an RSA key, 500 config blocks and 5,000 {kind} known hosts"
            yield Row(work, crowded["cpu"], f"{floor}, short files", signing["cpu"], within=1.5)

        for work, count, commands in (
            ("100 hosts, 3 commands", 100, COMMANDS),
            ("10,000 hosts, 1 command", LARGEST, COMMANDS[:1]),
            ("10 hosts, 600 commands each", 10, COMMANDS * 200),
        ):
            mine, theirs = (
                scenes.measure(client, count, commands=commands)["cpu"]
                for client in ("hostloom_asyncio", "tuned_asyncssh")
            )
            yield Row(work, mine, floor, theirs, within=1.5)
