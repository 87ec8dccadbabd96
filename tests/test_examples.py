"""The examples, on the lab and against a real OpenSSH server."""

import json
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hostloom import Lab
from tests.openssh import Sshd

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(tmp_path):
    def run(example, *words):
        shutil.copy(EXAMPLES / example, tmp_path)  # its journals go beside it
        command = [sys.executable, "-m", "hostloom", "run", example, *words]
        done = subprocess.run([*command, "--format=json"], cwd=tmp_path, capture_output=True)
        assert done.returncode in (0, 1), done.stderr
        return json.loads(done.stdout)

    return run


def test_the_demo_audits_plans_rolls_out_and_undoes():
    done = subprocess.run([sys.executable, EXAMPLES / "demo.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "3 would change, 57 already right" in done.stdout


def test_the_audit_runs_unchanged_on_openssh(run, tmp_path):
    with Sshd(tmp_path / "sshd") as sshd:
        entry = {"connection_options": {"ssh": sshd.login()}, "data": {"disk_limit": 100}}
        hosts = {f"server{number}": entry for number in range(12)}
        (tmp_path / "hosts.yaml").write_text(json.dumps(hosts))
        result = run("audit.py", "kernel", "kernel_in_step", "disk_has_room", "-i", "hosts.yaml")
    assert result["ok"], result
    assert result["outputs"]["kernel"] == dict.fromkeys(hosts, platform.release())


def test_compliance_finds_each_drift_on_both_platforms(run):
    result = run("compliance.py", "--lab", "60")
    assert result["failures"] == {}
    assert len(result["outputs"]["openssl_supported"]) == 60
    assert [(one["host"], one["reason"]) for one in result["findings"]] == [
        ("host0013", "takes its time from old-ntp.example.net"),
        ("host0036", "the clock is not synchronised"),
        ("host0058", "PermitRootLogin is yes"),
    ]


def test_a_second_backup_holds_and_names_what_changed(run, tmp_path):
    with Lab(3) as lab:
        lab.write_inventory(tmp_path)
        assert run("backup.py", "-i", ".")["outputs"]["summary"]["changed"]["/etc/resolv.conf"] == 3
        lab.hosts["host0002"].files["/etc/chrony.conf"] = b"edited\n"
        lab.hosts["host0003"].fault = "refusing"
        summary = run("backup.py", "-i", ".")["outputs"]["summary"]
    assert summary == {"backed up": 2, "missed": ["host0003"], "changed": {"/etc/chrony.conf": 1}}
    assert (tmp_path / "backups/host0002.d/etc%2Fchrony.conf").read_bytes() == b"edited\n"


def test_the_ntp_change_shows_a_diff_rolls_out_and_undoes_a_bad_host(run, tmp_path):
    with Lab(6) as lab:
        lab.write_inventory(tmp_path)
        hosts = list(lab.hosts.values())
        before = [dict(host.files) for host in hosts]
        diff = run("ntp.py", "-i", ".", "--dry-run")["withheld"]["reconfigured"]["host0001"]["diff"]
        assert "-server ntp1.example.net iburst\n" in diff
        assert [host.files for host in hosts] == before

        hosts[2].answer("chronyc sources", "^* elsewhere.example.net\n")
        result = run("ntp.py", "-i", ".", "--apply", "--one-per=pair", "--max-failures=1")
    states = list(result["changes"]["reconfigured"].values())
    assert states == ["changed", "changed", "rolled_back", "skipped", "changed", "changed"]
    assert [host.files for host in hosts[2:4]] == before[2:4]
    assert [host.ntp_servers[0] for host in hosts[1:3]] == ["time1.example.net", "ntp1.example.net"]
