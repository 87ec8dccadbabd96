"""Journals as each format's release wrote them. Never write the fixtures again."""

import shutil
from pathlib import Path

import pytest

from hostloom import Apply, Job, JobRefusedError, Undo, read_journal
from tests.job.journal import upgrade
from tests.job.rig import fleet_of, statuses

RESTART = ["stop", "migrate", "start"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    world = {"log": [], "version": {"h0": 2, "h1": 2}, "stop_at": None, "down": ()}
    monkeypatch.setattr(upgrade, "WORLD", world)
    job = Job(upgrade, fleet_of({name: {} for name in ("h0", "h1", "h2")}))

    def run(fixture, outputs, changes=lambda path: Apply(journal=path, resume=True)):
        if not (path := tmp_path / fixture).exists():
            shutil.copy(Path(__file__).with_name(fixture), path)
        world["log"].clear()
        return job.execute(outputs, changes=changes(path)), world["log"]

    return run


def test_format_1_judges_no_host_by_a_value_that_it_never_took(run):
    """h0 and h1 passed `version > old_version`, and h2 refused the login."""
    result, log = run("upgrade-format-1.journal", ["upgraded"])
    assert log == [("upgrade", "h2"), ("check", "h2")]
    assert statuses(result) == {"h0": "unknown", "h1": "unknown"}
    assert "doesn't hold 'old_version'" in result.failures["h0"].message
    assert run("upgrade-format-1.journal", ["upgraded"])[1] == []
    assert set(read_journal(result.journal).changes["upgraded"].values()) == {"changed"}


def test_format_1_resumes_with_its_changes_in_name_order(run):
    """It was killed in h1's check, after `migrate`."""
    result, log = run("restart-format-1.journal", RESTART)
    assert result.ok
    assert [step for step, name in log if name == "h1"] == ["verify", "start", "stop"]
    assert [step for step, name in log if name == "h2"] == ["migrate", "verify", "start", "stop"]
    assert [step for step, name in log if name == "h0"] == []


def test_format_1_can_be_undone(run):
    result, log = run("upgrade-format-1.journal", None, Undo)
    assert (result.ok, log) == (True, [("downgrade", "h0"), ("downgrade", "h1")])
    assert upgrade.WORLD["version"] == {"h0": 1, "h1": 1}


def test_format_1_keeps_a_new_run_from_repeating_it(run):
    with pytest.raises(JobRefusedError, match=r"would repeat upgraded \(h0, h1\)"):
        run(
            "upgrade-format-1.journal",
            ["upgraded"],
            lambda path: Apply(journal=path.with_stem("b")),
        )


def test_format_2_resumes_from_its_record(run):
    """It was killed in h1's check."""
    result, log = run("upgrade-format-2.journal", ["upgraded"])
    assert (result.ok, log) == (True, [("check", "h1"), ("upgrade", "h2"), ("check", "h2")])
