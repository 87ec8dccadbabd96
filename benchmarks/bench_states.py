"""Twenty files on three hosts at a round trip of 80 ms: the whole command, beside its peers."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ansible_mitogen

from benchmarks.harness import Row
from benchmarks.relay import relayed
from tests.openssh import Sshd

HOSTS, FILES, ROUND_TRIP = ("h1", "h2", "h3"), 20, 0.08
NAMES = [f"{number}.conf" for number in range(FILES)]

JOB = f"""
from hostloom import State, ensure
from hostloom.linux import File

@ensure
def files(folder: str) -> list[State]:
    return [File(f"{{folder}}/{{name}}", source=name, mode=0o644) for name in {NAMES}]
"""
DEPLOY = f"""
from pyinfra import host
from pyinfra.operations import files

for name in {NAMES}:
    files.put(name, f"{{host.data.folder}}/{{name}}", mode="644", create_remote_dir=False)
"""
COPY = {"src": "{{ item }}.conf", "dest": "{{ folder }}/{{ item }}.conf", "mode": "0644"}
PLAY = {"hosts": "all", "gather_facts": False, "tasks": [{"copy": COPY, "loop": [*range(FILES)]}]}


def _content(number):
    return "".join(f"setting_{number}_{line} = {line}\n" for line in range(50))


def _commands(work, sshd, port):
    """Write each tool's files in `work`, and give its command."""
    sshd.known_hosts.write_text(sshd.known_line(name=f"[127.0.0.1]:{port}"))
    folders = {name: {"folder": str(work / name)} for name in HOSTS}
    ours = {"connection_options": {"ssh": sshd.login() | {"port": port}}}
    pyinfra = {
        "ssh_hostname": "127.0.0.1",
        "ssh_port": port,
        "ssh_user": sshd.username,
        "ssh_key": str(sshd.key),
        "ssh_known_hosts_file": str(sshd.known_hosts),
        "ssh_config_file": os.devnull,
    }
    ansible = {
        "ansible_host": "127.0.0.1",
        "ansible_port": port,
        "ansible_user": sshd.username,
        "ansible_ssh_private_key_file": str(sshd.key),
        "ansible_ssh_args": f"-F none -o UserKnownHostsFile={sshd.known_hosts}",
        "ansible_python_interpreter": sys.executable,
    }
    strategies = Path(ansible_mitogen.__file__).parent / "plugins/strategy"
    texts = {
        **{f"{number}.conf": _content(number) for number in range(FILES)},
        "job.py": JOB,
        "hosts.yaml": json.dumps({name: ours | {"data": data} for name, data in folders.items()}),
        "deploy.py": DEPLOY,
        "inventory.py": f"hosts = {[(name, pyinfra | data) for name, data in folders.items()]}",
        "play.json": json.dumps([PLAY]),
        "ansible.json": json.dumps({"all": {"hosts": folders, "vars": ansible}}),
        "ansible.cfg": f"[defaults]\nstrategy_plugins={strategies}\nstrategy=mitogen_linear\n"
        f"local_tmp={work}/tmp\nremote_tmp={work}/tmp\n",
    }
    for name, text in texts.items():
        (work / name).write_text(text)
    return {
        "hostloom": "hostloom run job.py -i hosts.yaml --apply",
        "Ansible with Mitogen": "ansible-playbook -i ansible.json play.json",
        "pyinfra": "pyinfra -y inventory.py deploy.py",
    }


def _set_scene(work, scene):
    for name in HOSTS:
        shutil.rmtree(work / name, ignore_errors=True)
        (work / name).mkdir()
        for number in range(FILES if scene != "first apply" else 0):
            (work / name / f"{number}.conf").write_text(_content(number))
            (work / name / f"{number}.conf").chmod(0o644)
    if scene == "one file drifted":
        (work / "h2/7.conf").write_text("edited by hand\n")


def _seconds(work, command, scene):
    _set_scene(work, scene)
    program, *words = command.split()
    began = time.perf_counter()
    done = subprocess.run(
        [Path(sys.executable).with_name(program), *words],
        cwd=work,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    took = time.perf_counter() - began
    assert done.returncode == 0, done.stdout + done.stderr
    found = [(work / name / f"{n}.conf").read_text() for name in HOSTS for n in range(FILES)]
    assert found == [_content(number) for number in range(FILES)] * len(HOSTS), command
    return took


def rows():
    scenes = {"nothing to change": 4, "one file drifted": 2, "first apply": 1.3}
    with (
        tempfile.TemporaryDirectory() as folder,
        Sshd(Path(folder, "sshd")) as sshd,
        relayed(sshd.port, ROUND_TRIP) as port,
    ):
        work = Path(folder)
        commands = _commands(work, sshd, port)
        ours = commands.pop("hostloom")
        for scene, target in scenes.items():
            own = _seconds(work, ours + " --batches 100%" * (scene == "first apply"), scene)
            for peer, command in commands.items():
                theirs = _seconds(work, command, scene)
                yield Row(f"{FILES} files, {scene}", own, peer, theirs, at_least=target)
