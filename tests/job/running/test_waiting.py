"""Verdicts that are asked again until they pass."""

from itertools import cycle
from time import monotonic
from typing import Annotated

import pytest

from hostloom import (
    AsyncioRunner,
    AuthenticationError,
    Connection,
    ConnectionPluginRegister,
    RunOptions,
    verdict,
)
from tests.job.rig import fleet_of, job_of, statuses


def answering(answers, is_async=False, **options):
    """The job's result, and when each call was made."""
    answers, calls = iter(answers), []

    def answer():
        calls.append(monotonic())
        if isinstance(found := next(answers), Exception):
            raise found
        return found

    def well(name: str) -> bool | str:
        return answer()

    async def awell(name: str) -> bool | str:
        return answer()

    check = verdict(**{"every": 0.005, **options})(awell if is_async else well)
    return job_of(fleet_of(1, AsyncioRunner() if is_async else None), check).execute(), calls


@pytest.mark.parametrize("is_async", [False, True])
def test_it_is_asked_until_it_passes_through_lost_connections(is_async):
    answers = ["starting", ConnectionResetError(), TimeoutError(), True, "never asked"]
    result, calls = answering(answers, is_async, within=20)
    assert result.ok
    assert len(calls) == 4


def test_its_last_reason_is_the_finding():
    result, calls = answering(map("try {}".format, range(1, 999)), within=0.05)
    assert [finding.reason for finding in result.findings] == [f"try {len(calls)}"]
    assert len(calls) > 1


def test_a_relapse_starts_the_holding_anew():
    result, calls = answering([True, "down", *[True] * 999], within=20, holds_for=0.2)
    assert result.ok
    assert calls[-1] - calls[2] >= 0.15


def test_one_that_flaps_never_holds():
    result, _ = answering(cycle([True, "down"]), within=0.05, holds_for=0.04)
    assert [finding.reason for finding in result.findings] == ["down"]


def test_holding_alone_gives_no_second_chance():
    assert answering(cycle([True]), holds_for=0.02)[0].ok
    result, calls = answering([True, "down", True], holds_for=20)
    assert (result.findings[0].reason, len(calls)) == ("down", 2)


@pytest.mark.parametrize("error", [KeyError("a slip"), AuthenticationError("refused")])
def test_an_error_that_waiting_cannot_mend_fails_the_host(error):
    result, _ = answering([error], within=20)
    assert result.failures["h0"].error is error


def test_a_connection_is_opened_again_for_the_next_try(runner):
    log = []

    class Rebooting:
        def open(self, *args, **kwargs):
            log.append("open")
            if len(log) == 1:
                raise ConnectionRefusedError
            self.connection = len(log)

        def close(self):
            log.append("close")

    plugin = f"rebooting{id(log)}{monotonic()}"
    ConnectionPluginRegister.register(plugin, Rebooting)

    @verdict(within=20, every=0.005)
    def back(session: Annotated[int, Connection(plugin)]) -> bool:
        if session == 2:
            raise EOFError
        return True

    assert job_of(fleet_of(1, runner()), back).execute().ok
    assert log == ["open", "open", "close", "open", "close"]


def test_waiting_is_a_checkpoint(runner):
    @verdict(within=600, every=300)
    def never(name: str) -> bool:
        return False

    result = job_of(fleet_of(1, runner()), never).execute(run_options=RunOptions(0.05))
    assert statuses(result) == {"h0": "timed_out"}


@pytest.mark.parametrize(
    "options",
    [{"within": "5"}, {"within": -1}, {"every": 0}, {"within": 1, "holds_for": 2}, {"every": True}],
)
def test_a_bad_time_is_refused_where_it_is_written(options):
    with pytest.raises((TypeError, ValueError), match=r"seconds|never pass"):
        verdict(**options)
