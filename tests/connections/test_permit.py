import asyncio
from contextlib import contextmanager
from unittest.mock import create_autospec

import pytest

from hostloom import Ssh
from hostloom.connections.permit import WritePermit, current_permit, is_unbegun
from tests.connections.conftest import lab_login


@contextmanager
def under(**attributes):
    permit = type("Permit", (WritePermit,), attributes)()
    token = current_permit.set(permit)
    try:
        yield permit
    finally:
        current_permit.reset(token)


def test_a_call_counts_until_it_is_awaited(connect, lab):
    ssh = connect(lab_login(lab))
    with under(granted=True) as permit:
        calls = [ssh.arun("true"), ssh.aput(b"", "/tmp/file"), ssh.aget("/tmp/file")]
    for left, call in zip((3, 2, 1), calls, strict=True):
        assert sum(map(is_unbegun, permit.calls)) == left
        asyncio.run(call)
    assert not any(map(is_unbegun, permit.calls))


def test_a_mock_of_ssh_has_async_methods():
    ssh = create_autospec(Ssh, instance=True)
    ssh.arun.return_value = "said"
    assert asyncio.run(ssh.arun("true")) == "said"


def test_one_hosts_file_is_not_fetched_over_anothers(connect, lab, tmp_path):
    fetched, path = {}, tmp_path / "backup"
    with under(host="host0001", fetched=fetched):
        for _ in range(2):
            connect(lab_login(lab)).get("/etc/hostname", path)
    with under(host="host0002", fetched=fetched), pytest.raises(FileExistsError, match="name"):
        connect(lab_login(lab, "host0002")).get("/etc/hostname", f"{tmp_path}/./backup")
    assert path.read_text() == "host0001\n"
