"""On the lab, whose hosts count every wrong password."""

import pytest

from hostloom import CommandError, ConnectionLostError, Ssh, SudoError
from hostloom.lab import Lab, Reply
from tests.connections.conftest import lab_login
from tests.openssh import keygen, public


@pytest.mark.parametrize("rule", ["password", "nopasswd"])
def test_the_command_gets_its_input_and_never_the_password(either, lab, host, rule):
    host.sudo = rule
    ssh = either(lab_login(lab))
    assert ssh.run("cat", sudo=True).stdout == ""
    result = ssh.run("whoami; cat; echo note >&2", input="data", sudo=True)
    assert (result.stdout, result.stderr) == ("root\ndata", "note\n")
    assert ssh.run(["whoami"], sudo="postgres").stdout == "postgres\n"
    assert lab.password not in str(host.commands)


def test_a_wrong_password_is_tried_once_and_is_an_error_whatever_check_says(either, lab, host):
    ssh = either(lab_login(lab, sudo_password="hunter2"))
    for _ in range(3):
        with pytest.raises(SudoError, match="refused the password"):
            ssh.run("touch /tmp/made", sudo=True, check=False)
    assert host.wrong_passwords == 1
    assert "/tmp/made" not in host.files


def test_a_user_who_may_not_sudo_is_told(either, lab, host):
    host.sudo = "denied"
    with pytest.raises(SudoError, match="sudoers"):
        either(lab_login(lab)).run("true", sudo=True, check=False)


def test_the_commands_own_failure_is_not_sudos(connect, lab):
    assert connect(lab_login(lab)).run("exit 1", sudo=True, check=False).exit_status == 1


def test_without_a_password_sudo_is_never_left_waiting(connect, tmp_path):
    key = keygen(tmp_path / "key")
    with Lab(1, authorized_keys=[public(key)]) as lab:
        ssh = connect({**lab_login(lab, client_keys=key), "password": None})
        with pytest.raises(SudoError, match="sudo_password"):
            ssh.run("whoami", sudo=True, check=False)
        lab.hosts["host0001"].sudo = "denied"
        with pytest.raises(SudoError):
            ssh.run("whoami", sudo=True, check=False)
        lab.hosts["host0001"].sudo = "nopasswd"
        assert ssh.run("whoami", sudo=True).stdout == "root\n"
        assert ssh.run(["whoami"], sudo=True).stdout == "root\n"


def test_a_view_with_sudo_runs_and_copies_as_root(connect, lab, host):
    ssh = connect(lab_login(lab))
    root = ssh.with_sudo()
    assert [each.run("whoami").stdout for each in (root, ssh)] == ["root\n", "host0001\n"]
    assert root.run("whoami", sudo=False).stdout == "host0001\n"
    root.put(b"\xff\n", "/etc/shadow")
    assert root.get("/etc/shadow") == host.files["/etc/shadow"] == b"\xff\n"
    with pytest.raises(PermissionError):
        ssh.get("/etc/shadow")


def test_a_password_that_the_host_repeats_is_not_shown(connect, lab):
    lab.answer("login", Reply(stderr=f"bad: {lab.password}", exit_status=1))
    ssh = connect(lab_login(lab))
    with pytest.raises(CommandError, match=r"bad: \*+$"):
        ssh.run("login")
    assert lab.password not in repr(ssh) + repr(Ssh())


def test_a_missing_exit_status_is_an_error_whatever_check_says(either, lab):
    lab.answer("reboot", Reply(exit_status=None))
    with pytest.raises(ConnectionLostError, match="no exit status"):
        either(lab_login(lab)).run("reboot", check=False)
