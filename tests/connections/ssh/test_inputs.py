"""Input that has no end, or that comes slowly."""

import os
import threading

import pytest

from hostloom.connections import CommandTimeoutError
from tests.openssh import eventually


@pytest.mark.parametrize("piece", [b"x\n" * 100, b""])
def test_endless_async_input_leaves_the_loop_free(connect, sshd, piece):
    async def endless():
        yield b"x\n"
        while True:
            yield piece

    ssh = connect(sshd.login())
    assert [ssh.run("head -1", input=endless()).stdout for _ in range(3)] == ["x\n"] * 3


def test_a_piece_is_sent_without_waiting_for_the_next(connect, sshd):
    answered = threading.Event()

    def dialogue():
        yield "first\n"
        yield "second\n" if answered.wait(10) else "held back\n"

    lines = []
    for line in connect(sshd.login()).lines("cat", input=dialogue()):
        lines.append(line)
        answered.set()
    assert lines == ["first", "second"]


def test_a_pipe_is_sent_as_it_fills(connect, sshd):
    ends = os.pipe()
    with open(ends[0], "rb") as pipe, open(ends[1], "wb", buffering=0) as writer:
        writer.write(b"first\n")
        assert connect(sshd.login()).run("head -1", input=pipe, timeout=10).stdout == "first\n"


def test_input_is_no_longer_read_after_a_timeout(connect, sshd):
    timed_out, readers, taken = threading.Event(), [], []

    def slow():
        readers.append(threading.current_thread())
        timed_out.wait(10)
        for number in range(100):
            taken.append(number)
            yield "line\n"

    ssh = connect(sshd.login())
    ssh.run("true")
    with pytest.raises(CommandTimeoutError):
        ssh.run("cat", input=slow(), timeout=0.5)
    timed_out.set()
    eventually(lambda: not readers[0].is_alive())
    assert taken == [0]
