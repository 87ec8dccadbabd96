"""Commands on a real OpenSSH server."""

import asyncio
import os
import pickle
import random
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from hostloom import (
    CommandError,
    CommandTimeoutError,
    ConnectError,
    ConnectionLostError,
    OutputLimitError,
    Ssh,
)
from tests.openssh import Sshd, eventually


@pytest.fixture
def ssh(either, sshd):
    return either(sshd.login())


def sleeper(path):
    return f"echo $$ > {shlex.quote(str(path))}; exec sleep 60"


def pid_in(path):
    return int(eventually(lambda: path.exists() and path.read_text()))


def assert_terminated(sshd, *pids):
    """Older servers hear the signal, yet won't pass it on when the login is root's."""
    heard = "signalling requires privilege separation"
    for pid in pids:
        eventually(lambda pid=pid: not psutil.pid_exists(pid) or heard in sshd.log())
        with suppress(ProcessLookupError):
            if heard in sshd.log():
                os.kill(pid, 9)


def test_a_command_gives_both_outputs_and_its_status(ssh):
    result = ssh.run("echo out; echo err >&2; exit 3", check=False)
    assert (result.stdout, result.stderr, result.exit_status) == ("out\n", "err\n", 3)
    assert not result.ok
    assert not result and ssh.run("true")


def test_a_failure_raises_with_the_hosts_words_but_not_the_arguments(ssh):
    with pytest.raises(CommandError) as raised:
        ssh.run("sh -c 'echo no room >&2; exit 4' hunter2")
    error = pickle.loads(pickle.dumps(raised.value))
    assert str(error) == "`sh` exited with status 4: no room"
    assert (error.exit_status, error.stderr) == (4, "no room\n")
    assert "hunter2" not in repr(error) + repr(error.result)


def test_a_signal_is_a_failure(ssh):
    with pytest.raises(CommandError, match="ended by signal 9"):
        ssh.run("kill -9 $$")


def test_each_word_of_a_list_arrives_as_it_is(ssh):
    draw = random.Random(1)
    words = ["".join(draw.choices("a '\"\\$`;|&*?~#!\n\t(é", k=size % 9)) for size in range(200)]
    assert ssh.run(["printf", r"%s\0", *words, 7]).stdout.split("\0") == [*words, "7", ""]


def test_a_first_word_is_never_an_assignment(ssh):
    assert ssh.run(["A=1", "true"], check=False).exit_status == 127


def test_bytes_that_are_not_utf8_cost_neither_output_nor_connection(ssh, sshd):
    logins = sshd.logins()
    assert ssh.run(r"printf 'a\377b'").stdout == "a\ufffdb"
    assert ssh.run("echo é").stdout == "é\n"
    assert sshd.logins() == logins


def test_standard_input_is_closed_when_there_is_none(ssh):
    assert ssh.run("cat", timeout=20).stdout == ""


def test_large_input_and_output_pass_each_other(ssh):
    text = "0123456789é\n" * 500_000
    assert ssh.run("cat", input=text).stdout == text


def test_input_that_is_never_read_is_no_error(ssh):
    assert ssh.run("true", input=b"x" * 5_000_000).ok


def test_endless_output_is_cut_off_and_the_connection_serves_on(either, sshd):
    ssh = either(sshd.login(max_output=100_000))
    with pytest.raises(OutputLimitError, match="100,000 bytes"):
        ssh.run("yes")
    assert ssh.run("echo on").stdout == "on\n"


def test_a_timeout_ends_the_command_on_the_host(ssh, sshd, tmp_path):
    with pytest.raises(CommandTimeoutError, match=r"0\.7 s"):
        ssh.run(sleeper(tmp_path / "pid"), timeout=0.7)
    pid = pid_in(tmp_path / "pid")
    assert_terminated(sshd, pid)


