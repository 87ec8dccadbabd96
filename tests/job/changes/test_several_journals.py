"""An undo or a resume of one journal, when the job has later ones."""

import pytest

from hostloom import Apply, Fleet, Host, Inventory, JobRefusedError, Undo, changes
from tests.job.rig import job_of


class Pairs:
    """A job behind a drain, on the pairs a-b and c-d. It can't lift the drain on `stuck` hosts."""

    def __init__(self, folder):
        self.folder, self.stuck, self.log = folder, "", []

        def enable(name: str) -> None:
            if name in self.stuck:
                raise OSError("no answer")

        @changes(undo=enable, temporary=True)
        def drained(name: str) -> None:
            pass

        def pull(name: str) -> None:
            self.log.append(f"pull {name}")

        @changes(undo=pull)
        def pushed(name: str) -> None:
            self.log.append(f"push {name}")

        self.functions = drained, pushed

    def run(self, names, mode, journal, **options):
        hosts = {name: Host(name, data={"pair": at // 2}) for at, name in enumerate("abcd")}
        fleet = Fleet(Inventory(hosts)).filter(lambda host: host.name in names)
        changes = mode(journal=self.folder / f"{journal}.journal", one_per="pair", **options)
        self.log.clear()
        return job_of(fleet, *self.functions).execute(changes=changes)


@pytest.fixture
def job(tmp_path):
    return Pairs(tmp_path)


def test_a_change_that_a_later_run_made_again_is_undone_only_after_that_one(job):
    job.run("ac", Apply, "old")
    job.run("a", Apply, "new")
    for _ in range(2):  # the first try writes to the old journal
        assert "new.journal first" in job.run("a", Undo, "old").left_alone["a"]
    assert job.run("a", Undo, "new").ok
    assert job.run("ac", Undo, "old").ok and job.log == ["pull a", "pull c"]


def test_an_undo_touches_neither_a_host_that_a_later_run_left_down_nor_its_partner(job):
    job.run("abc", Apply, "old")
    job.stuck = "a"
    job.run("a", Apply, "new")
    job.stuck = ""
    assert list(job.run("bc", Undo, "old").left_alone) == ["b"] and job.log == ["pull c"]
    assert list(job.run("ab", Undo, "old").left_alone) == ["a", "b"] and job.log == []
    assert job.run("a", Undo, "new", redo=["a"]).ok
    assert job.run("ab", Undo, "old").ok and job.log == ["pull a", "pull b"]


def test_writing_to_an_old_journal_hides_no_later_trouble(job):
    job.run("ac", Apply, "old")
    job.stuck = "a"
    job.run("a", Apply, "new")
    job.run("c", Undo, "old")
    with pytest.raises(JobRefusedError, match=r"unfinished.*\(a\)"):
        job.run("a", Apply, "third")
    assert list(job.run("b", Apply, "third").left_alone) == ["b"]


def test_resuming_an_old_journal_in_parts_repeats_nothing_of_a_later_run(job):
    job.stuck = "a"
    job.run("acd", Apply, "old")
    job.run("c", Apply, "new")
    job.run("d", Apply, "old", resume=True, max_failures=1)
    assert job.log == ["push d"]
    with pytest.raises(JobRefusedError, match=r"would repeat \(c\)"):
        job.run("c", Apply, "old", resume=True, max_failures=1)
