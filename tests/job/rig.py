"""Fleets of hosts that exist only as data, and a connection plugin that counts its uses."""

import itertools

from hostloom import (
    AsyncioRunner,
    Builder,
    ConnectionPluginRegister,
    Fleet,
    Host,
    Hosts,
    Inventory,
    Job,
    SerialRunner,
    ThreadedRunner,
)

RUNNERS = {
    "serial": lambda workers=1: SerialRunner(),
    "threaded": lambda workers=4: ThreadedRunner(workers),
    "asyncio": lambda workers=4: AsyncioRunner(workers),
}
WAIT = 20  # seconds after which a test that waits on an event has failed


def fleet_of(hosts, runner=None, **fields):
    """`hosts` is a count, or each host's data by name. A count gives h0, h1... a `number`."""
    if isinstance(hosts, int):
        hosts = {f"h{number}": {"number": number} for number in range(hosts)}
    made = {name: Host(name, data=data, **fields) for name, data in hosts.items()}
    return Fleet(Inventory(Hosts(made)), runner)


def job_of(fleet, *functions):
    return Job(Builder().with_functions(*functions), fleet)


def statuses(result):
    return {host: failure.status for host, failure in result.failures.items()}


_plugins = itertools.count()


def counting_plugin():
    """A newly registered plugin's name, and the list of its opens and closes."""
    log = []

    class Plugin:
        def open(self, hostname, username, password, port, platform, extras=None, **more):
            self.connection = object()
            log.append("open")

        def close(self):
            log.append("close")

    name = f"counting{next(_plugins)}"
    ConnectionPluginRegister.register(name, Plugin)
    return name, log
