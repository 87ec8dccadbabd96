import asyncio
import os
import socket
import subprocess
import sys
import threading

import asyncssh
import psutil
import pytest

from hostloom import (
    AuthenticationError,
    CommandError,
    CommandTimeoutError,
    ConnectError,
    ConnectionLostError,
    Fleet,
    load_inventory,
)
from hostloom.lab import Fault, Lab, LabProcess, Reply
from tests.connections.conftest import lab_login
from tests.connections.test_in_a_fleet import run
from tests.openssh import eventually, keygen, public


def answers(inventory, command):
    with Fleet(inventory) as fleet:
        return {name: each.result for name, each in fleet.run(run, command=command).items()}


@pytest.mark.parametrize("kind", [Lab, LabProcess])
def test_a_written_inventory_reaches_the_hosts_and_the_ssh_folder_is_never_read(
    kind, home, tmp_path
):
    for name in ("config", "known_hosts", "id_ed25519"):
        (home / name).write_text("\0 refused, if it were read")
    with kind(3) as lab:
        loaded = load_inventory(lab.write_inventory(tmp_path / "lab é"))
        for inventory in (loaded, lab.inventory()):
            assert answers(inventory, "hostname") == {name: f"{name}\n" for name in loaded.hosts}
    assert (loaded.hosts["host0002"].platform, loaded.hosts["host0002"]["pair"]) == (
        "rhel",
        "pair0001",
    )
    assert len(os.listdir(home)) == 3
    assert (tmp_path / "lab é" / "defaults.yaml").stat().st_mode & 0o777 == 0o600


def test_only_a_labs_own_inventory_is_replaced(lab, tmp_path):
    lab.write_inventory(lab.write_inventory(tmp_path))
    (tmp_path / "hosts.yaml").write_text("precious:\n")
    with pytest.raises(FileExistsError, match="not written by a lab"):
        lab.write_inventory(tmp_path)
    assert (tmp_path / "hosts.yaml").read_text() == "precious:\n"


@pytest.mark.parametrize("kind", [Lab, LabProcess])
def test_stopping_leaves_no_port_file_or_connection(kind, connect):
    with kind(1) as lab:
        ssh, known_hosts = connect(lab_login(lab)), lab.known_hosts
    assert not known_hosts.parent.exists()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", lab.port))
    with pytest.raises(ConnectionError):
        ssh.run("true")
    with pytest.raises(RuntimeError, match="not running"):
        lab.inventory()


def test_it_listens_on_loopback_only(lab):
    sockets = psutil.Process().net_connections()
    assert {each.laddr.ip for each in sockets if each.laddr.port == lab.port} == {"127.0.0.1"}


def test_the_child_process_dies_with_its_parent():
    code = (
        "import os; from hostloom.lab import LabProcess; lab = LabProcess(1).start();"
        "print(lab.known_hosts, flush=True); os._exit(0)"
    )
    # The child holds standard error, so this returns only when it has ended.
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr == ""
    assert done.stdout and not os.path.exists(done.stdout.strip())


def test_openssh_itself_can_use_it(tmp_path):
    key = keygen(tmp_path / "key")
    with Lab(2, authorized_keys=[public(key)]) as lab:
        options = ["-F", "none", "-i", key, "-o", f"UserKnownHostsFile={lab.known_hosts}"]
        command = ["ssh", *options, "-p", str(lab.port), "host0002@127.0.0.1", "hostname"]
        assert subprocess.check_output(command, stdin=subprocess.DEVNULL) == b"host0002\n"


