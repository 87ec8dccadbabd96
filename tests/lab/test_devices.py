"""The lab's routers."""

import pytest

from hostloom import CommandError, ConnectionLostError, Fault, Lab, LabProcess


@pytest.fixture
def lab():
    with Lab(1, devices=2) as running:
        yield running


@pytest.fixture
def cli(lab):
    cli = lab.inventory().hosts["router01"].get_connection("cli", None)
    yield cli
    cli.close()


def test_a_router_keeps_its_configuration_until_it_is_saved(lab, cli):
    router = lab.devices["router01"]
    cli.configure(["interface Loopback0", "description a", "description b", "no ntp server"])
    assert "interface Loopback0\n description b\n" in router.running != router.saved
    assert cli.run("show running-config | include ntp") == ""
    cli.save()
    assert router.saved == router.running
    with pytest.raises(CommandError, match="Invalid input"):
        cli.configure("nonsense")


def test_the_show_commands_follow_from_both_ends_of_the_link(lab, cli):
    def session():
        return cli.parse("show ip bgp summary")[0]["state_or_prefixes_received"]

    assert cli.parse("show version")[0]["hostname"] == "router01"
    assert cli.parse("show cdp neighbors detail")[0]["neighbor_name"] == "router02"
    assert (cli.parse("show interfaces")[0]["link_status"], session()) == ("up", "1")
    lab.devices["router02"].config["interface GigabitEthernet0/1"]["shutdown"] = {}
    assert (cli.parse("show interfaces")[0]["link_status"], session()) == ("down", "Idle")


def test_answers_and_faults_apply_to_routers(lab, cli):
    router = lab.devices["router01"]
    router.answer("show clock", lambda device, line: f"noon on {device.name}")
    assert cli.run("show clock") == "noon on router01"
    router.fault = Fault("dropping", on="show *")
    with pytest.raises(ConnectionLostError):
        cli.run("show version")
    assert router.commands[-2:] == ["show clock", "show version"]


def test_another_process_serves_routers_too():
    with LabProcess(0, devices=1) as lab:
        cli = lab.inventory().hosts["router01"].get_connection("cli", None)
        assert "router01 uptime" in cli.run("show version")
        cli.close()
