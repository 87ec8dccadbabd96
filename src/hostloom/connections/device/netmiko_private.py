"""The one private name of netmiko that hostloom relies on. A test fails if it moves."""

import functools
from typing import Any


@functools.cache
def with_own_client(driver: type) -> Any:
    """A subclass of `driver` whose first argument stands in for paramiko's `SSHClient`.

    netmiko has no public way to use a connection that it did not make.
    """

    def __init__(self: Any, client: object, **settings: Any) -> None:
        self._build_ssh_client = lambda: client
        driver.__init__(self, **settings)  # type: ignore[misc]

    return type(driver.__name__, (driver,), {"__init__": __init__})