def test_it_offers_no_shell_no_forwarding_and_no_real_file(lab, tmp_path):
    (tmp_path / "real").write_text("real")

    async def main():
        login = {"username": "host0001", "password": lab.password, "client_keys": None}
        async with asyncssh.connect(
            "127.0.0.1", lab.port, known_hosts=str(lab.known_hosts), config=None, **login
        ) as connection:
            for refused in (connection.run(), connection.open_connection("127.0.0.1", lab.port)):
                with pytest.raises(asyncssh.ChannelOpenError):
                    await refused
            assert (await connection.run(f"cat {tmp_path}/real")).exit_status == 1
            await connection.run(f"rm -f {tmp_path}/real; touch {tmp_path}/made")
            async with connection.start_sftp_client() as sftp:
                assert await sftp.listdir("/etc/ssh") == ["sshd_config"]
                for refused in (
                    sftp.mkdir(tmp_path / "folder"),
                    sftp.rmdir(tmp_path / "home" / ".ssh"),
                    sftp.symlink("real", tmp_path / "link"),
                    sftp.link(tmp_path / "real", tmp_path / "hard"),
                    sftp.readlink(tmp_path / "real"),
                    sftp.stat(tmp_path / "real"),
                    sftp.statvfs(tmp_path),
                ):
                    with pytest.raises(asyncssh.SFTPError):
                        await refused

    asyncio.run(main())
    assert sorted(os.listdir(tmp_path)) == ["home", "real"]


def test_an_unknown_host_is_refused(connect, lab):
    with pytest.raises(AuthenticationError):
        connect(lab_login(lab, "host0004"))


def test_answers_are_text_replies_or_functions_and_the_nearest_wins(connect, lab, host):
    async def later(host, command):
        return command.upper()

    lab.answer("uname *", "shared")
    lab.answer("uname -m", Reply(b"\xff", "said", 3))
    lab.answer("who*", lambda host, command: f"{host.name} {command}")
    lab.answer("later", later)
    lab.hosts["host0002"].answer("uname -r", "own")
    first, second = connect(lab_login(lab)), connect(lab_login(lab, "host0002"))
    assert [ssh.run("uname -r").stdout for ssh in (first, second)] == ["shared", "own"]
    result = first.run("uname -m", check=False)
    assert (result.stdout, result.stderr, result.exit_status) == ("\udcff", "said", 3)
    assert first.run("who", sudo=True).stdout == "host0001 who"
    assert first.run("later | cat").stdout == "LATER"
    assert host.commands == ["uname -r", "uname -m", "sudo who", "later | cat"]


def test_a_mistake_in_an_answer_shows_in_the_commands_error(connect, lab):
    lab.answer("oops", lambda host, command: 1 / 0)
    lab.answer("number", lambda host, command: 1)
    with pytest.raises(CommandError, match="ZeroDivisionError"):
        connect(lab_login(lab)).run("oops")
    with pytest.raises(CommandError, match="an answer is text"):
        connect(lab_login(lab)).run("number")


def test_an_answer_that_waits_holds_up_no_other_host(lab):
    together = threading.Barrier(3, timeout=20)
    lab.answer("meet", lambda host, command: str(together.wait()))
    assert sorted(answers(lab.inventory(), "meet").values()) == ["0", "1", "2"]


def test_each_fault_does_what_it_says(connect, lab, host):
    ssh = connect(lab_login(lab))
    host.fault = Fault("slow", seconds=0.01)
    assert ssh.run("touch /tmp/slow").ok
    host.fault = Fault("hung", on="touch *")
    assert ssh.run("true").ok
    with pytest.raises(CommandTimeoutError):
        ssh.run("touch /tmp/hung", timeout=0.3, sudo=True)
    eventually(lambda: host.interrupted == ["sudo touch /tmp/hung"])
    host.fault = "dropping"
    with pytest.raises(ConnectionLostError):
        ssh.run("touch /tmp/dropping")
    host.fault = "refusing"
    with pytest.raises(ConnectError, match="login refused"):
        ssh.run("touch /tmp/refusing")
    assert [path for path in host.files if "tmp" in path] == ["/tmp/slow", "/tmp/dropping"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Lab(0), "from 1 to 100,000"),
        (lambda: Lab(10**9), "from 1 to 100,000"),
        (lambda: Lab(2, faults={"host1": "hung"}), "did you mean 'host0001'"),
        (lambda: Lab(2, faults={"host0001": "hang"}), "one of slow, hung"),
        (lambda: Lab(1).answer("x", 5), "an answer is text"),
    ],
)
def test_a_bad_argument_is_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
