"""What holds on every runner holds on a cluster, with either runner inside."""

from tests.fleet.runners.test_every_runner import *  # noqa: F403
