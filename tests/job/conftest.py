import pytest

from tests.job.rig import RUNNERS


@pytest.fixture(params=list(RUNNERS))
def runner(request):
    """Makes each kind of runner, given its number of workers."""
    return RUNNERS[request.param]


@pytest.fixture(params=["threaded", "asyncio"])
def concurrent(request):
    return RUNNERS[request.param]
