"""Hosts that have their result while their thread is still inside a call."""

from collections.abc import Iterable
from weakref import WeakSet

from hostloom.inventory import Host

hosts: WeakSet[Host] = WeakSet()  # across runs and fleets, as a host's connections are


def discard_connections(selected: Iterable[Host]) -> None:
    """Keep a new run off the connections that such a thread may be reading."""
    for host in selected if hosts else ():
        if host in hosts:
            hosts.discard(host)
            host.discard_connections()
