"""Three real hosts that differ in their tools and in how the login becomes root."""

from contextlib import ExitStack

import pytest

from tests.job.states.harness import EnsureNode
from tests.systemd_hosts import systemd_hosts

LOGINS = {"debian": "deploy", "busybox": "trusted", "rpm": "root"}
APPLETS = "sh stat find sha256sum cat cp mv rm mkdir rmdir chmod chown ln readlink base64 head sync"
SETUPS = {
    "debian": ":",
    "busybox": f"for a in {APPLETS} id df grep uname; do ln -s /bin/busybox /usr/local/bin/$a;"
    "done; ln -s /bin/false /usr/local/bin/getent",
    "rpm": "ln -s /bin/bash /usr/local/bin/sh; : > /var/lib/dpkg/status; rm /usr/bin/sudo",
}


class RealHost:
    def __init__(self, host, ssh):
        self.name, self.sh, self.path, self.ssh = host.name, host.sh, host.path, ssh

    def node(self, **options):
        return EnsureNode(self.ssh, sudo=True, **options)

    def cycle(self, states, look):
        """Plan, apply, plan again and undo. Gives the diff, and what `look` printed between."""
        before, node = self.sh(look), self.node()
        planned = node.plan(states)
        assert self.sh(look) == before
        applied = node.apply(states)
        after = self.sh(look)
        assert applied.changed == planned.changed == (after != before)
        assert not self.node().plan(states)
        assert node.drift() == ""
        node.undo()
        assert self.sh(look) == before
        return planned.diff, after


@pytest.fixture(scope="session")
def real_hosts():
    with systemd_hosts(*LOGINS) as hosts, ExitStack() as stack:
        for name, host in hosts.items():
            host.sh(SETUPS[name])
        connections = {n: stack.enter_context(host.connect(LOGINS[n])) for n, host in hosts.items()}
        yield {name: RealHost(host, connections[name]) for name, host in hosts.items()}


@pytest.fixture(params=LOGINS)
def any_host(request, real_hosts):
    return real_hosts[request.param]


@pytest.fixture
def debian(real_hosts):
    return real_hosts["debian"]
