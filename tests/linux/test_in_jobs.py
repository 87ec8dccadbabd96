"""States in whole jobs on real hosts: crashes, later undos, a lockout, a reboot and nginx."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.systemd_hosts import systemd_hosts, write_inventory

pytestmark = pytest.mark.real

EXAMPLES = Path(__file__).parents[2] / "examples"
HEADER = """
from typing import Annotated
from hostloom import Applied, On, Ssh, State, changes, ensure, verdict
from hostloom.linux import *
"""
LBCTL = '#!/bin/sh\necho "$*" >> /tmp/lb.log\n'

EVERY_STATE = r"""
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43

@ensure(sudo=True)
def everything(word: str, db_password: str) -> list[State]:
    conf = File("/srv/app/conf", f"{word}\nlogin {db_password}\n", mode=0o640, owner="app")
    return [
        Package("demo"),
        User("app", groups=["adm"]),
        AuthorizedKeys("app", KEY),
        Directory("/srv/app/static", source="static"),
        conf,
        Line("/srv/app/env", "MODE=new", replace="^MODE="),
        Link("/srv/app/current", "static"),
        Service("app", enabled=True, reload_on=[conf]),
    ]

@verdict
def is_good(everything: Applied, word: str) -> bool:
    return word != "bad"
"""
APP = r"""
systemctl disable app || :; dpkg -P demo demo-lib; userdel -r app || :; rm -rf /srv/app
mkdir /srv/app; cd /srv/app; printf 'old\377\n' > conf; chown bin conf; printf MODE=old > env
printf '%s\n' [Service] 'ExecStart=/bin/sleep infinity' \
    'ExecReload=/bin/cp /srv/app/conf /srv/loaded' \
    [Install] WantedBy=multi-user.target > /etc/systemd/system/app.service
systemctl daemon-reload; systemctl start app; systemctl reload app
"""
LOOK = r"""
find /srv/app /opt /home/app/.ssh -mindepth 1 -printf '%p %m %u %l\n' 2>/dev/null | sort
cat /srv/app/conf /srv/app/env /srv/loaded; id -nG app 2>&1 || :; systemctl is-enabled app || :
"""
# The controller dies as it is about to send its Nth command, or has just heard back from it.
KILLED = """
import itertools, os, signal, sys
from hostloom import Ssh
from hostloom.cli import main
moments, run = itertools.count(), Ssh.run
def dying(*arguments, **options):
    if next(moments) == int(os.environ["MOMENT"]): os.kill(os.getpid(), signal.SIGKILL)
    result = run(*arguments, **options)
    if next(moments) == int(os.environ["MOMENT"]): os.kill(os.getpid(), signal.SIGKILL)
    return result
