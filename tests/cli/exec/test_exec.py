"""`hosts`, `exec` and `lab`."""

import json
import os
import re
import subprocess

from hostloom import Lab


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
