"""Packages written for Nornir, unchanged."""

import importlib
import json
import socket
import subprocess
import sys
import textwrap

import pytest

pytest.importorskip("nornir")

import nornir.core.exceptions
import nornir.core.filter
import nornir.core.inventory
import nornir.plugins.runners
from nornir.core.plugins.runners import RunnersPluginRegister as NornirsRunners

from hostloom.fleet import (
    Fleet,
    InitNornir,
    NornirExecutionError,
    Result,
    RunnerCapabilityError,
    SerialRunner,
    ThreadedRunner,
)
from hostloom.inventory import Host
from tests.fleet.rig import Recorder, inventory_of


@pytest.fixture
def fleet_from(tmp_path, monkeypatch):
    """A fleet of inventory files, given as mappings, that reads nothing of the user's."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))

    def make(hosts, groups=None, **sections):
        (tmp_path / "hosts.yaml").write_text(json.dumps(hosts))
        (tmp_path / "groups.yaml").write_text(json.dumps(groups or {}))
        return InitNornir(**sections)

    return make


def mixed(task):
    """Ends well on h0, and fails in a nested subtask on h1."""
    from nornir_utils.plugins.tasks.data import echo_data

    def verify(task):
        task.run(echo_data, mtu=9000)
        task.run(lambda task: Result(task.host, "drift", failed=task.host.name == "h1"), name="mtu")

    task.run(lambda task: Result(task.host, changed=True, diff="+mtu 9000"), name="edit")
    task.run(verify)
    return "all set"


def both_fleets():
    classes = nornir.core.inventory
    hosts = classes.Hosts({name: classes.Host(name) for name in ("h0", "h1")})
    theirs = nornir.core.Nornir(
        classes.Inventory(hosts), runner=nornir.plugins.runners.SerialRunner()
    )
    return Fleet(inventory_of(2), SerialRunner()), theirs


@pytest.mark.parametrize("module", ["nornir_utils.plugins.functions", "nornir_rich.functions"])
def test_print_result_prints_what_it_prints_for_nornir(module, capsys):
    print_result = importlib.import_module(module).print_result
    printed = []
    for fleet in both_fleets():
        result = fleet.run(mixed)
        for part in (result, result["h1"], result["h1"][1]):
            print_result(part)
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]
    assert all(word in printed[0] for word in ("all set", "9000", "drift"))


def test_the_print_result_processor_prints_what_it_prints_for_nornir(capsys):
    from nornir_utils.plugins.processors.print_result import PrintResult

    printed = []
    for fleet in both_fleets():
        fleet.with_processors([PrintResult()]).run(mixed)
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1] != ""


def test_nornir_rich_shows_progress_failures_and_the_inventory(capsys):
    from nornir_rich.functions import print_failed_hosts, print_inventory
    from nornir_rich.progress_bar import RichProgressBar

    bar = RichProgressBar()
    fleet = Fleet(inventory_of(3, data={"os": "junos"}), processors=[bar])
    result = fleet.run(mixed)
    assert [each.completed for each in bar.progress_status.tasks] == [2, 3, 1]
    capsys.readouterr()
    print_failed_hosts(result)
    assert "drift" in capsys.readouterr().out
    print_inventory(fleet)
    assert "junos" in capsys.readouterr().out


def test_nornir_jinja2_renders_from_inherited_data_and_nornir_utils_honours_a_dry_run(
    fleet_from, tmp_path
):
    from nornir_jinja2.plugins.tasks import template_string
    from nornir_utils.plugins.tasks.files import write_file

    def render(task):
        text = task.run(template_string, template="{{ host }} {{ host.ntp }} {{ host['ntp'] }}")
        assert isinstance(text[0], Result)
        task.run(write_file, filename="r1.cfg", content=text.result)

    inventory = {"r1": {"groups": ["edge"]}}, {"edge": {"data": {"ntp": "time1"}}}
    assert fleet_from(*inventory, dry_run=True).run(render, raise_on_error=True)["r1"].changed
    assert not (tmp_path / "r1.cfg").exists()
    fleet_from(*inventory).run(render, raise_on_error=True)
    assert (tmp_path / "r1.cfg").read_text() == "r1 time1 time1"


def test_nornir_napalm_gets_and_configures_with_each_hosts_own_port(fleet_from, tmp_path):
    from nornir_napalm.plugins.tasks import napalm_configure, napalm_get

    answers = {
        "get_facts.1": {"model": "mx204"},
        "load_merge_candidate.1": {},
        "compare_config.1": {"diff": "+ntp server time1"},
        "commit_config.1": {},
    }
    for name, answer in answers.items():
        (tmp_path / name).write_text(json.dumps(answer))
    extras = {"optional_args": {"path": str(tmp_path)}}
    groups = {"mock": {"platform": "mock", "connection_options": {"napalm": {"extras": extras}}}}
    hosts = {f"r{i}": {"groups": ["mock"], "hostname": "127.0.0.1", "port": i} for i in (1, 2)}

    with fleet_from(hosts, groups, core={"raise_on_error": True}) as fleet:
        assert fleet.run(napalm_get, getters=["facts"])["r2"].result["facts"]["model"] == "mx204"
        edit = fleet.run(napalm_configure, configuration="ntp server time1")["r1"]
        assert (edit.changed, edit.diff) == (True, "+ntp server time1")
        device = fleet.inventory.hosts["r1"].get_connection("napalm", fleet.config)
        assert (device.opened, device.calls["commit_config"]) == (True, 1)
    assert not device.opened
    # The plugin writes a host's port into the extras it is given.
    assert fleet.inventory.groups["mock"].connection_options["napalm"].extras == extras


@pytest.fixture(scope="module")
def device():
    from fakenos import FakeNOS

    from tests import fakenos_race

    fakenos_race.mend()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    login = {"port": port, "username": "operator", "password": "lab-only", "platform": "cisco_ios"}
    server = {"plugin": "ParamikoSshServer", "configuration": {"address": "127.0.0.1"}}
    with FakeNOS({"default": {"server": server}, "hosts": {"edge1": login}}):
        yield {"hostname": "127.0.0.1", **login}


def test_nornir_netmiko_reuses_and_closes_its_session(fleet_from, device):
    from nornir_netmiko import netmiko_send_command

    with fleet_from({"edge1": device, "odd": {**device, "platform": "no_such_os"}}) as fleet:
        result = fleet.run(netmiko_send_command, command_string="show version", enable=True)
        assert "Cisco IOS" in result["edge1"].result
        assert "device_type" in str(result["odd"].exception)
        session = fleet.inventory.hosts["edge1"].get_connection("netmiko", fleet.config)
        again = fleet.submit(netmiko_send_command, command_string="show clock").result()
        assert (again.failed, again.skipped) == (False, ["odd"])
        assert fleet.inventory.hosts["edge1"].get_connection("netmiko", fleet.config) is session
    assert session.remote_conn is None


def test_nornir_scrapli_keeps_its_own_kind_of_result(fleet_from, device):
    from nornir_scrapli.tasks import send_command

    extras = {"transport": "paramiko", "auth_strict_key": False, "timeout_ops": 10}
    options = {"scrapli": {"platform": "generic", "extras": extras}}
    with fleet_from({"edge1": {**device, "connection_options": options}}) as fleet:
        fleet.run(send_command, command="enable", raise_on_error=True)
        results = fleet.run(send_command, command="show version", raise_on_error=True)["edge1"]
    assert "Cisco IOS" in results.result
    assert results.scrapli_response.channel_input == "show version"


def test_an_inventory_plugin_and_a_transform_function_are_found_by_entry_point(
    fleet_from, tmp_path
):
    (tmp_path / "site.ini").write_text(
        "[edge]\nr1 ansible_host=127.0.0.1\nr2\n[edge:vars]\nsite=fra\n"
        "[core]\nr3\n[all:vars]\nmtu=9000\n"
    )
    fleet = fleet_from(
        {},
        inventory={
            "plugin": "AnsibleInventory",
            "options": {"hostsfile": "site.ini"},
            "transform_function": "load_credentials",
            "transform_function_options": {"password": "from-the-vault"},
        },
    )
    r1 = fleet.inventory.hosts["r1"]
    assert (type(r1), r1.hostname, r1["site"], r1["mtu"]) == (Host, "127.0.0.1", "fra", 9000)

    def login(task):
        raise PermissionError(task.host.password)

    result = fleet.filter(site="fra").run(login)
    assert list(result.failed_hosts) == ["r1", "r2"]
    assert result["r1"].exception.args == ("from-the-vault",)
    assert "from-the-vault" not in result["r1"].result


def test_a_fleet_takes_nornirs_own_inventory():
    result = Fleet(both_fleets()[1].inventory).run(lambda task: 1 / 0)
    assert isinstance(result["h1"].exception, ZeroDivisionError)


def test_nornirs_own_filter_selects_hosts(fleet_from):
    hosts = {"r1": {"groups": ["edge"]}, "r2": {"groups": ["edge"], "platform": "eos"}, "r3": {}}
    fleet, F = fleet_from(hosts, {"edge": {"data": {"tags": ["bgp"]}}}), nornir.core.filter.F
    chosen = fleet.filter(F(groups__contains="edge") & F(tags__any=["bgp"]) & ~F(platform="eos"))
    assert list(chosen.run(lambda task: None)) == ["r1"]


@pytest.mark.parametrize("kind", ["SerialRunner", "ThreadedRunner"])
def test_nornirs_own_runners_run_tasks_and_cannot_stream(kind):
    recorder = Recorder()
    fleet = Fleet(inventory_of(3), getattr(nornir.plugins.runners, kind)(), [recorder])
    result = fleet.run(mixed)
    assert (list(result), fleet.data.failed_hosts) == (["h0", "h1", "h2"], {"h1"})
    assert recorder.hooks("h0").count("completed") == 1
    with pytest.raises(RunnerCapabilityError):
        fleet.stream(mixed)


def test_a_runner_plugin_may_answer_for_hosts_that_it_skips(fleet_from):
    recorder = Recorder()
    options = {"num_workers": 1, "group_limits": {"edge": 1}}
    fleet = fleet_from(
        {name: {"groups": ["edge"]} for name in ("r1", "r2")},
        {"edge": {}},
        runner={"plugin": "ConditionalRunner", "options": options},
    )
    with pytest.raises(NornirExecutionError, match="r2, in skipped: Exception: Skipped due to"):
        fleet.with_processors([recorder]).run(lambda task: 1 / 0, raise_on_error=True)
    assert recorder.hooks("r1") == recorder.hooks("r2") == ["started", "completed"]


def test_the_built_in_runners_keep_their_names_beside_nornirs(fleet_from):
    NornirsRunners.auto_register()
    assert type(fleet_from({"r1": {}}).runner) is ThreadedRunner


def test_code_that_catches_nornirs_exceptions_catches_ours():
    def careful(task):
        try:
            task.run(lambda task: 1 / 0)
        except nornir.core.exceptions.NornirSubTaskError as error:
            return type(error.result.exception)

    with pytest.raises(nornir.core.exceptions.NornirExecutionError) as raised:
        Fleet(inventory_of(1)).run(careful, raise_on_error=True)
    assert raised.value.failed_hosts["h0"].result is ZeroDivisionError


def test_a_fleet_works_where_nornir_is_not_installed(tmp_path):
    (tmp_path / "hosts.yaml").write_text("r1:\nr2:\n")
    program = """
        import sys
        sys.modules["nornir"] = None
        from hostloom import InitNornir, NornirExecutionError, Result

        def parent(task):
            task.run(lambda task: Result(task.host, failed=task.host.name == "r2"), name="probe")

        assert Result.__bases__ == (object,)
        with InitNornir() as fleet:
            assert len(list(fleet.filter(name="r1").stream(parent))) == 4
            try:
                fleet.run(parent, raise_on_error=True)
            except NornirExecutionError as error:
                print(*error.failed_hosts)
    """
    command = [sys.executable, "-c", textwrap.dedent(program)]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "r2\n"