Ssh.run = dying
main()
"""


@pytest.fixture
def hostloom(tmp_path):
    def run(*words, status=0):
        command = [sys.executable, "-m", "hostloom", *words, "-i", "hosts.yaml", "--format=json"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout)

    return run


def write_job(folder, text):
    (folder / "job.py").write_text(HEADER + textwrap.dedent(text))


@pytest.fixture
def app(tmp_path):
    (tmp_path / "static").mkdir()
    (tmp_path / "static/index").write_text("hello")
    write_job(tmp_path, EVERY_STATE)
    with systemd_hosts("web1") as hosts:
        write_inventory(hosts, tmp_path, user="trusted")
        hosts["web1"].sh(APP)
        yield hosts["web1"]


def run_with(word):
    return "run", "job.py", "--input", f"word={word}", "--input", "db_password=t0p-s3cret"


def test_every_state_is_planned_undone_in_the_run_and_undone_later(app, hostloom, tmp_path):
    before = app.sh(LOOK)
    planned = hostloom(*run_with("new"), "--dry-run")
    assert "+new\n+login ********" in planned["withheld"]["everything"]["web1"]["diff"]
    assert app.sh(LOOK) == before

    bad = hostloom(*run_with("bad"), "--apply", status=1)
    assert (bad["changes"]["everything"], app.sh(LOOK)) == ({"web1": "rolled_back"}, before)

    good = hostloom(*run_with("new"), "--apply", "--journal=first")
    assert good["changes"]["everything"] == {"web1": "changed"}
    assert app.sh("cat /srv/loaded") == "new\nlogin t0p-s3cret\n"
    assert "t0p-s3cret" not in json.dumps([planned, bad, good])
    again = hostloom(*run_with("new"), "--apply")
    assert again["changes"]["everything"] == {"web1": "unchanged"}

    shutil.rmtree(tmp_path / "static")
    undo = ("undo", "job.py", "--journal=first", "--apply")
    app.sh("cp -p /srv/app/conf /srv/kept; echo by hand >> /srv/app/conf")
    edited = app.sh(LOOK)
    assert "no longer as the job left it" in json.dumps(hostloom(*undo, status=1))
    assert app.sh(LOOK) == edited
    app.sh("mv /srv/kept /srv/app/conf")
    hostloom(*undo)
    assert app.sh(LOOK) == before


@pytest.mark.timeout(3600)
def test_a_kill_at_any_step_and_a_resume_end_right(app, hostloom, tmp_path):
    """HOSTLOOM_EVERY_MOMENT=1 tries each moment, which takes minutes."""
    before = app.sh(LOOK)
    hostloom(*run_with("new"), "--apply")
    right = app.sh(LOOK)
    # The first twenty moments are the survey's, and the next twenty the wave's readings.
    for moment in range(21, 999) if os.environ.get("HOSTLOOM_EVERY_MOMENT") else range(57, 999, 16):
        app.sh(APP)
        journal = f"--journal=j{moment}"
        words = [*run_with("new"), "--apply", journal]
        killed = subprocess.run(
            [sys.executable, "-c", KILLED, *words, "-i", "hosts.yaml"],
            cwd=tmp_path,
            env=os.environ | {"MOMENT": str(moment)},
            capture_output=True,
        )
        if killed.returncode != -signal.SIGKILL:
            assert killed.returncode == 0 and moment > 60, killed.stderr
            break
        hostloom(*words, "--resume")
        assert app.sh(LOOK) == right, moment
        hostloom("undo", "job.py", journal, "--apply")
        assert app.sh(LOOK) == before, moment


@pytest.mark.parametrize("setting", ["DenyUsers deploy", "Port 2222"])
def test_an_sshd_lockout_is_undone(hostloom, tmp_path, setting):
    write_job(
        tmp_path,
        f"""
        @ensure(sudo=True)
        def hardened() -> list[State]:
            conf = File("/etc/ssh/sshd_config.d/10-hard.conf", "{setting}\\n")
            return [conf, Service("ssh", restart_on=[conf], validate="sshd -t")]
        """,
    )
    with systemd_hosts("web1", "web2") as hosts:
        write_inventory(hosts, tmp_path)
        result = hostloom("run", "job.py", "--apply", status=1)
        assert result["changes"]["hardened"] == {"web1": "rolled_back", "web2": "skipped"}
        with hosts["web1"].connect() as ssh:
            assert ssh.run("ls /etc/ssh/sshd_config.d").stdout == "50-test.conf\n"


@pytest.fixture
def farm(tmp_path):
    with systemd_hosts("web1", "web2", "lb01") as hosts:
        write_inventory(hosts, tmp_path)
        hosts["lb01"].sh("cd /usr/local/bin; cat > lbctl; chmod +x lbctl", input=LBCTL.encode())
        yield hosts


def drains(farm):
    return farm["lb01"].sh("touch /tmp/lb.log; xargs < /tmp/lb.log; rm /tmp/lb.log").strip()


def test_a_rolling_reboot_drains_each_host_on_another(farm, hostloom, tmp_path):
    write_job(
        tmp_path,
        """
        def enable(lb: Annotated[Ssh, On("lb01")], name: str) -> None:
            lb.run(["lbctl", "enable", name])

        @changes(undo=enable, temporary=True)
        def drained(lb: Annotated[Ssh, On("lb01")], name: str) -> None:
            lb.run(["lbctl", "disable", name])

        def old_boot(uptime: Uptime) -> str:
            return uptime.boot_id

        @changes
        def rebooted(ssh: Ssh) -> None:
            ssh.reboot(timeout=90)

        @verdict
        def is_back(rebooted: None, old_boot: str, uptime: Uptime, listeners: Listeners) -> bool:
            return uptime.boot_id != old_boot and 22 in listeners
        """,
    )
    for host in farm.values():
        host.sh("touch /run/first-boot")
    result = hostloom("run", "job.py", "--limit=web*", "--apply")
    assert set(result["changes"]["drained"].values()) == {"lifted"}
    assert drains(farm) == "disable web1 enable web1 disable web2 enable web2"
    assert [name for name in farm if farm[name].path("/run/first-boot").exists()] == ["lb01"]


def test_the_nginx_example_installs_rests_and_undoes_itself(farm, hostloom, tmp_path):
    for name in ("nginx.py", "app.conf.j2"):
        shutil.copy(EXAMPLES / name, tmp_path)

    def roll_out(port, status=0):
        words = ("run", "nginx.py", "--limit=web*", f"--input=listen={port}", "--apply")
        return list(hostloom(*words, status=status)["changes"]["nginx"].values()), drains(farm)

    both = "disable web1 enable web1 disable web2 enable web2"
    assert roll_out(8080) == (["changed", "changed"], both)
    assert roll_out(8080) == (["unchanged", "unchanged"], "")
    assert roll_out(99999, status=1) == (["rolled_back", "skipped"], "disable web1 enable web1")
    assert roll_out(8081) == (["changed", "changed"], both)
    hostloom("undo", "nginx.py", "--limit=web*", "--apply")
    assert drains(farm).count("able") == 4
    for name in ("web1", "web2"):
        assert farm[name].sh("curl -fs --retry 5 --retry-connrefused localhost:8080") == "ok\n"
