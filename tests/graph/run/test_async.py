import asyncio
import contextlib
import contextvars
import functools
import threading

import pytest

from hostloom import extract_fields
from tests.graph.making import Recorder, builder, of, refusal


def on_a_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        async def guarded():
            await asyncio.wait_for(test(**fixtures), 60)
            assert len(asyncio.all_tasks()) == 1

        asyncio.run(guarded())

    return run


class Sleeper:
    """A node that waits to be cancelled, and then cleans up until it is released."""

    def __init__(self, then=None):
        self.started, self.cleaning, self.released = (asyncio.Event() for _ in range(3))
        self.cleaned, self._then = False, then

    async def sleeper(self) -> int:
        self.task = asyncio.current_task()
        self.started.set()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            self.cleaning.set()
            await self.released.wait()
            self.cleaned = True
            if self._then is None:
                raise
        return self._then()


async def turns():
    for _ in range(10):
        await asyncio.sleep(0)


@on_a_loop
async def test_a_node_starts_as_soon_as_what_it_reads_is_ready():
    done = asyncio.Event()

    async def a_slow() -> int:
        await done.wait()
        return 1

    async def quick() -> int:
        return 2

    async def then(quick: int) -> int:
        done.set()
        return quick

    driver = of(a_slow, quick, then).with_result_builder(list).build_async()
    assert await driver.execute(["then", "a_slow"]) == ["then", "a_slow"]
    assert await driver.raw_execute(["then", "a_slow"]) == {"then": 2, "a_slow": 1}
    assert await driver.prepare(["then"]).run_raw() == {"then": 2}


@pytest.mark.parametrize("sync_nodes", ["thread", "inline"])
@on_a_loop
async def test_nodes_get_a_copy_of_the_callers_context_wherever_they_run(sync_nodes):
    who = contextvars.ContextVar("who")

    class Where(dict):
        def __getitem__(self, key):
            return threading.get_ident()

    async def first() -> None:
        who.set("first")

    @extract_fields({"field": int})
    def plain(first: None) -> dict:
        found = Where(field=0, who=who.get(), thread=threading.get_ident())
        who.set("plain")
        return found

    who.set("caller")
    got = await of(first, plain).build_async(sync_nodes=sync_nodes).execute(["plain", "field"])
    assert got["plain"].get("who") == who.get() == "caller"
    assert (got["plain"].get("thread") == threading.get_ident()) is (sync_nodes == "inline")
    assert got["field"] == threading.get_ident()


@pytest.mark.parametrize(
    "then", [None, lambda: 1 / 0, lambda: 1], ids=["ends", "raises", "swallows"]
)
@on_a_loop
async def test_a_failure_cancels_the_others_once_and_waits_for_them(then):
    other, seen = Sleeper(then), Recorder()

    async def failing() -> int:
        await other.started.wait()
        raise KeyError("first")

    def after(sleeper: int) -> int:
        raise AssertionError

    driver = of(other.sleeper, failing, after).with_hooks(seen).build_async(sync_nodes="inline")
    run = asyncio.create_task(driver.execute(["after", "failing"]))
    await other.cleaning.wait()
    run.cancel()
    await turns()
    assert not run.done()
    other.released.set()
    with pytest.raises(KeyError) as caught:
        await run
    assert other.cleaned and caught.value.__notes__ == ["in node 'failing'"]
    assert seen.story[-2:] == ["NodeEnd sleeper", "RunEnd"]


@pytest.mark.parametrize("then", [None, lambda: 1 / 0], ids=["ends", "raises"])
@on_a_loop
async def test_the_callers_cancellation_arrives_after_the_cleanup(then):
    node = Sleeper(then)
    run = asyncio.create_task(of(node.sleeper).build_async().execute(["sleeper"]))
    await node.started.wait()
    for _ in range(2):
        run.cancel()
        await turns()
        assert not run.done()
    node.released.set()
    await asyncio.wait([run])
    assert run.cancelled() and node.cleaned


