"""Overlap, `On`, facts and fan-out in worker processes."""

import threading
from typing import Annotated

import pytest

from hostloom import (
    AsyncioRunner,
    DaskRunner,
    Fact,
    Fleet,
    Lab,
    On,
    Parallelizable,
    Ssh,
    ThreadedRunner,
)
from tests.fleet.dask.clusters import local_client
from tests.job.rig import WAIT, job_of

MEETINGS = {}


@pytest.fixture(scope="module")
def client():
    with local_client(workers=1) as client:
        yield client


class Named(Fact):
    @classmethod
    def read(cls, ssh: Ssh):
        named = cls()
        named.text = ssh.run("hostname").stdout.strip()
        return named


def _meet(name):
    return MEETINGS.setdefault(name, threading.Barrier(2, timeout=WAIT)).wait() in (0, 1)


def left(ssh: Ssh, name: str) -> bool:
    return _meet(name)


def right(lb: Annotated[Ssh, On("host0003")], name: str) -> str:
    return _meet(name) and lb.run("hostname").stdout.strip()


def word(named: Named, left: bool, right: str) -> Parallelizable[str]:
    return [named.text, right]


def said(ssh: Ssh, word: str) -> str:
    return ssh.run(["echo", word]).stdout.strip()


@pytest.mark.parametrize("inner", [ThreadedRunner, AsyncioRunner])
def test_a_worker_does_what_this_process_would(client, inner):
    with Lab(3) as lab:
        fleet = Fleet(lab.inventory(), DaskRunner(client, inner()))
        fleet = fleet.filter(filter_func=lambda host: host.name != "host0003")
        result = job_of(fleet, left, right, word, said).execute()
    assert result.failures == {}
    assert result["said"] == {name: [name, "host0003"] for name in ("host0001", "host0002")}
