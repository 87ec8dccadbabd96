"""If one of these fails, Dask has moved a name that hostloom.fleet.dask.internals uses."""

import asyncio

from distributed import get_worker
from distributed.protocol import Serialize

from hostloom.fleet.dask import internals


def test_a_client_has_a_running_loop(client):
    assert internals.event_loop(client).is_running()


def test_the_loop_factory_makes_a_loop():
    with asyncio.Runner(loop_factory=internals.loop_factory()) as runner:
        assert runner.run(asyncio.sleep(0, "ran")) == "ran"


def test_an_opaque_message_is_marked_for_serializing():
    assert isinstance(internals.opaque("text"), Serialize)


def test_a_worker_tells_its_own_state_and_its_tasks(client):
    def look():
        worker = get_worker()
        key = worker.get_current_task()
        state = worker.state.tasks[key].state
        return state, internals.is_cancelled(worker, key), internals.is_closing(worker)

    assert client.submit(look).result() == ("executing", False, False)
