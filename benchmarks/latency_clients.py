"""The whole commands that bench_latency times, each written out as its users would write it.

A function writes its files into the scene's folder, and gives a command that prints `answer=20`
for each host.
"""

import json
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

import yaml

STEPS = 20
BIN = Path(sys.executable).parent


def _commands(dependent):
    """Each step's command, with {} where the step before it answers."""
    return [f"expr {'{}' if dependent and step else step} + 1" for step in range(STEPS)]


def _inventory(scene):
    extras = {"known_hosts": scene.known_hosts, "client_keys": scene.key, "ssh_config": "none"}
    host = {"hostname": "127.0.0.1", "port": scene.port, "username": scene.username}
    host["connection_options"] = {"ssh": {"extras": extras}}
    return scene.write("hosts.yaml", json.dumps(dict.fromkeys(scene.names, host)))


def hostloom_job(scene, source):
    job = scene.write("job.py", f"from hostloom import Ssh, changes\n{source}")
    return [BIN / "hostloom", "run", job, "-i", _inventory(scene), "--format", "csv"]


def hostloom(scene, dependent, is_async=False):
    kind, run = ("async def", "await ssh.arun") if is_async else ("def", "ssh.run")
    source = ""
    for step, command in enumerate(_commands(dependent)):
        reads = f", s{step - 1}: int" if "{}" in command else ""
        source += f"{kind} s{step}(ssh: Ssh{reads}) -> int:\n"
        source += f"    return int(({run}(f{command.format(f'{{s{step - 1}}}')!r})).stdout)\n"
    every = ", ".join(f"s{step}: int" for step in range(STEPS))
    source += f"def answer({every}) -> str:\n    return f'answer={{s{STEPS - 1}}}'\n"
    return hostloom_job(scene, source)


def nornir(scene, dependent):
    source = f"""
import paramiko
from nornir.core import Nornir
from nornir.core.inventory import Host, Hosts, Inventory
from nornir.plugins.runners import ThreadedRunner

def ask(task):
    with paramiko.SSHClient() as client:
        client.load_system_host_keys({scene.known_hosts!r})
        client.connect(
            "127.0.0.1", {scene.port}, {scene.username!r},
            pkey=paramiko.PKey.from_path({scene.key!r}), allow_agent=False, look_for_keys=False,
        )
        last = None
        for command in {_commands(dependent)}:
            last = int(client.exec_command(command.format(last))[1].read())
        return last

hosts = Hosts({{name: Host(name) for name in {scene.names}}})
for each in Nornir(Inventory(hosts), runner=ThreadedRunner(50)).run(ask).values():
    print(f"answer={{each.result}}")
"""
    return [sys.executable, scene.write("with_nornir.py", source)]


def pyinfra(scene, dependent):
    data = {
        "ssh_hostname": "127.0.0.1",
        "ssh_port": scene.port,
        "ssh_user": scene.username,
        "ssh_key": scene.key,
        "ssh_known_hosts_file": scene.known_hosts,
        "ssh_allow_agent": False,
        "ssh_look_for_keys": False,
    }
    inventory = scene.write("inventory.py", f"hosts = {[(name, data) for name in scene.names]}")
    source = f"""
from pyinfra import host
from pyinfra.facts.server import Command

last = None
for command in {_commands(dependent)}:
    last = int(host.get_fact(Command, command.format(last)))
print(f"answer={{last}}")
"""
    return [BIN / "pyinfra", "-y", inventory, scene.write("deploy.py", source)]


def ansible(scene, dependent):
    strategies = Path(find_spec("ansible_mitogen").origin).parent / "plugins" / "strategy"
    settings = f"[defaults]\nstrategy_plugins={strategies}\nstrategy=mitogen_free\nforks=50\n"
    scene.write("ansible.cfg", settings)
    variables = {
        "ansible_host": "127.0.0.1",
        "ansible_port": scene.port,
        "ansible_user": scene.username,
        "ansible_ssh_private_key_file": scene.key,
        "ansible_ssh_args": f"-F none -o UserKnownHostsFile={scene.known_hosts}",
        "ansible_python_interpreter": sys.executable,
    }
    tasks = [
        {"command": command.format("{{ last.stdout }}"), "register": "last"}
        for command in _commands(dependent)
    ]
    tasks.append({"debug": {"msg": "answer={{ last.stdout }}"}})
    play = {"hosts": "all", "gather_facts": False, "vars": variables, "tasks": tasks}
    playbook = scene.write("play.yaml", yaml.safe_dump([play]))
    return [BIN / "ansible-playbook", "-i", ",".join(scene.names) + ",", playbook]


def openssh_options(scene):
    known = f"UserKnownHostsFile={scene.known_hosts}"
    return ["-F", "none", "-o", known, "-o", f"Port={scene.port}", "-i", scene.key]


def joined_by_hand(scene, dependent):
    steps = "; ".join(f"n=$({command.format('$n')})" for command in _commands(dependent))
    ssh = shlex.join(["ssh", *openssh_options(scene), "127.0.0.1", f"{steps}; echo answer=$n"])
    return ["sh", "-c", f"{ssh} & " * len(scene.names) + "wait"]
