import shutil

import pytest

from hostloom.linux import Disks, Listener, Listeners, OsRelease, Packages, Uptime, Users

pytestmark = pytest.mark.real


def test_the_facts_agree_with_the_host(any_host):
    ssh = any_host.ssh
    release = OsRelease.read(ssh)
    assert (release.id, release.version, release.codename) == ("debian", (12,), "bookworm")
    deploy = Users.read(ssh)["deploy"]
    assert (deploy.uid, deploy.shell, deploy.groups) == (1000, "/bin/bash", ("deploy", "sudo"))
    assert Disks.read(ssh)["/run"].size == shutil.disk_usage(any_host.path("/run")).total
    listeners = Listeners.read(ssh)
    assert Listener(22, "tcp", "0.0.0.0") in listeners and listeners.ports == {22}
    uptime = Uptime.read(ssh)
    assert uptime.seconds > 0
    assert uptime.boot_id == any_host.sh("cat /proc/sys/kernel/random/boot_id").strip()


def test_packages_are_those_that_dpkg_lists(debian):
    listed = debian.sh("dpkg -l | awk '/^ii/ {sub(/:.*/, \"\", $2); print $2, $3}'").splitlines()
    packages = Packages.read(debian.ssh)
    assert dict(packages) == dict(map(str.split, listed))
    assert "1:9.0" < packages["openssh-server"] < "1:10"
