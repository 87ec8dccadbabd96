"""netmiko still has the private name through which it is given our connection."""

import pytest
from netmiko.ssh_dispatcher import CLASS_MAPPER

from hostloom.connections.device.netmiko_private import with_own_client


class Reached(Exception):
    pass


class Client:
    def connect(self, **_):
        raise Reached


def test_a_driver_connects_through_the_client_that_it_is_given():
    driver = CLASS_MAPPER["hp_comware"]
    assert hasattr(driver, "_build_ssh_client"), (
        "netmiko has moved _build_ssh_client: mend connections/device/netmiko_private.py"
    )
    with pytest.raises(Reached):
        with_own_client(driver)(Client(), host="127.0.0.1", port=1, device_type="hp_comware")
