"""What holds on every runner holds on a cluster, with either runner inside."""

from tests.fleet.test_every_runner import *  # noqa: F403
