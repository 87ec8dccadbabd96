"""Fan-out and absent values among a job's read-only nodes."""

import threading
from itertools import count

import pytest

from hostloom import (
    ABSENT,
    Absent,
    Apply,
    AsyncioRunner,
    Builder,
    ByHost,
    Collect,
    DryRun,
    Fleet,
    Hook,
    HostProgress,
    Job,
    Lab,
    Parallelizable,
    RunOptions,
    SerialRunner,
    Ssh,
    ThreadedRunner,
    absent_on,
    changes,
    verdict,
)
from tests.job.rig import WAIT, fleet_of, job_of, statuses


def item(number: int) -> Parallelizable[int]:
    yield from range(number + 2)


def square(item: int) -> int:
    return item * item


def squares(square: Collect[int]) -> list[int]:
    return square


def test_each_host_runs_its_own_items(runner):
    result = job_of(fleet_of(2, runner()), item, square, squares).execute(["squares", "square"])
    assert result.times["h0"].keys() == {"item", "square", "squares"}
    assert result["squares"] == result["square"] == {"h0": [0, 1], "h1": [0, 1, 4]}


@pytest.mark.parametrize("kind", [SerialRunner, ThreadedRunner])
def test_a_stream_goes_through_a_block(kind):
    events = list(job_of(fleet_of(1, kind()), item, square, squares).stream())
    names = [event.partial.result for event in events if isinstance(event, HostProgress)]
    assert (names[0], names[-1]) == ("item", "squares")
    assert events[-1].result[0].result == {"squares": [0, 1]}


def test_a_shared_source_runs_once_and_a_gather_holds_the_whole_branch_back(runner):
    calls = []

    def port() -> Parallelizable[int]:
        calls.append("port")
        yield from (80, 443)

    def text(port: int) -> str:
        return str(port)

    def own(name: str) -> str:
        return name

    def address(text: str, name: str, own: ByHost[str]) -> str:
        return f"{name}:{text}/{len(own)}"

    result = job_of(fleet_of(2, runner()), port, text, own, address).execute(["address", "port"])
    assert result["address"]["h1"] == ["h1:80/2", "h1:443/2"]
    assert (calls, result["port"]) == (["port"], [80, 443])


def test_hooks_see_the_end_of_each_hosts_generator(concurrent):
    ended, barrier = [], threading.Barrier(2, timeout=WAIT)

    class Ends(Hook):
        def after_node(self, event):
            if event.node.name == "met":
                ended.append(event.inputs["name"])

    def met(name: str) -> Parallelizable[int]:
        yield barrier.wait()

    builder = Builder().with_functions(met).with_hooks(Ends())
    assert Job(builder, fleet_of(2, concurrent())).execute().ok
    assert sorted(ended) == ["h0", "h1"]


def test_every_host_gets_all_the_items_of_an_override():
    def own(item: int, number: int) -> int:
        return item + number

    result = job_of(fleet_of(2), item, own).execute(overrides={"item": iter([3, 4])})
    assert result["own"] == {"h0": [3, 4], "h1": [4, 5]}


def test_blocks_nest_and_mix_sync_with_async():
    async def outer(number: int) -> Parallelizable[int]:
        for value in (1, 2):
            yield value

    def inner(outer: int) -> Parallelizable[int]:
        return range(outer)

    async def plus(inner: int, outer: int) -> int:
        return inner + outer

    def total(plus: Collect[int]) -> int:
        assert threading.current_thread() is not threading.main_thread()
        return sum(plus)

    result = job_of(fleet_of(1, AsyncioRunner()), outer, inner, plus, total).execute()
    assert result["total"] == {"h0": [1, 5]}


@pytest.mark.parametrize("is_async", [False, True])
def test_branches_on_ssh_overlap_and_keep_their_order(concurrent, is_async):
    barrier = threading.Barrier(3, timeout=WAIT)

    def word(ssh: Ssh) -> Parallelizable[str]:
        yield from ssh.run("echo a b c d e f").stdout.split()

    def met(word: str) -> str:
        barrier.wait()
        return word

    def said(ssh: Ssh, met: str) -> str:
        return ssh.run(["echo", met]).stdout.strip()

    async def asaid(ssh: Ssh, met: str) -> str:
        return (await ssh.arun(["echo", met])).stdout.strip()

    with Lab(1) as lab:
        fleet = Fleet(lab.inventory(), AsyncioRunner() if is_async else concurrent())
        (found,) = job_of(fleet, word, met, asaid if is_async else said).execute().values()
    assert found == {"host0001": list("abcdef")}


