"""Output as it comes."""

import asyncio
import itertools

import pytest

from hostloom import CommandError, CommandTimeoutError, OutputLimitError, Ssh
from tests.connections.conftest import lab_login
from tests.openssh import eventually


def test_a_line_comes_before_the_command_ends(connect, sshd, tmp_path):
    waiting = (
        f"echo first; until [ -e {tmp_path}/go ]; do sleep 0.01; done; printf 'é\\r\\n\\nlast'"
    )
    lines = connect(sshd.login()).lines(waiting)
    assert next(lines) == "first"
    (tmp_path / "go").touch()
    assert list(lines) == ["é", "", "last"]


def test_a_failure_is_raised_after_the_lines(sshd):
    async def main():
        await (ssh := Ssh()).aopen(**sshd.login())
        got = []
        with pytest.raises(CommandError, match="status 3: why"):
            async for line in ssh.alines("seq 2; echo why >&2; exit 3"):
                got.append(line)
        assert got == ["1", "2"]
        both = ssh.alines("echo out; echo err >&2; exit 3", stderr=True, check=False)
        assert {line async for line in both} == {"out", "err"}

    asyncio.run(main())


def test_output_has_no_limit_but_a_line_has(connect, sshd):
    ssh = connect(sshd.login(max_output=100_000))
    assert list(ssh.lines("seq 500000")) == [str(number + 1) for number in range(500_000)]
    with pytest.raises(OutputLimitError):
        next(ssh.lines("cat /dev/zero"))


def test_a_slow_reader_holds_the_host_back(connect, sshd, tmp_path):
    ssh = connect(sshd.login())
    lines = ssh.lines(f"yes {'x' * 999} | head -n 20000; touch {tmp_path}/done")
    next(lines)
    ssh.run("sleep 0.3")
    assert not (tmp_path / "done").exists()
    assert sum(1 for _ in lines) == 19_999


def test_a_timeout_comes_after_what_was_printed(connect, sshd):
    lines = connect(sshd.login()).lines("echo first; sleep 1", timeout=0.5)
    assert list(itertools.islice(lines, 1)) == ["first"]
    with pytest.raises(CommandTimeoutError):
        next(lines)


def test_leaving_the_loop_stops_the_command(connect, lab, host):
    for _ in connect(lab_login(lab)).lines("echo first; sleep 60"):
        break
    eventually(lambda: host.interrupted)
