"""Platforms' names, a user's dialect and a user's template."""

import pytest

from hostloom import Builder, Cli, Fleet, Host, Inventory, Job, ParseError
from tests.connections.device.scripted import Ios

TEMPLATE = "Value PORT (\\S+)\n\nStart\n  ^port ${PORT} -> Record\n"


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("cisco_xe", "cisco_ios"),
        ("nxos_ssh", "cisco_nxos"),
        ("junipernetworks.junos.junos", "juniper_junos"),
        ("frr.frr.frr", "frr"),
        ("community.routeros.routeros", "mikrotik_routeros"),
        ("cisco_wlc_ssh", "cisco_wlc"),
    ],
)
def test_other_tools_names_are_known(given, name):
    assert Cli.check_platform(given) == name


def test_an_unknown_platform_is_refused_in_the_preflight():
    def version(cli: Cli) -> str:
        return cli.run("show version")

    fleet = Fleet(Inventory(hosts={"r1": Host("r1", hostname="127.0.0.1", platform="cisco-ios")}))
    with pytest.raises(ValueError, match=r"'cisco-ios'.*cisco_ios"):
        Job(Builder().with_functions(version), fleet).execute(["version"])


@pytest.mark.parametrize(
    ("dialect", "message"),
    [
        ({"notice": ["a"]}, "not part of a dialect.*notices"),
        ({"notices": ["("]}, "notices is not a regular expression"),
        ({"answers": {"sure": True}}, "answers must be a mapping"),
        ({"save": ["a"]}, "save must be text"),
    ],
)
def test_a_bad_dialect_is_refused(dialect, message):
    with pytest.raises(ValueError, match=message):
        Cli.check_extras({"dialect": dialect})


def test_a_dialect_replaces_commands_and_adds_words(log_in):
    device = Ios(saving="keep", saved="Kept\n")
    assert log_in(device, dialect={"save": "keep", "saved": "kept"}).save() == "Kept"


def test_a_template_is_a_file_or_its_text(log_in, tmp_path):
    cli, path = log_in(Ios({"show x": "port a\nport b\n"})), tmp_path / "x.textfsm"
    path.write_bytes(TEMPLATE.replace("\n", "\r\n").encode("utf-8-sig"))
    for template in (TEMPLATE, path, str(path)):
        assert cli.parse("show x", template=template) == [{"port": "a"}, {"port": "b"}]
    with pytest.raises(ParseError, match="not a TextFSM template"):
        cli.parse("show x", template="Value\n\nStart\n")
