import pytest

from hostloom.fleet import AsyncioRunner, SerialRunner, ThreadedRunner
from tests.fleet.outside_runners import PoolRunner, WorkerLoopRunner
from tests.fleet.rig import EARLIER_THREADS, Marks, Rig, our_threads

RIGS = {
    "serial": Rig(lambda workers, **deadlines: SerialRunner(**deadlines), concurrent=False),
    "threaded": Rig(ThreadedRunner),
    "asyncio": Rig(AsyncioRunner, async_tasks=True, async_entry_points=True),
    "outside-threads": Rig(PoolRunner),
    "outside-asyncio": Rig(WorkerLoopRunner, async_tasks=True, async_entry_points=True),
}


@pytest.fixture(autouse=True)
def earlier_threads():
    EARLIER_THREADS.update(our_threads())


@pytest.fixture(params=RIGS)
def rig(request):
    """Another runner joins test_every_runner by importing its tests beside a `rig` of its own."""
    return RIGS[request.param]


@pytest.fixture
def marks(tmp_path):
    (tmp_path / "marks").mkdir()
    return Marks(tmp_path / "marks")
