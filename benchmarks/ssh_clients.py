"""The clients that bench_ssh compares. Each runs in a process of its own, to be measured alone.

A client does its imports and returns its work, which gives each host's answers to `COMMANDS`.
"""

import asyncio
import json
import sys
import time
import types
from pathlib import Path

import psutil

COMMANDS = ("hostname", "uname -r", "cat /etc/os-release")
IN_FLIGHT = 100
ADDRESS = "127.0.0.1"


def _inventory(scene):
    from hostloom import ConnectionOptions, Defaults, Host, Inventory

    extras = {
        "known_hosts": scene.known_hosts,
        "client_keys": scene.key,
        "ssh_config": scene.config,
    }
    options = {"ssh": ConnectionOptions(extras=extras)}
    defaults = Defaults(port=scene.port, connection_options=options)
    hosts = {
        # With a config, only a host's block says where it is.
        name: Host(
            name, ADDRESS if scene.config == "none" else name, username=name, defaults=defaults
        )
        for name in scene.names
    }
    return Inventory(hosts=hosts, defaults=defaults)


def hostloom_asyncio(scene):
    import asyncssh  # noqa: F401
    import uvloop

    from hostloom import AsyncioRunner, Fleet, Ssh  # noqa: F401

    async def ask(task):
        ssh = await task.host.aget_connection("ssh", task.nornir.config)
        answers = [(await ssh.arun(command)).stdout for command in scene.commands]
        await task.host.aclose_connections()
        return answers

    def work():
        results = uvloop.run(Fleet(_inventory(scene), AsyncioRunner(IN_FLIGHT)).arun(ask))
        return [each.result for each in results.values()]

    return work


def hostloom_threads(scene):
    import asyncssh  # noqa: F401

    from hostloom import Fleet, Ssh, ThreadedRunner  # noqa: F401

    def ask(task):
        ssh = task.host.get_connection("ssh", task.nornir.config)
        answers = [ssh.run(command).stdout for command in scene.commands]
        task.host.close_connections()
        return answers

    def work():
        results = Fleet(_inventory(scene), ThreadedRunner(IN_FLIGHT)).run(ask)
        return [each.result for each in results.values()]

    return work


def hostloom_job(scene):
    import asyncssh  # noqa: F401
    import uvloop

    from hostloom import AsyncioRunner, Builder, Fleet, Job, Ssh

    async def answers(ssh: Ssh) -> list[str]:
        return [(await ssh.arun(command)).stdout for command in scene.commands]

    def work():
        fleet = Fleet(_inventory(scene), AsyncioRunner(IN_FLIGHT))
        job = Job(Builder().with_functions(answers), fleet)
        return list(uvloop.run(job.aexecute(["answers"]))["answers"].values())

    return work


def hostloom_overlapping_job(scene):
    """A sync node for each of the three commands, so that they overlap on threads."""
    import asyncssh  # noqa: F401

    from hostloom import Builder, Fleet, Job, Ssh, ThreadedRunner

    def first(ssh: Ssh) -> str:
        return ssh.run(scene.commands[0]).stdout

    def second(ssh: Ssh) -> str:
        return ssh.run(scene.commands[1]).stdout

    def third(ssh: Ssh) -> str:
        return ssh.run(scene.commands[2]).stdout

    def answers(first: str, second: str, third: str) -> list[str]:
        return [first, second, third]

    def work():
        fleet = Fleet(_inventory(scene), ThreadedRunner(IN_FLIGHT))
        job = Job(Builder().with_functions(first, second, third, answers), fleet)
        return list(job.execute(["answers"])["answers"].values())

    return work


