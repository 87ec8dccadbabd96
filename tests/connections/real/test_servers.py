"""Other login shells and other servers."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from hostloom import ConnectError
from tests.connections.openssh.test_config import assert_agrees_with_openssh
from tests.connections.real.conftest import fetched
from tests.openssh import Sshd
from tests.systemd_hosts import systemd_hosts

pytestmark = pytest.mark.real


@pytest.mark.parametrize("shell", ["asked", "bash", "fish", "tcsh", "zsh"])
@pytest.mark.parametrize("line_break", ["", "\n"])
def test_each_word_arrives_as_it_is_on_any_login_shell(connect, private, shell, line_break):
    draw, letters = random.Random(2), "a '\"\\$`;|&*?~#!%=^{},[]\t(é" + line_break
    words = ["".join(draw.choices(letters, k=size % 7)) for size in range(600)]
    words += ["x\\", ";echo two;#", "%self", "=ls", "\\c", "\\0101"]
    printed = connect(private.login(shell)).run(["/usr/bin/printf", r"%s\0", *words]).stdout
    assert printed.split("\0") == [*words, ""]


def test_dropbear_gives_every_answer(either, private, tmp_path):
    with private.dropbear(tmp_path / "known_hosts") as login, ThreadPoolExecutor(5) as pool:
        ssh = either(login)
        for number in range(40):
            ssh.put(b"%d" % number, "file")
            assert ssh.run("cat file").stdout == str(number)
        said = pool.map(lambda number: ssh.run(["echo", number]).stdout, range(100))
        assert list(said) == [f"{number}\n" for number in range(100)]


@pytest.fixture
def openssh10(private, tmp_path):
    with Sshd(
        tmp_path / "sshd", run=[*private.enter, fetched("openssh10") / "bin" / "sshd"]
    ) as sshd:
        yield sshd


def test_fifty_first_contacts_with_openssh_10_take_one_handshake_each(connect, openssh10, tmp_path):
    for number in range(50):
        login = openssh10.login(known_hosts=tmp_path / str(number), host_keys="accept-new")
        connect(login).close()
    assert openssh10.log().count("Connection from 127") == openssh10.logins() == 50


def test_openssh_10_runs_commands_and_copies_files(either, openssh10, tmp_path):
    ssh = either(openssh10.login())
    with ThreadPoolExecutor(30) as pool:
        said = pool.map(lambda number: ssh.run(["echo", number]).stdout, range(60))
        assert list(said) == [f"{number}\n" for number in range(60)]
    for content in (b"first", b"next"):
        ssh.put(content, tmp_path / "file")
        assert ssh.get(tmp_path / "file") == content
    assert openssh10.logins() == 1


@pytest.mark.parametrize("seed", range(100))
def test_a_host_gets_the_settings_that_openssh_10_gives_it(tmp_path, seed):
    assert_agrees_with_openssh(tmp_path, seed, fetched("openssh10") / "bin" / "ssh", is_new=True)


def test_a_new_login_that_runs_nothing_is_no_login(connect, private):
    ssh = connect(private.login("barred"))
    private.sh("usermod -s /usr/sbin/nologin barred")
    try:
        with pytest.raises(ConnectError, match="runs no command"):
            ssh.verify_login()
    finally:
        private.sh("usermod -s /bin/sh barred")


@pytest.mark.parametrize("user", ["root", "trusted"])
def test_a_reboot_returns_when_the_host_is_back(user):
    with systemd_hosts("web1") as hosts, hosts["web1"].connect(user) as ssh:
        hosts["web1"].sh("touch /run/before" + "; rm /usr/bin/sudo" * (user == "root"))
        ssh.reboot(timeout=90)
        assert not ssh.run("test -e /run/before", check=False)
