import contextvars
import subprocess
import sys
import textwrap
import threading
import time

import pytest

from hostloom.fleet import (
    Fleet,
    PartialResult,
    TaskCancelledError,
    TaskTimeoutError,
    ThreadedRunner,
    current_task,
)
from tests.fleet.rig import PATIENCE, Recorder, eventually, inventory_of, our_threads


def fleet_of(count, *args, processors=None, **kwargs):
    return Fleet(inventory_of(count), ThreadedRunner(*args, **kwargs), processors)


def test_it_is_the_default_with_twenty_workers():
    runner = Fleet(inventory_of(1)).runner
    assert (type(runner), runner.num_workers) == (ThreadedRunner, 20)


@pytest.mark.parametrize("workers", [1, 5])
def test_exactly_num_workers_hosts_are_in_flight(workers):
    together = threading.Barrier(workers, timeout=PATIENCE)

    def meet(task):
        together.wait()
        return threading.current_thread()

    threads = {each.result for each in fleet_of(4 * workers, workers).run(meet).values()}
    assert len(threads) == workers
    assert threading.current_thread() not in threads


@pytest.mark.parametrize("deadline", ["per_host_timeout", "timeout"])
def test_the_run_returns_while_a_timed_out_thread_is_still_blocked(deadline):
    gate, recorder, after = threading.Event(), Recorder(), []

    def blocked(task):
        gate.wait(PATIENCE)
        after.append("returned")
        task.report_progress(PartialResult(task.host))
        after.append("passed the checkpoint")

    result = fleet_of(1, processors=[recorder], **{deadline: 0.3}).run(blocked)
    assert after == []
    gate.set()
    eventually(lambda: not our_threads())
    assert after == ["returned"]
    assert isinstance(result["h0"].exception, TaskTimeoutError)
    assert len(result["h0"]) == 1
    assert recorder.hooks("h0") == ["started", "completed"]


def test_a_blocked_thread_keeps_its_slot():
    gate, recorder = threading.Event(), Recorder()
    fleet = fleet_of(2, 1, per_host_timeout=0.3, processors=[recorder])
    handle = fleet.submit(lambda task: gate.wait(PATIENCE))
    assert isinstance(next(handle.results()).exception, TaskTimeoutError)
    assert recorder.hooks("h1") == []
    gate.set()
    assert handle.result()["h1"].result is True


def cancelled_while_blocked(then, **deadlines):
    entered, gate = threading.Event(), threading.Event()

    def blocked(task):
        entered.set()
        gate.wait(PATIENCE)
        return then(task)

    handle = fleet_of(1, **deadlines).submit(blocked)
    assert entered.wait(PATIENCE)
    handle.cancel()
    return handle, gate


def yields(task):
    yield PartialResult(task.host)


@pytest.mark.parametrize(
    "checkpoint", [lambda task: task.checkpoint(), yields, lambda task: task.run(pytest.fail)]
)
def test_a_cancelled_host_is_recorded_at_its_next_checkpoint(checkpoint):
    handle, gate = cancelled_while_blocked(checkpoint)
    with pytest.raises(TimeoutError):
        handle.result(0.02)
    gate.set()
    [result] = handle.result()["h0"]
    assert isinstance(result.exception, TaskCancelledError)
    assert result.exception.started


def test_a_cancelled_host_that_meets_no_checkpoint_keeps_its_result():
    handle, gate = cancelled_while_blocked(lambda task: "finished")
    gate.set()
    assert not handle.result().failed


def test_a_host_that_swallows_its_cancellation_has_still_failed():
    def swallow(task):
        try:
            task.checkpoint()
        except TaskCancelledError:
            return "half"

    handle, gate = cancelled_while_blocked(swallow)
    gate.set()
    results = handle.result()["h0"]
    assert (results.failed, results.result) == (True, "half")
    assert isinstance(results.exception, TaskCancelledError)


def test_a_cancelled_blocked_host_is_recorded_at_its_deadline():
    handle, gate = cancelled_while_blocked(lambda task: None, per_host_timeout=0.5)
    assert isinstance(handle.result()["h0"].exception, TaskTimeoutError)
    gate.set()


def test_a_timed_out_hosts_hook_returns_before_its_slot_is_used_again():
    order, in_hook = [], threading.Event()

    class Slow:
        def task_instance_completed(self, task, host, result):
            in_hook.set()
            time.sleep(0.05)
            order.append(f"{host.name} completed")

    def task(task):
        in_hook.wait(PATIENCE)
        if task.host.name == "h1":
            order.append("h1 ran")

    fleet_of(2, 1, per_host_timeout=0.2, processors=[Slow()]).run(task)
    assert order == ["h0 completed", "h1 ran", "h1 completed"]


def test_tasks_see_the_callers_context_and_their_own_task():
    ticket = contextvars.ContextVar("ticket")
    ticket.set("CHG-1")
    result = fleet_of(3).submit(lambda task: (ticket.get(), current_task() is task)).result()
    assert [each.result for each in result.values()] == [("CHG-1", True)] * 3
    assert current_task() is None


def script(body):
    """Run a program that has `fleet`, of 40 hosts and 8 workers."""
    head = """
        import os, signal, threading, time
        from hostloom import Fleet, Host, Hosts, Inventory, RunOptions, ThreadedRunner
        signal.signal(signal.SIGINT, signal.default_int_handler)
        hosts = Hosts({f"h{i}": Host(f"h{i}") for i in range(40)})
        fleet = Fleet(Inventory(hosts), ThreadedRunner(8))
    """
    code = textwrap.dedent(head) + textwrap.dedent(body)
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_ctrl_c_starts_no_new_host_and_lets_running_ones_finish():
    printed = script("""
        together = threading.Barrier(8, lambda: os.kill(os.getpid(), signal.SIGINT))
        drained, ran = threading.Event(), []

        class Watch:
            def task_instance_completed(self, task, host, result):
                drained.set()

        def task(task):
            ran.append(task.host)
            together.wait()
            drained.wait()
            task.checkpoint()

        try:
            fleet.with_processors([Watch()]).run(task)
        except KeyboardInterrupt as interrupt:
            print(len(ran), len(interrupt.result), len(interrupt.result.failed_hosts))
    """)
    assert printed == ["8", "40", "32"]


def test_a_second_ctrl_c_leaves_the_running_hosts():
    printed = script("""
        def press():
            while True:
                time.sleep(0.5)
                os.kill(os.getpid(), signal.SIGINT)

        together = threading.Barrier(8, threading.Thread(target=press, daemon=True).start)
        try:
            fleet.run(lambda task: (together.wait(), time.sleep(600)))
        except KeyboardInterrupt as interrupt:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            print(sum(each.exception.started for each in interrupt.result.values()))
    """)
    assert printed == ["8"]


def test_the_interpreter_exits_past_stuck_threads_and_cancels_background_runs():
    printed = script("""
        together = threading.Barrier(9)

        def task(task):
            together.wait()
            try:
                while True:
                    time.sleep(0.01 if task.host.name == "h0" else 600)
                    task.checkpoint()
            finally:
                print("cleaned")

        stuck = fleet.with_runner(ThreadedRunner(timeout=0.1))
        print(stuck.run(lambda task: time.sleep(600)).failed)
        fleet.submit(task, on_failed=True)
        together.wait()
    """)
    assert printed == ["True", "cleaned"]