def tuned_asyncssh(scene):
    """Keys, known_hosts and options loaded once; no config, no agent; AES-GCM on uvloop."""
    import asyncssh
    import uvloop

    async def main():
        options = asyncssh.SSHClientConnectionOptions(
            known_hosts=asyncssh.read_known_hosts(scene.known_hosts),
            client_keys=asyncssh.load_keypairs(scene.key),
            encryption_algs=["aes128-gcm@openssh.com"],
            config=None,
            agent_path=None,
            gss_host=None,
            x509_trusted_certs=None,
            x509_trusted_cert_paths=[],
        )
        answers, waiting = {}, iter(scene.names)

        async def worker():
            for name in waiting:
                login = asyncssh.connect(
                    ADDRESS, scene.port, username=name, options=options, config=None
                )
                async with login as connection:
                    answers[name] = [
                        (await connection.run(command, check=True)).stdout
                        for command in scene.commands
                    ]

        await asyncio.gather(*(worker() for _ in range(IN_FLIGHT)))
        return [answers[name] for name in scene.names]

    return lambda: uvloop.run(main())


def nornir_paramiko(scene):
    import paramiko
    from nornir.core import Nornir
    from nornir.core.inventory import Host, Hosts, Inventory
    from nornir.plugins.runners import ThreadedRunner

    def ask(task, key):
        with paramiko.SSHClient() as client:
            client.load_system_host_keys(scene.known_hosts)
            client.connect(
                ADDRESS,
                scene.port,
                task.host.name,
                pkey=key,
                allow_agent=False,
                look_for_keys=False,
            )
            return [client.exec_command(command)[1].read().decode() for command in scene.commands]

    def work():
        inventory = Inventory(Hosts({name: Host(name) for name in scene.names}))
        nornir = Nornir(inventory, runner=ThreadedRunner(IN_FLIGHT))
        results = nornir.run(ask, key=paramiko.PKey.from_path(scene.key))
        return [each.result for each in results.values()]

    return work


def parallel_ssh(scene):
    """On libssh2. It has no way to check host keys, so it is spared that."""
    from pssh.clients import ParallelSSHClient
    from pssh.config import HostConfig

    def work():
        client = ParallelSSHClient(
            [ADDRESS] * len(scene.names),
            host_config=[HostConfig(user=name) for name in scene.names],
            port=scene.port,
            pkey=scene.key,
            pool_size=IN_FLIGHT,
            allow_agent=False,
            identity_auth=False,
        )
        answers = [[] for _ in scene.names]
        for command in scene.commands:
            outputs = client.run_command(command)
            client.join(outputs)
            for each, output in zip(answers, outputs, strict=True):
                each.append("".join(f"{line}\n" for line in output.stdout))
        del client, outputs, output  # this is how it disconnects
        return answers

    return work


def pyinfra(scene):
    from pyinfra.api import Config, Inventory, State
    from pyinfra.api.connect import connect_all, disconnect_all

    def ask(host):
        outputs = (host.run_shell_command(command)[1] for command in scene.commands)
        return ["".join(f"{line}\n" for line in output.stdout_lines) for output in outputs]

    def work():
        shared = {
            "ssh_hostname": ADDRESS,
            "ssh_port": scene.port,
            "ssh_key": scene.key,
            "ssh_known_hosts_file": scene.known_hosts,
            "ssh_strict_host_key_checking": "yes",
            "ssh_allow_agent": False,
            "ssh_look_for_keys": False,
        }
        inventory = Inventory(([(name, {"ssh_user": name}) for name in scene.names], shared))
        state = State(inventory, Config(PARALLEL=IN_FLIGHT, CONNECT_TIMEOUT=60))
        connect_all(state)
        answers = state.pool.map(ask, list(inventory))
        disconnect_all(state)
        return answers

    return work


def peak_megabytes():
    # Not ru_maxrss: on Linux that starts from the size of the parent.
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return psutil.Process().memory_info().rss / 2**20


if __name__ == "__main__":
    work = globals()[sys.argv[1]](types.SimpleNamespace(**json.load(sys.stdin)))
    began = time.process_time()
    answers = work()
    cpu = time.process_time() - began
    json.dump({"cpu": cpu, "megabytes": peak_megabytes(), "answers": answers}, sys.stdout)