def test_a_failure_names_the_first_failing_items_node_and_place(runner):
    pulled = count()

    def endless(name: str) -> Parallelizable[int]:
        yield from pulled

    def checked(endless: int, ssh: Ssh) -> int:
        if endless >= 3:
            raise KeyError(endless)
        return endless

    with Lab(1) as lab:
        result = job_of(Fleet(lab.inventory(), runner()), endless, checked).execute()
    failure = result.failures["host0001"]
    assert (failure.node, failure.error.args) == ("checked", (3,))
    assert failure.error.__notes__ == ["in node 'checked'", "for the item at index 3 of 'endless'"]


def test_a_sources_own_error_is_laid_at_it_and_each_item_is_a_checkpoint(runner):
    def item(number: int) -> Parallelizable[int]:
        yield from count() if number else [1]
        raise OSError

    job = job_of(fleet_of(2, runner()), item, square)
    result = job.execute(run_options=RunOptions(0.2))
    assert statuses(result) == {"h0": "failed", "h1": "timed_out"}
    assert result.failures["h0"].node == "item"


@changes
def push(name: str) -> None: ...


def test_a_block_may_come_after_a_change_and_feed_a_check():
    def after(square: int, push: None) -> int:
        return square

    @verdict
    def sound(after: Collect[int]) -> bool:
        return after == [0, 1]

    job = job_of(fleet_of(1), item, square, push, after, sound)
    assert job.execute(changes=DryRun())["sound"] == {}
    assert job.execute(changes=Apply())["sound"] == {"h0": True}
    (line,) = job_of(fleet_of(1), item, square, push, after, squares).validate()
    assert "'square' should run before the change 'push'" in line


def test_a_list_is_collected_again_in_a_later_stage_or_after_a_change(runner):
    pushed = []

    def port() -> Parallelizable[int]:
        return [80]

    def later(square: Collect[int], port: Collect[int], squares: ByHost[list[int]]) -> list[int]:
        return square + port

    @changes
    def send(square: Collect[int], later: list[int]) -> None:
        pushed.append((square, later))

    job = job_of(fleet_of(1, runner()), item, square, squares, port, later, send)
    assert job.execute(changes=Apply()).ok
    assert pushed == [([0, 1], [0, 1, 80])]


def test_a_branch_that_waited_for_an_unchanged_temporary_runs_whole():
    def lift(name: str) -> None: ...

    @changes(undo=lift, temporary=True)
    def drain(name: str) -> None: ...

    def after(square: int, drain: None) -> int:
        return square + 1

    job = job_of(fleet_of(1), item, square, drain, after)
    assert job.execute(changes=DryRun())["after"] == {"h0": [1, 2]}


def test_what_cannot_be_done_for_each_item_is_refused():
    @changes
    def each(item: int) -> None: ...

    def everyone(square: ByHost[int]) -> None: ...

    assert "can't run for each item" in job_of(fleet_of(1), item, each).validate()[0]
    assert (
        "gather a node that collects" in job_of(fleet_of(1), item, square, everyone).validate()[0]
    )
    (line,) = job_of(fleet_of(1), item, square, squares).validate(overrides={"square": 1})
    assert "can't be overridden" in line


@absent_on(ZeroDivisionError)
def share(number: int) -> int:
    return 6 // number


def test_an_absent_value_passes_on_and_a_gather_leaves_its_host_out(runner):
    def double(share: int) -> int:
        return 2 * share

    def present(share: ByHost[int]) -> dict:
        return dict(share)

    def every(share: ByHost[int | Absent]) -> dict:
        return dict(share)

    @verdict
    def some(present: dict, share: ByHost[int]) -> bool:
        return len(share) == 1

    job = job_of(fleet_of(2, runner()), share, double, present, every, some)
    result = job.execute(["double", "present", "every", "some"])
    assert result["double"] == {"h0": ABSENT, "h1": 12}
    assert (result["present"], result["every"]) == ({"h1": 6}, {"h0": ABSENT, "h1": 6})
    assert result.ok
