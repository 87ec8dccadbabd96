"""`hosts`, `exec` and `lab`."""

import json
import os
import re
import subprocess

from hostloom import Lab


def test_hosts_lists_the_selection(hostloom):
    hostloom.write("hosts.csv", "Name;Hostname;Site\nr1;192.0.2.1;ams\nr2\x1b;192.0.2.2;fra\n")
    listed = json.loads(hostloom("hosts", "-i", "hosts.csv", "--where=site=ams", "--format=json"))
    assert [(host["name"], host["hostname"]) for host in listed] == [("r1", "192.0.2.1")]
    table = hostloom("hosts", "-i", "hosts.csv")
    assert table.endswith("2 hosts\n")
    assert "\x1b" not in table


def test_one_host_shows_where_each_value_comes_from_and_no_credential(hostloom):
    hostloom.write("hosts.yaml", "r1:\n  groups: [core]\n  data: {snmp: {auth_key: s3cr3t}}\n")
    hostloom.write(
        "groups.yaml",
        """
        core:
          platform: eos
          connection_options:
            ssh: {port: 2222, extras: {passphrase: s3cr3t2}}
        """,
    )
    hostloom.write(
        "defaults.yaml", "password: hunter2\ndata:\n  url: https://me:hunter2@example.net\n"
    )
    table = hostloom("hosts", "r1", "-i", ".")
    assert re.search(r"^platform +eos +group core \(.*groups.yaml:2\)", table, re.M)
    assert re.search(r"^ssh.port +2222 +group core \(.*groups.yaml:4\)", table, re.M)
    assert not re.search("s3cr3t|hunter2", table)
    assert "did you mean 'r1'" in hostloom("hosts", "rr1", "-i", ".", status=2)


def test_exec_groups_equal_answers(hostloom):
    answers = hostloom("exec", "uname -r", "--lab", "20")
    assert re.search(r"19 hosts: host0001.*\n  6.12.48\n\n1 host: host0007\n  6.1.112\n", answers)


def test_exec_fails_when_a_command_or_a_host_does(hostloom):
    with Lab(3, faults={"host0003": "hung"}) as lab:
        lab.write_inventory(hostloom.folder)
        lab.hosts["host0002"].answer("id", "\x1b[2Jcleared")
        flags = ["-i", ".", "--host-timeout", "3"]
        result = json.loads(hostloom("exec", "cat /etc/shadow", *flags, "--format=json", status=1))
        assert result["outputs"]["exit_status"] == {"host0001": 1, "host0002": 1}
        assert result["failures"]["host0003"]["status"] == "timed_out"
        assert "root:" in hostloom("exec", "cat /etc/shadow", *flags, "--limit=*1", "--sudo")
        assert "\\x1b[2Jcleared" in hostloom("exec", "id", *flags, "--limit=*2")


def test_exec_says_to_quote_a_command_with_flags(hostloom):
    assert "quote the command" in hostloom("exec", "uname", "-r", "--lab", "1", status=2)


def test_exec_refuses_input_that_it_would_drop(hostloom):
    words = ("exec", "cat", "--lab", "1")
    assert "add --stdin" in hostloom(*words, input="text", status=2)
    assert "add --stdin" in hostloom(*words, "--ask-password", input="secret\ntext", status=2)
    hostloom.write("text", "text")
    with (hostloom.folder / "text").open() as file:
        assert "add --stdin" in hostloom(*words, stdin=file, status=2)
        assert file.read() == "text"


def test_exec_runs_beside_an_idle_pipe_or_an_empty_input(hostloom):
    hostloom.write("empty", "")
    reading, writing = os.pipe()
    with open(reading) as idle, open(writing, "w"), (hostloom.folder / "empty").open() as empty:
        for stdin in (idle, empty, subprocess.DEVNULL):
            assert "host0001" in hostloom("exec", "hostname", "--lab", "1", stdin=stdin)


def test_exec_runs_with_standard_input_closed(hostloom):
    closing = ["sh", "-c", '"$0" exec hostname --lab 1 <&-', hostloom.program]
    assert "host0001" in subprocess.check_output(closing, text=True)


def test_exec_sends_standard_input_to_every_host_but_not_the_password(hostloom):
    with Lab(2, password="hunter2") as lab:
        lab.write_inventory(hostloom.folder)
        words = ("exec", "tee /etc/motd", "-i", ".", "--sudo", "--stdin")
        hostloom(*words, "--ask-password", input="hunter2\nWelcome\n")
        assert "is empty" in hostloom(*words, status=2)
        assert [host.files["/etc/motd"] for host in lab.hosts.values()] == [b"Welcome\n"] * 2


def test_an_asked_password_is_used_and_not_shown(hostloom):
    with Lab(1, password="first") as lab:
        lab.write_inventory(hostloom.folder)
        lab.hosts["host0001"].password = "hunter2"
        shown = hostloom("exec", "echo hunter2", "-i", ".", "--ask-password", input="hunter2\n")
    assert "********" in shown
    assert "hunter2" not in shown + hostloom.err


def test_lab_serves_its_inventory_until_it_is_stopped(hostloom):
    with hostloom.start("lab", "2", "--fault", "host0002=refusing") as lab:
        try:
            assert "Serving 2 hosts" in lab.stdout.readline()
            assert "2 hosts: 1 ok, 1 failed" in hostloom("exec", "hostname", "-i", "lab", status=1)
        finally:
            lab.terminate()
    assert lab.returncode == 0
