"""Temporary changes, the check of a new login, and the checks after each wave."""

from typing import Annotated

import pytest

from hostloom import (
    Apply,
    Connection,
    ConnectionPluginRegister,
    DryRun,
    HostCompleted,
    Undo,
    changes,
    read_journal,
    verdict,
)
from tests.job.rig import fleet_of, job_of, statuses


class Patching:
    """A drain around a patch. `fails` maps a step to the hosts that it fails on."""

    def __init__(self, can_undo=True, **fails):
        self.log, self.patched, self.fails = [], set(), fails

        def act(step, name):
            self.log.append((step, name))
            if name in self.fails.get(step, ()):
                raise OSError(f"{step} failed")

        def is_old(name: str) -> bool:
            return name not in self.fails.get("current", ())

        def unpatch(name: str) -> None:
            act("unpatch", name)
            self.patched.discard(name)

        @changes(undo=unpatch if can_undo else None, when="is_old")
        def patched(name: str) -> None:
            act("patch", name)
            self.patched.add(name)

        def enable(name: str) -> None:
            act("enable", name)

        @changes(undo=enable, temporary=True)
        def drained(name: str) -> None:
            act("drain", name)

        @verdict
        def is_quiet(name: str, drained: None) -> bool:
            return ("drain", name) in self.log and name not in self.fails.get("quiet", ())

        @verdict
        def serves(name: str, patched: None) -> bool:
            self.log.append(("check", name))
            return name not in self.fails.get("check", ())

        self.functions = (is_old, patched, drained, is_quiet, serves)

    def on(self, host):
        return " ".join(step for step, name in self.log if name == host)


@pytest.mark.parametrize(
    ("fault", "steps", "state", "status"),
    [
        ("none", "drain patch check enable", "lifted", None),
        ("current", "check", "unchanged", None),
        ("check", "drain patch check unpatch enable", "lifted", "rolled_back"),
        ("quiet", "drain enable", "lifted", "failed"),
        ("drain", "drain enable", "lifted", "failed"),
        ("enable", "drain patch check enable", "unknown", "unknown"),
    ],
)
def test_a_temporary_brackets_the_changes_that_have_work(runner, fault, steps, state, status):
    world = Patching(**{fault: {"h0"}})
    result = job_of(fleet_of(1, runner()), *world.functions).execute(changes=Apply())
    assert (world.on("h0"), result.changes["drained"]["h0"]) == (steps, state)
    assert (statuses(result).get("h0"), result.ok) == (status, status is None)
    assert result.in_force == ({"h0": ("drained",)} if state == "unknown" else {})


@pytest.mark.parametrize(
    "world", [Patching(False, check={"h0"}), Patching(patch={"h0"}, unpatch={"h0"})]
)
def test_a_temporary_stays_in_force_on_a_host_that_was_not_put_back(world, tmp_path):
    job = job_of(fleet_of(1), *world.functions)
    result = job.execute(changes=Apply(journal=tmp_path / "journal"))
    assert "enable" not in world.on("h0")
    assert result.in_force == read_journal(result.journal).in_force == {"h0": ("drained",)}


def test_a_dry_run_shows_a_temporary_only_where_it_is_needed():
    result = job_of(fleet_of(2), *Patching(current={"h0"}).functions).execute(changes=DryRun())
    assert (list(result.withheld["drained"]), result.findings) == (["h1"], [])
    assert result.order == ("drained", "patched")


def test_a_later_undo_is_bracketed_too(runner, tmp_path):
    world = Patching()
    job = job_of(fleet_of(1, runner()), *world.functions)
    job.execute(changes=Apply(journal=tmp_path / "journal"))
    world.log.clear()
    assert job.execute(changes=Undo(tmp_path / "journal")).ok
    assert world.on("h0") == "drain unpatch enable"


def test_a_temporary_needs_an_undo_and_a_host():
    with pytest.raises(ValueError, match="needs undo="):
        changes(temporary=True)
    with pytest.raises(ValueError, match="can't be once=True"):
        changes(temporary=True, once=True, undo=lambda: None)


def test_a_change_that_locks_out_new_logins_is_undone_on_the_old_connection(runner):
    class Door:
        is_locked = False

        def open(self, *arguments, **more):
            if Door.is_locked:
                raise ConnectionError("refused")
            self.connection = self

        def close(self): ...

    ConnectionPluginRegister.register(plugin := f"door{id(Door)}", Door)
    door, used = Annotated[object, Connection(plugin)], []

    def unlock(door: door) -> None:
        Door.is_locked = False
        used.append(door)

    @changes(undo=unlock, new_login=True)
    def locked(door: door) -> None:
        Door.is_locked = True
        used.append(door)

    result = job_of(fleet_of(1, runner()), locked).execute(changes=Apply())
    assert (statuses(result), used[0] is used[1]) == ({"h0": "rolled_back"}, True)
    assert result.findings[0].reason == "a new login failed: ConnectionError: refused"


def watching(world, harmful, raises=None):
    """Every host sees fewer peers while a harmful one is patched."""

    def peers(name: str) -> int:
        return 5 - len(world.patched & harmful)

    @verdict(after_each_wave=True)
    def keeps_peers(name: str, peers: int) -> bool | str:
        world.log.append(("watch", name))
        if raises and world.patched & harmful:
            raise raises.pop()
        return name != "h3" or 5 - len(world.patched & harmful) >= peers or "lost a peer"

    return (*world.functions, peers, keeps_peers)


def test_damage_that_shows_on_another_host_undoes_its_wave_and_stops_the_rest(runner):
    world = Patching()
    job = job_of(fleet_of(4, runner()), *watching(world, {"h1"}))
    result = job.execute(changes=Apply((1,), "100%"))
    assert world.on("h1") == "watch watch drain patch check enable watch drain unpatch enable"
    assert (world.patched, world.on("h3")) == ({"h0"}, "watch watch watch")
    assert statuses(result) == {"h1": "rolled_back", "h2": "not_started", "h3": "not_started"}
    assert [(one.host, one.reason) for one in result.findings] == [("h3", "lost a peer")]
    assert [wave.failed for wave in result.waves] == [(), ("h1",)]


def test_a_waves_hosts_complete_only_once_its_checks_have_been_asked():
    stream = job_of(fleet_of(4), *watching(Patching(), {"h1"})).stream(changes=Apply((1,)))
    ends = {event.host.name: event.result[0] for event in stream if type(event) is HostCompleted}
    assert (ends["h0"].failure, ends["h1"].failure.status) == (None, "rolled_back")


def test_an_error_in_a_shared_check_after_a_wave_undoes_it(runner):
    world = Patching()

    @verdict(after_each_wave=True)
    def site_is_up() -> bool:
        return 1 / (not world.patched) > 0

    result = job_of(fleet_of(2, runner()), *world.functions, site_is_up).execute(changes=Apply())
    assert (world.patched, statuses(result)["h0"]) == (set(), "rolled_back")
    assert result.findings[0].reason == "ZeroDivisionError: division by zero"


def test_a_resume_asks_about_the_last_wave_with_the_surveys_values(tmp_path):
    world = Patching()
    job = job_of(fleet_of(4), *watching(world, {"h0"}, raises=[KeyboardInterrupt()]))
    with pytest.raises(KeyboardInterrupt):
        job.execute(changes=Apply(journal=tmp_path / "journal"))
    assert world.patched == {"h0"}
    result = job.execute(changes=Apply(journal=tmp_path / "journal", resume=True))
    assert (world.patched, statuses(result)["h0"]) == (set(), "rolled_back")
