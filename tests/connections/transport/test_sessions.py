"""Several sessions on one connection, and the one opened ahead."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

import asyncssh
import pytest

from benchmarks.relay import Relay
from hostloom import Ssh
from hostloom.connections.transport import reconnecting, sessions
from hostloom.connections.transport.sessions import sessions_for
from tests.openssh import Sshd


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(reconnecting, "back_off", lambda _: asyncio.sleep(0.01))


@pytest.mark.parametrize("most", [1, 2, 10])
def test_every_command_runs_once_however_few_sessions_there_are(connect, tmp_path, most):
    with Sshd(tmp_path / "sshd", f"MaxSessions {most}") as sshd, ThreadPoolExecutor(16) as pool:
        ssh = connect(sshd.login())

        def step(number):
            ssh.put(b"%d\n" % number, tmp_path / str(number % 16))
            ssh.run(f"echo {number} >> ~/ran")

        list(map(step, range(3)))
        list(pool.map(step, range(3, 24)))
        assert sorted(map(int, ssh.run("cat ~/ran").stdout.split())) == list(range(24))
        assert sshd.logins() == 1


def test_a_host_that_opens_no_session_is_given_up_after_few_logins(connect, tmp_path):
    with Sshd(tmp_path / "sshd", "MaxSessions 0") as sshd, ThreadPoolExecutor(12) as pool:
        ssh = connect(sshd.login())
        runs = [pool.submit(ssh.run, "true") for _ in range(12)]
        assert all("opens no session" in str(run.exception()) for run in runs)
        assert sshd.logins() < 12


@pytest.mark.parametrize("version", ["Device", "OpenSSH_9"])
def test_a_device_that_takes_one_command_for_each_login_gives_every_answer(tmp_path, version):
    class Device(asyncssh.SSHServer):
        is_used = False

        def begin_auth(self, username):
            return False

        def session_requested(self):
            was_used, self.is_used = self.is_used, True
            return not was_used and answer

    def answer(stdin, stdout, stderr):
        stdout.write(stdout.channel.get_command())
        stdout.channel.exit(0)

    async def main():
        keys = [asyncssh.generate_private_key("ssh-ed25519")]
        async with asyncssh.listen(
            "127.0.0.1", 0, server_factory=Device, server_host_keys=keys, server_version=version
        ) as server:
            extras = {"known_hosts": tmp_path / "known", "host_keys": "accept-new"}
            await (ssh := Ssh()).aopen("127.0.0.1", port=server.get_port(), extras=extras)
            results = await asyncio.gather(*map(ssh.arun, "abcdef"))
            assert "".join(result.stdout for result in results) == "abcdef"
            await ssh.aclose()

    asyncio.run(main())


def test_a_command_inside_a_loop_over_lines_gets_a_session(connect, tmp_path):
    with Sshd(tmp_path / "sshd", "MaxSessions 1") as sshd:
        ssh = connect(sshd.login())
        for line in ssh.lines(f"echo go; until [ -e {tmp_path}/go ]; do sleep 0.01; done"):
            ssh.run(["touch", tmp_path / line], timeout=20)
    assert (tmp_path / "go").exists()


def test_a_dependent_command_is_sent_without_waiting_for_a_session(tmp_path, monkeypatch):
    monkeypatch.setattr(sessions, "JUST_NOW", 60)
    with Sshd(tmp_path / "sshd", "LogLevel DEBUG1") as sshd:

        async def main():
            await (ssh := Ssh()).aopen(**sshd.login())
            for number in range(3):
                assert (await ssh.arun(["echo", number])).stdout == f"{number}\n"

        asyncio.run(main())
        events = re.findall(r"(server_input_channel_open): ctype|Received (SIGCHLD)", sshd.log())
    # The session of each command is open before the one before it has ended.
    assert "".join("o" if opened else "e" for opened, _ in events).startswith("ooeoeoe")


def test_a_connection_that_died_in_a_pause_is_opened_again(sshd):
    async def main():
        async with Relay(sshd.port, 0) as relay:
            alias = {"HostKeyAlias": "sshd"}
            known = sshd.folder / "by_alias"
            known.write_text(sshd.known_line(name="sshd"))
            login = sshd.login(known_hosts=known, ssh_options=alias)
            await (ssh := Ssh()).aopen(**{**login, "port": relay.port})
            await ssh.arun("true")
            await asyncio.sleep(2 * sessions.JUST_NOW)
            relay.forget_connections()
            results = await asyncio.gather(*(ssh.arun("echo back") for _ in range(12)))
            assert {result.stdout for result in results} == {"back\n"}

    asyncio.run(main())


@pytest.mark.parametrize(
    ("version", "most"),
    [
        ("SSH-2.0-OpenSSH_9.2p1", 10),
        ("SSH-2.0-dropbear_2024.86", 10),
        ("SSH-2.0-dropbear_2024.85", 1),
        ("SSH-2.0-dropbear", 1),
        ("SSH-2.0-Cisco-1.25", 1),
    ],
)
def test_only_known_servers_get_several_sessions(version, most):
    assert sessions_for(version) == most
