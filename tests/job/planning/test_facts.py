"""Parameters that are annotated with a `Fact`, and `@ensure` nodes in the plan."""

from dataclasses import dataclass
from typing import Annotated

import pytest

from hostloom import (
    Applied,
    Apply,
    AsyncioRunner,
    DryRun,
    Fact,
    Fleet,
    Lab,
    On,
    Ssh,
    State,
    changes,
    ensure,
)
from tests.job.rig import fleet_of, job_of


@dataclass
class Named(Fact):
    text: str

    @classmethod
    def read(cls, ssh: Ssh):
        return cls(ssh.run("cat /etc/hostname").stdout.strip())


class Awaited(Named):
    @classmethod
    async def read(cls, ssh: Ssh):
        return cls((await ssh.arun("hostname")).stdout.strip())


def first(named: Named) -> str:
    return named.text


def second(called: Named | None = None) -> str:
    return called.text


def test_a_fact_is_read_once_a_host_under_any_name():
    with Lab(2) as lab:
        result = job_of(Fleet(lab.inventory()), first, second).execute()
        assert len(lab.hosts["host0001"].commands) == 1
    assert result["first"] == result["second"] == {name: name for name in result.hosts}


def test_a_fact_may_be_async_or_another_hosts():
    def both(own: Awaited, other: Annotated[Named, On("host0002")]) -> str:
        return f"{own.text} {other.text}"

    with Lab(2) as lab:
        result = job_of(Fleet(lab.inventory(), AsyncioRunner()), both).execute()
    assert result["both"]["host0001"] == "host0001 host0002"


def test_a_reader_of_a_change_gets_a_reading_from_after_it():
    @changes
    def rename(ssh: Ssh, named: Named) -> None:
        ssh.put(f"{named.text}b".encode(), "/etc/hostname")

    def now(named: Named, first: str, rename: None) -> str:
        return f"{first} {named.text}"

    with Lab(1) as lab:
        job = job_of(Fleet(lab.inventory()), first, rename, now)
        assert job.execute(changes=DryRun())["now"] == {}
        assert len(lab.hosts["host0001"].commands) == 1
        assert job.execute(changes=Apply())["now"] == {"host0001": "host0001 host0001b"}


def test_a_node_or_a_given_value_of_its_name_wins():
    def named(name: str) -> Named:
        return Named("a node")

    assert job_of(fleet_of(1), first, named).execute()["first"] == {"h0": "a node"}
    job = job_of(fleet_of(1), first)
    assert job.execute(overrides={"named": Named("given")})["first"] == "given"
    assert "Named" in job.check().stages.per_host


def test_a_fact_that_cannot_be_read_is_refused():
    class Unread(Fact):
        pass

    def reader(unread: Unread) -> None: ...

    assert "the fact Unread" in job_of(fleet_of(1), reader).validate()[0]


@ensure
def site() -> list[State]:
    return []


def test_an_ensure_node_is_per_host_and_gives_an_applied():
    def after(site: Applied) -> None: ...

    assert job_of(fleet_of(1), site, after).check().shared == frozenset()
    assert "there are no hosts" in "".join(job_of(None, site).validate())


def test_an_ensure_node_takes_no_connection():
    @ensure
    def reading(ssh: Ssh) -> list[State]: ...

    with pytest.raises(ValueError, match="takes no connection"):
        job_of(fleet_of(1), reading).check()
