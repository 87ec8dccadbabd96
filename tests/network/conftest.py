import pytest

from tests import frr
from tests.connections.device.conftest import log_in, scripted_server  # noqa: F401
from tests.openssh import require_openssh


@pytest.fixture(scope="session")
def routers(tmp_path_factory):
    require_openssh()
    if lacking := frr.missing():
        lacking(f"the routers need {lacking}")
    with frr.ring(tmp_path_factory.mktemp("frr")) as ring:
        yield ring


@pytest.fixture
def ring(routers):
    """The routers, which the test must leave as it found them."""
    before = [router.running for router in routers]
    routers.converge()
    yield routers
    assert [router.running for router in routers] == before
