import pytest

from hostloom.fleet import AsyncioRunner, DaskRunner, ThreadedRunner
from tests.fleet.dask.clusters import local_client
from tests.fleet.rig import Rig


@pytest.fixture(scope="package")
def client():
    """Two worker processes of one thread. A test that harms a worker starts its own cluster."""
    with local_client() as client:
        yield client


@pytest.fixture(params=[ThreadedRunner, AsyncioRunner], ids=["threaded", "asyncio"])
def rig(request, client):
    def make_runner(workers, **deadlines):
        return DaskRunner(client, request.param(workers, **deadlines))

    return Rig(make_runner, async_tasks=request.param is AsyncioRunner)
