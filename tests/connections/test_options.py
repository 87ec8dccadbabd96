import subprocess
import sys

import pytest
from pydantic import SecretStr

from hostloom import Cli, Ssh
from hostloom.connections.options import Login, read_options


@pytest.mark.parametrize(
    ("extras", "message"),
    [
        ({"known_host": "x"}, "known_host is not an option .did you mean 'known_hosts'"),
        ({"host_keys": "no"}, "always checked"),
        ({"known_hosts": False}, "must be a path"),
        ({"connect_timeout": "5s"}, "number above zero"),
        ({"connect_timeout": float("nan")}, "number above zero"),
        ({"legacy_algorithms": "no"}, "true or false"),
        ({"sudo_password": 123456}, "quote it"),
        ({"jump": "gate:0"}, r"host\[:port\]"),
        ({"jump": {"host": "gate"}}, "takes hostname"),
        ({"secret": "123456"}, "not an option"),
    ],
)
def test_a_bad_option_is_named_and_its_value_is_not(extras, message):
    with pytest.raises(ValueError, match=f"connection_options.ssh.extras.*{message}") as raised:
        Ssh.check_extras(extras)
    assert "123456" not in str(raised.value)


@pytest.mark.parametrize("extras", [{"netmiko": {"ssh_strict": False}}, {"error_pattern": "("}])
def test_a_bad_option_for_a_device_is_refused(extras):
    with pytest.raises(ValueError, match=r"connection_options\.cli\.extras"):
        Cli.check_extras(extras)


def test_jump_hosts_are_spelled_as_in_openssh_or_as_mappings():
    jump = [
        "a, me@corp@b:2",
        "[::1]:3",
        {"hostname": "c", "port": "4", "password": SecretStr("pw")},
    ]
    options = read_options("ssh", {"jump": jump})
    assert options.jump == (
        Login("a"),
        Login("b", 2, "me@corp"),
        Login("::1", 3),
        Login("c", 4, None, "pw"),
    )
    assert "pw" not in repr(options)


def test_importing_the_plugins_loads_neither_asyncssh_nor_netmiko():
    code = "import sys, hostloom.connections, hostloom.lab; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"asyncssh", "netmiko", "paramiko"} & set(loaded)
