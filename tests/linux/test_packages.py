"""Package and Packages on real apt and real dnf, and versions against dpkg and rpm themselves."""

import random

import pytest

from hostloom import NotAppliedError, StateError
from hostloom.job.states.protocols import CannotUndoError
from hostloom.linux import File, Package, Packages
from hostloom.linux.packages.versions import DebVersion, RpmVersion

pytestmark = pytest.mark.real

LOOK = "mkdir -p /opt; cd /opt; grep -r . | sort | xargs"  # a package is a file with its version
ALL = "demo-plugin other demo demo-lib withdrawn"


@pytest.fixture(params=["debian", "rpm"])
def host(request, real_hosts):
    return real_hosts[request.param]


def install(host, *packages, afresh=True):
    """Each package is NAME-VERSION. It goes past the manager, which is slow."""
    if host.name == "rpm":
        remove, add = "rpm -qa | xargs -r rpm -e", "rpm -i"
        files = [f"{package}-1.noarch.rpm" for package in packages]
    else:
        remove, add = f"dpkg -P {ALL}", "dpkg -i"
        files = ["{}_{}-1_all.deb".format(*package.rsplit("-", 1)) for package in packages]
    found = " ".join(f"$(find /srv -name {file})" for file in files)
    host.sh(f"{remove if afresh else ':'}; {f'{add} {found}' if files else ':'}")
    return host


@pytest.mark.parametrize(
    ("there", "state", "lines", "result"),
    [
        (
            [],
            Package(["demo", "withdrawn"]),
            ["demo-lib: install 1.0-1", "demo: install 2.0-1", "withdrawn: install 2.0-1"],
            "demo-lib:1.0 demo:2.0 withdrawn:2.0",
        ),
        (["demo-lib-1.0", "demo-1.0"], Package("demo"), [], "demo-lib:1.0 demo:1.0"),
        (
            ["demo-lib-1.0", "demo-2.0"],
            Package("demo", version="1.0"),
            ["demo: 2.0-1 -> 1.0-1"],
            "demo-lib:1.0 demo:1.0",
        ),
        (
            ["demo-lib-1.0", "demo-1.0", "demo-plugin-1.0"],
            Package("demo", absent=True),
            ["demo-plugin: remove 1.0-1", "demo: remove 1.0-1"],
            "demo-lib:1.0",
        ),
        ([], Package("nonesuch", absent=True), [], ""),
    ],
)
def test_from_absent_wrong_and_right(host, there, state, lines, result):
    diff, found = install(host, *there).cycle(state, LOOK)
    assert sorted(diff.splitlines()) == [f"Package {line}" for line in lines]
    assert found.strip() == result


def test_the_plan_says_when_the_old_version_cannot_be_had_back(host):
    node = install(host, "withdrawn-1.0").node()
    diff = node.apply(Package("withdrawn", version="2.0-1")).diff
    assert "can't be undone: no repository has withdrawn 1.0-1 any more" in diff
    with pytest.raises(CannotUndoError):
        node.undo()
    version = Packages.read(host.ssh)["withdrawn"]
    assert version == "2.0-1" and "2.0~rc1" < version < "10"


def test_an_undo_spares_what_something_else_has_come_to_need(host):
    node = install(host).node()
    node.apply(Package("demo"))
    install(host, "other-1.0", "demo-plugin-1.0", afresh=False)
    with pytest.raises(StateError, match="demo-plugin would go with it"):
        node.undo()
    host.sh("rpm -e demo-plugin || dpkg -P demo-plugin")
    node.undo()
    assert host.sh(LOOK).strip() == "demo-lib:1.0 other:1.0"


def install_made_up(debian, name, version, depends):
    fields = f"Package: {name}\nVersion: {version}\nDepends: {depends}\nArchitecture: all\n"
    build = "cd $(mktemp -d); mkdir -p p/DEBIAN; cat > p/DEBIAN/control; dpkg-deb -b p"
    debian.sh(f"{build}; dpkg -i p.deb", input=fields.encode())


def test_an_undo_removes_nothing_that_needs_the_new_version(debian):
    node = install(debian, "demo-lib-1.0", "demo-1.0").node()
    node.apply(Package("demo", version="2.0"))
    install_made_up(debian, "other", "3", "demo (>= 2.0)")
    with pytest.raises(StateError, match="that would alter other"):
        node.undo()
    assert {"other", "demo"} <= Packages.read(debian.ssh).keys()


def test_an_undo_spares_what_came_along_and_has_been_upgraded_since(debian):
    node = install(debian, "demo-lib-1.0", "demo-1.0", "demo-plugin-1.0").node()
    node.apply(Package("demo", absent=True))
    install_made_up(debian, "demo-plugin", "3", "demo-lib")
    node.undo()
    installed = Packages.read(debian.ssh)
    assert (installed["demo"], installed["demo-plugin"]) == ("1.0-1", "3")


def test_what_no_repository_has_is_named_and_nothing_is_installed(host):
    for state in (Package(["demo", "dem."]), Package("demo", version="3")):
        node = install(host).node()
        with pytest.raises(NotAppliedError, match=r"dem\.|'3'|demo-3"):
            node.apply(state)
        assert (host.sh(LOOK).strip(), node.new().targets) == ("", set())


def test_a_repository_that_an_earlier_state_adds_is_used(debian):
    install(debian).sh("mv /etc/apt/sources.list /srv; apt-get update")
    states = [File("/etc/apt/sources.list", debian.sh("cat /srv/sources.list")), Package("demo")]
    assert "apt-get can't plan it yet" in debian.node().plan(states).diff
    assert "demo-lib: install" in debian.node().apply(states).diff


@pytest.mark.parametrize("kind", [DebVersion, RpmVersion])
def test_versions_compare_as_the_real_tools_have_it(debian, kind):
    pick = random.Random(1).choice
    parts = ["0", "1", "01", "10", "a", "B", ".", "+", "~", *"^_" * (kind is RpmVersion), "", ""]

    def version():
        run = "".join(pick(parts) for _ in range(3))
        return f"{pick(['', '', '0:', '1:'])}1{run}-{pick('12')}{pick(parts)}"

    pairs = [(version(), version()) for _ in range(300)]
    if kind is DebVersion:
        holds = "dpkg --compare-versions {0} %s {1}"
        ask = f"if {holds % 'lt'}; then echo -1; elif {holds % 'gt'}; then echo 1; else echo 0; fi"
        answers = debian.sh("".join(f"({ask.format(*pair)})\n" for pair in pairs))
    else:
        lua = "".join(f"print(rpm.vercmp('{one}', '{two}') .. ' ')" for one, two in pairs)
        answers = debian.sh('rpm --eval "$1"', f"%{{lua:{lua}}}")
    ours = [(kind(one) > two) - (kind(one) < two) for one, two in pairs]
    assert ours == list(map(int, answers.split()))