@on_a_loop
async def test_a_timeout_around_the_run_is_a_timeout():
    node = Sleeper()
    node.released.set()
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.01):
            await of(node.sleeper).build_async().execute(["sleeper"])


@on_a_loop
async def test_a_node_cancelled_from_outside_or_by_itself_fails_the_run():
    node = Sleeper()
    node.released.set()
    run = asyncio.create_task(of(node.sleeper).build_async().execute(["sleeper"]))
    await node.started.wait()
    node.task.cancel()
    with pytest.raises(RuntimeError, match="node 'sleeper' was cancelled"):
        await run

    async def quitter() -> int:
        raise asyncio.CancelledError

    with pytest.raises(RuntimeError, match="node 'quitter' was cancelled"):
        await of(quitter).build_async().execute(["quitter"])


@on_a_loop
async def test_a_node_cancelled_before_it_began_fails_the_run():
    before = asyncio.all_tasks()

    async def a() -> None:
        for task in asyncio.all_tasks() - before - {asyncio.current_task()}:
            task.cancel()

    async def b() -> None: ...

    with pytest.raises(RuntimeError, match="node 'b' was cancelled"):
        await of(a, b).build_async().execute(["a", "b"])


@on_a_loop
async def test_cancelling_every_task_is_the_callers_cancellation():
    node, before = Sleeper(), asyncio.all_tasks()
    node.released.set()
    run = asyncio.create_task(of(node.sleeper).build_async().execute(["sleeper"]))
    await node.started.wait()
    for task in (node.task, *(asyncio.all_tasks() - before - {node.task})):
        task.cancel()
    await asyncio.wait([run])
    assert run.cancelled()


@on_a_loop
async def test_a_failed_run_does_not_wait_for_a_thread():
    entered, released = threading.Event(), threading.Event()

    def stuck() -> None:
        entered.set()
        released.wait()

    def failing() -> None:
        entered.wait()
        raise KeyError

    try:
        with pytest.raises(KeyError):
            await of(stuck, failing).build_async().execute(["stuck", "failing"])
    finally:
        released.set()


@pytest.mark.parametrize("sync_nodes", ["thread", "inline"])
@on_a_loop
async def test_stop_iteration_from_a_plain_node_does_not_hang_the_run(sync_nodes):
    driver = builder("def n() -> int: return next(iter(()))").build_async(sync_nodes=sync_nodes)
    with pytest.raises(RuntimeError) as caught:
        await driver.execute(["n"])
    assert isinstance(caught.value.__cause__, StopIteration)


@pytest.mark.skipif(not hasattr(asyncio, "eager_task_factory"), reason="needs Python 3.12")
@on_a_loop
async def test_eager_tasks_neither_recurse_nor_outlive_a_failure():
    asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
    text = "".join(f"async def n{i + 1}(n{i}: int) -> int: return 1 // n{i}\n" for i in range(3000))
    node = Sleeper()
    node.released.set()
    driver = builder(text).with_functions(node.sleeper, namespace="a").build_async()
    assert await driver.execute(["n3000"], inputs={"n0": 1}) == {"n3000": 1}
    with pytest.raises(ZeroDivisionError):
        await driver.execute(["n3000", "a.sleeper"], inputs={"n0": 2})
    assert node.cleaned


def test_an_unknown_place_for_sync_nodes_is_refused():
    assert "'thread' or 'inline'" in refusal(of().build_async, sync_nodes="threads")[0]


@on_a_loop
async def test_a_node_whose_own_timeout_is_firing_is_still_cancelled():
    async def a_patient() -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0):
                await asyncio.Event().wait()
        await asyncio.Event().wait()

    async def failing() -> None:
        await asyncio.sleep(0)
        raise KeyError

    with pytest.raises(KeyError):
        await of(a_patient, failing).build_async().execute(["a_patient", "failing"])
