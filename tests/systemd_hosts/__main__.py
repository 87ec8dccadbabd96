"""`python -m tests.systemd_hosts` builds the shared root ahead, outside any test's time limit."""

from tests.systemd_hosts import shared_root

print(shared_root())