def test_more_cancelled_commands_than_sshd_has_sessions_leave_the_connection_usable(sshd, tmp_path):
    async def main():
        ssh = Ssh()
        await ssh.aopen(**sshd.login())
        pids = []
        for number in range(3):
            paths = [tmp_path / f"{number}.{each}" for each in range(4)]
            running = asyncio.gather(
                *(ssh.arun(sleeper(path)) for path in paths), return_exceptions=True
            )
            pids += await asyncio.to_thread(list, map(pid_in, paths))
            running.cancel()
            with suppress(asyncio.CancelledError):
                await running
        assert (await ssh.arun("echo on")).stdout == "on\n"
        assert_terminated(sshd, *pids)
        await ssh.aclose()

    asyncio.run(main())


def test_a_command_that_ignores_the_signal_is_not_waited_for(connect, sshd, tmp_path):
    ssh = connect(sshd.login())
    with pytest.raises(CommandTimeoutError):
        ssh.run(f"trap '' TERM; {sleeper(tmp_path / 'pid')}", timeout=0.7)
    assert ssh.run("echo on").stdout == "on\n"
    os.kill(pid_in(tmp_path / "pid"), 9)  # raises if it had ended


def test_closing_ends_a_running_command(ssh, sshd, tmp_path):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(ssh.run, sleeper(tmp_path / "pid"))
        pid = pid_in(tmp_path / "pid")
        ssh.close()
        assert isinstance(running.exception(), ConnectionLostError)
    assert_terminated(sshd, pid)
    with pytest.raises(ConnectError, match="closed"):
        ssh.run("true")


def test_two_hundred_commands_at_once_fit_through_max_sessions(ssh, sshd):
    logins = sshd.logins()
    with ThreadPoolExecutor(200) as pool:
        said = list(pool.map(lambda number: ssh.run(["echo", number]).stdout, range(200)))
    assert said == [f"{number}\n" for number in range(200)]
    assert sshd.logins() == logins


def test_a_refused_session_is_asked_for_again_and_no_command_runs_twice(either, tmp_path):
    with Sshd(tmp_path / "sshd", "MaxSessions 1") as sshd, ThreadPoolExecutor(12) as pool:
        ssh = either(sshd.login())
        list(pool.map(lambda number: ssh.run(f"echo {number} >> ~/ran"), range(12)))
    assert sorted(map(int, (sshd.folder / "ran").read_text().split())) == list(range(12))


def test_a_connection_lost_in_a_command_is_an_error_and_the_next_command_reconnects(ssh):
    with pytest.raises(ConnectionLostError, match="may have run"):
        ssh.run("kill -9 $PPID", check=False)
    assert ssh.run("echo back").stdout == "back\n"


def test_a_connection_outlives_the_loop_that_opened_it(sshd):
    ssh = Ssh()
    asyncio.run(ssh.aopen(**sshd.login()))
    assert asyncio.run(ssh.arun("echo 1")).stdout == "1\n"
    assert ssh.run("echo 2").stdout == "2\n"
    assert asyncio.run(ssh.arun("echo 3")).stdout == "3\n"
    ssh.close()


def test_blocking_the_loop_that_carries_the_connection_is_refused(sshd):
    async def main():
        ssh = Ssh()
        await ssh.aopen(**sshd.login())
        with pytest.raises(RuntimeError, match="arun"):
            ssh.run("true")
        assert (await asyncio.to_thread(ssh.run, "echo aside")).stdout == "aside\n"

    asyncio.run(main())


@pytest.mark.parametrize(
    ("command", "options", "error"),
    [
        ("", {}, "empty"),
        ([], {}, "empty"),
        ("echo \0", {}, "NUL"),
        (b"true", {}, "text or a list"),
        (["echo", None], {}, "NoneType"),
        (["echo", b"x"], {}, "bytes"),
        ("true", {"timeout": 0}, "above zero"),
        ("true", {"input": 5}, "text or bytes"),
        ("true", {"sudo": ""}, "name of a user"),
    ],
)
def test_a_bad_argument_is_refused(connect, sshd, command, options, error):
    with pytest.raises((TypeError, ValueError), match=error):
        connect(sshd.login()).run(command, **options)
