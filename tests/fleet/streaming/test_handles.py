import threading
import weakref

import pytest

from hostloom.fleet import (
    Fleet,
    HostProgress,
    NornirExecutionError,
    PartialResult,
    SerialRunner,
    ThreadedRunner,
)
from tests.fleet.rig import PATIENCE, eventually, hang, inventory_of, our_threads, pause, plain


def test_results_come_in_completion_order_while_the_run_goes_on():
    gates = {f"h{i}": threading.Event() for i in range(3)}
    handle = Fleet(inventory_of(3)).submit(lambda task: gates[task.host.name].wait(PATIENCE))
    results = handle.results()
    for name in ("h2", "h0", "h1"):
        assert not handle.done()
        gates[name].set()
        assert next(results).host.name == name
    assert list(results) == []
    assert list(handle.result()) == ["h0", "h1", "h2"]


def test_progress_is_each_hosts_latest_and_every_reader_gets_every_event():
    gate = threading.Event()

    def task(task):
        yield PartialResult(task.host, percent=10)
        yield PartialResult(task.host, percent=60)
        gate.wait(PATIENCE)

    handle = Fleet(inventory_of(2)).submit(task)
    eventually(lambda: [each.percent for each in handle.progress().values()] == [60, 60])
    assert set(handle.progress()) == {"h0", "h1"}
    gate.set()
    first = list(handle.events())
    assert len(first) == 8
    assert list(handle.events()) == first
    handle.cancel()
    assert not handle.result().failed


def test_with_raise_on_error_only_result_raises():
    handle = Fleet(inventory_of(2)).submit(lambda task: 1 / 0, raise_on_error=True)
    assert len(list(handle.results())) == 2
    with pytest.raises(NornirExecutionError):
        handle.result()


def test_a_cancel_straight_after_submit_reaches_every_host():
    for _ in range(20):
        handle = Fleet(inventory_of(5), ThreadedRunner(2)).submit(plain(hang))
        handle.cancel()
        assert len(list(handle.results())) == len(handle.result().failed_hosts) == 5


@pytest.mark.parametrize("runner", [SerialRunner(), ThreadedRunner(2)], ids=type)
class TestLeavingAStream:
    @staticmethod
    def forever(task):
        while True:
            yield PartialResult(task.host)

    def test_by_break(self, runner):
        fleet = Fleet(inventory_of(5), runner)
        for _ in fleet.stream(self.forever):
            break
        assert len(fleet.data.failed_hosts) == 5

    def test_by_an_exception(self, runner):
        fleet = Fleet(inventory_of(5), runner)
        with pytest.raises(KeyError), fleet.stream(self.forever, raise_on_error=False) as stream:
            {}[next(stream).host.name]
        assert len(fleet.data.failed_hosts) == 5

    def test_unread(self, runner):
        with Fleet(inventory_of(5), runner).stream(self.forever, raise_on_error=True) as stream:
            pass
        with pytest.raises(NornirExecutionError, match="5 of 5"):
            stream.result()

    def test_by_dropping_it(self, runner):
        cleaned = threading.Event()

        def task(task):
            try:
                yield from self.forever(task)
            finally:
                cleaned.set()

        stream = Fleet(inventory_of(1), runner).stream(task)
        while not isinstance(next(stream), HostProgress):
            pass
        del stream
        assert cleaned.wait(PATIENCE)
        eventually(lambda: not our_threads())


class Payload:
    pass


def test_a_stream_lets_go_of_the_events_it_has_yielded(rig):
    alive, consumed, most = weakref.WeakSet(), [], []

    def chatty(task):
        for sent in range(300):
            alive.add(payload := Payload())
            yield PartialResult(task.host, payload)
            eventually(lambda sent=sent: len(consumed) > sent - 20)

    async def achatty(task):
        for sent in range(300):
            alive.add(payload := Payload())
            yield PartialResult(task.host, payload)
            while len(consumed) <= sent - 20:
                await pause(task)

    def on_event(event, stream):
        consumed.append(None)
        most.append(len(alive))

    rig.follow(rig.fleet(1), rig.pick(chatty, achatty), on_event, keep=False)
    assert len(consumed) == 302
    assert max(most) < 60
