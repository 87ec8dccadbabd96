"""States and facts in whole jobs, on every runner."""

from dataclasses import dataclass

import pytest
from pydantic import SecretStr

from hostloom import Applied, Apply, DryRun, Fleet, Lab, Ssh, State, Undo, ensure, verdict
from hostloom.linux import File, Line, Package, Packages, Version
from tests.job.rig import RUNNERS, job_of
from tests.openssh import eventually


@pytest.fixture
def lab():
    with Lab(2) as lab:
        yield lab


@dataclass(frozen=True)
class Flag(State):
    path: str

    async def read(self, ssh: Ssh) -> bool:
        return (await ssh.arun(["test", "-e", self.path], check=False)).ok

    def diff(self, current):
        return "" if current else f"set {self.path}"

    async def apply(self, ssh, current):
        await ssh.arun(["touch", self.path])

    def undo(self, ssh, current):
        ssh.run(["rm", "-f", self.path])


@ensure(sudo=True)
def configured(key: SecretStr) -> list[State]:
    line = f"key {key.get_secret_value()}"
    return [File("/etc/a", f"{line}\n"), Line("/etc/hostname", line), Flag("/a"), Flag("/b")]


@pytest.mark.parametrize("runner", RUNNERS)
def test_an_undo_needs_no_inputs_and_a_secret_is_in_no_diff_or_journal(lab, runner, tmp_path):
    job = job_of(Fleet(lab.inventory(), RUNNERS[runner]()), configured)
    host, inputs = lab.hosts["host0002"], {"key": SecretStr("t0p-s3cret")}
    before = dict(host.files)
    planned = job.execute(["configured"], inputs=inputs, changes=DryRun())
    assert "+key ********" in planned.withheld["configured"]["host0002"]["diff"]
    result = job.execute(["configured"], inputs=inputs, changes=Apply(journal=tmp_path / "j"))
    applied = result.outputs["configured"]["host0002"]
    assert applied.changed and "s3cret" not in applied.diff
    assert (host.files["/etc/a"], host.owners["/b"]) == (b"key t0p-s3cret\n", ("root", "root"))
    assert b"s3cret" not in (tmp_path / "j").read_bytes()
    assert job.execute([], changes=Undo(tmp_path / "j")).ok
    assert host.files == before


def test_a_wave_uses_the_surveys_connection_and_none_is_left_open(lab):
    lab.hosts["host0001"].answer("touch /a", "")  # so it fails, and the other is never reached
    job = job_of(Fleet(lab.inventory()), configured)
    assert not job.execute(["configured"], inputs={"key": SecretStr("k3y")}, changes=Apply()).ok
    assert [host.logins for host in lab.hosts.values()] == [1, 1]
    eventually(lambda: not any(host.connections for host in lab.hosts.values()))


def test_an_old_file_that_holds_a_secret_is_never_put_back_masked(lab, tmp_path):
    job, inputs = job_of(Fleet(lab.inventory()), configured), {"key": SecretStr("t0p-s3cret")}
    host = lab.hosts["host0001"]
    host.files["/etc/a"] = old = b"old t0p-s3cret\n"
    assert job.execute(["configured"], inputs=inputs, changes=Apply(journal=tmp_path / "j")).ok
    assert not job.execute([], changes=Undo(tmp_path / "j")).ok
    assert host.files["/etc/a"] == b"key t0p-s3cret\n"
    assert job.execute([], inputs=inputs, changes=Undo(tmp_path / "j")).ok
    assert host.files["/etc/a"] == old


def test_a_check_compares_with_a_version_from_before_the_change(lab, tmp_path):
    def old(packages: Packages) -> Version:
        return packages["nginx"]

    @ensure
    def upgraded() -> State:
        return Package("nginx", version="1.26.3")

    @verdict
    def is_newer(upgraded: Applied, old: Version, packages: Packages) -> bool:
        return packages["nginx"] > old > "1.9"

    for host in lab.hosts.values():
        host.packages["nginx"] = "1.22.1-9"
    job = job_of(Fleet(lab.inventory()), old, upgraded, is_newer)
    assert job.execute(["is_newer"], changes=Apply(journal=tmp_path / "j")).ok
    resumed = job.execute(["is_newer", "old"], changes=Apply(journal=tmp_path / "j", resume=True))
    assert resumed.ok and resumed.outputs["old"]["host0001"] > "1.9"
