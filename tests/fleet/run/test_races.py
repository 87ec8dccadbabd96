"""Cancels, drains, deadlines, failing hooks and abandoned streams, all at once."""

import random
import sys
import threading
from collections import Counter

import pytest

from hostloom.fleet import (
    HostCompleted,
    PartialResult,
    RunOptions,
    TaskCancelledError,
    TaskTimeoutError,
)
from hostloom.inventory import ConnectionPluginRegister
from tests.fleet.rig import Recorder, eventually, our_threads, pause, subtask


class Wire:
    live = set()  # noqa: RUF012

    def open(self, **parameters):
        self.connection = self
        self.live.add(self)

    def close(self):
        self.live.remove(self)


@pytest.fixture(autouse=True)
def eager_switching_and_a_plugin():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    ConnectionPluginRegister.register("wire", Wire)
    yield
    ConnectionPluginRegister.deregister("wire")
    sys.setswitchinterval(interval)


class HookError(Exception):
    pass


class Faulty:
    def __init__(self, faults):
        self.faults = faults

    def _maybe_fail(self, task, host, *result):
        if (host.name, bool(result)) in self.faults:
            raise HookError

    task_instance_started = task_instance_completed = task_instance_progress = _maybe_fail


async def act(task, script, ran=None):
    if ran is not None:
        ran.append(task.host.name)
        task.host.get_connection("wire", None)
    for action in script[task.host.name]:
        if action == "raise":
            raise OSError
        if action == "progress":
            task.report_progress(PartialResult(task.host))
        elif action == "subtask":
            await subtask(task, act, script={task.host.name: ["progress", 0.0005]})
        else:
            await pause(task, action)


def race(rig, seed):
    rng = random.Random(seed)
    recorder, ran = Recorder(), []
    names = [f"h{i}" for i in range(rng.randint(1, 14))]
    faults = {(name, rng.random() < 0.5) for name in names if rng.random() < 0.04}
    fleet = rig.fleet(len(names), rng.randint(1, 6), [Faulty(faults), recorder])
    actions = ["progress", "subtask", "raise", 0, 0, 0.0005, 0.002]
    script = {name: rng.choices(actions, k=rng.randint(0, 4)) for name in names}
    options = RunOptions(*(rng.choice([None, None, rng.uniform(0, top)]) for top in (0.003, 0.01)))
    moves = {rng.randrange(40): rng.choice(["cancel", "drain", "leave", "afar"]) for _ in range(2)}
    seen, helpers = [], []

    def on_event(event, stream):
        seen.append(event)
        move = moves.get(len(seen))
        if move == "afar":
            helpers.append(threading.Thread(target=stream.cancel))
            helpers[-1].start()
        elif move in ("cancel", "drain"):
            getattr(stream, move)()
        return move

    with fleet:
        try:
            _, result = rig.follow(
                fleet, act, on_event, script=script, ran=ran, run_options=options
            )
        except HookError as error:
            result = error.result
        for helper in helpers:
            helper.join()
        eventually(lambda: not our_threads())

    assert list(result) == names
    assert len(ran) == len(set(ran))
    assert not Wire.live
    assert fleet.data.failed_hosts == set(result.failed_hosts)
    for name, results in result.items():
        hooks = recorder.hooks(name)
        assert (hooks[0], hooks[-1]) == ("started", "completed")
        assert (hooks.count("started"), hooks.count("completed")) == (1, 1)
        assert hooks.count("subtask_started") == hooks.count("subtask_completed")
        assert len(results) <= 1 + script[name].count("subtask")
        stopped = isinstance(results.exception, TaskCancelledError | TaskTimeoutError)
        if stopped and not results.exception.started:
            assert name not in ran
        if not results.failed:
            assert name in ran
            assert "raise" not in script[name]
    completed = Counter(event.host.name for event in seen if isinstance(event, HostCompleted))
    assert set(completed.values()) <= {1}
    if "leave" not in moves.values():
        assert len(completed) == len(names)


def test_each_host_has_one_result_and_one_pair_of_hooks_and_nothing_is_left(rig):
    for seed in range(120):
        try:
            race(rig, seed)
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
