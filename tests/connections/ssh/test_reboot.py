"""On the lab, with answers that stand for the host's boot id and its `reboot`."""

import pytest

from hostloom import CommandTimeoutError, SudoError
from hostloom.connections.ssh import reboot
from hostloom.lab import Reply
from tests.connections.conftest import lab_login


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(reboot, "_PAUSE", 0.01)
    monkeypatch.setattr(reboot, "_PAUSE_AFTER_REFUSAL", 0.01)


def test_it_waits_through_a_lost_connection_for_another_boot_id(either, lab, host):
    boots = iter(["old", "old", Reply(exit_status=None), Reply(exit_status=1), "new"])
    host.answer("cat /proc/sys/kernel/random/boot_id", lambda *_: next(boots))
    host.answer("reboot", Reply(exit_status=None))
    either(lab_login(lab)).reboot(timeout=30)
    assert (list(boots), host.commands.count("sudo reboot")) == ([], 1)


def test_a_host_that_stays_up_is_said(connect, lab, host):
    host.answer("reboot", "")
    host.answer("cat /proc/sys/kernel/random/boot_id", "same")
    with pytest.raises(CommandTimeoutError, match="never went down"):
        connect(lab_login(lab)).reboot(timeout=0.3)


def test_a_refusal_is_raised_at_once(connect, lab, host):
    host.sudo = "denied"
    host.answer("cat /proc/sys/kernel/random/boot_id", "same")
    with pytest.raises(SudoError):
        connect(lab_login(lab)).reboot()
