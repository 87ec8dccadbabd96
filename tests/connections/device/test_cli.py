"""`Cli` at the prompts of fakenos."""

import logging
import sys
from inspect import signature

import pytest
from netmiko.ssh_dispatcher import CLASS_MAPPER

from hostloom import (
    Apply,
    AsyncioRunner,
    AuthenticationError,
    Builder,
    Cli,
    CommandError,
    CommandTimeoutError,
    ConnectError,
    Fleet,
    Host,
    HostKeyError,
    Inventory,
    Job,
    OutputLimitError,
    OutsideChangeError,
    ParseError,
    TaskCancelledError,
    changes,
)
from hostloom.connections.device.platforms import platform_name
from hostloom.connections.permit import WritePermit, current_permit
from hostloom.inventory import ConnectionOptions
from tests.connections.conftest import lab_login
from tests.connections.device.devices import Ios, Junos
from tests.openssh import eventually, keygen, public


@pytest.fixture
def ios(tmp_path):
    with Ios().serving(tmp_path) as device:
        yield device


@pytest.fixture
def junos(tmp_path):
    with Junos().serving(tmp_path) as device:
        yield device


@pytest.fixture
def cli():
    cli = Cli()
    yield cli
    cli.close()


def test_a_command_gives_its_whole_output_and_nothing_else(ios, cli):
    cli.open(**ios.login(error_pattern="UTC Nevermore"))
    assert cli.run("log") == "one\ntwo\nthree\nfour\nr1>typed é\n% Invalid input, long ago\nlast"
    assert cli.run("clear", expect=r"\[confirm\]").endswith("[confirm]")
    assert cli.run("y").endswith("cleared")
    cli.close()
    eventually(lambda: ios.heard[-1] == "exit")
    with pytest.raises(ConnectError, match="not open"):
        cli.run("log")


def test_an_error_line_is_an_error_and_the_session_goes_on(ios, cli):
    cli.open(**ios.login(error_pattern="^three$"))
    with pytest.raises(CommandError, match="refused the command: % Invalid input"):
        cli.run("shw")
    assert "Invalid input" in cli.run("shw", check=False)
    with pytest.raises(CommandError, match="three"):
        cli.run("log")
    with pytest.raises(ValueError, match="line break"):
        cli.run("log\nreload")
    assert ios.sessions == 1


def test_output_is_parsed_and_no_match_is_an_error(ios, cli):
    cli.open(**{**ios.login(), "platform": "ios"})
    cli.run("enable")
    assert cli.parse("show version")[0]["hostname"] == "r1"
    with pytest.raises(ParseError, match="no template for 'log'"):
        cli.parse("log")
    ios.respond = lambda shell, line: "" if line == "show arp" else None
    with pytest.raises(ParseError, match="no row"):
        cli.parse("show arp")
    assert cli.parse("show arp", allow_empty=True) == []
    ios.respond = lambda shell, line: "nonsense" if line == "show arp" else None
    with pytest.raises(ParseError, match="does not fit"):
        cli.parse("show arp")


def test_lines_are_configured_and_saved(ios, cli):
    cli.open(**ios.login())
    cli.configure("ntp a\r\n\r\nodd\n")
    assert ios.running == ["ntp a", "odd"]
    assert "[OK]" in cli.save()
    ios.running.append("full")
    with pytest.raises(CommandError, match="refused saving: % Error opening nvram"):
        cli.save()


def test_a_banner_is_typed_whole_whatever_it_says(ios, cli):
    lines = ["banner motd ^C", "% Invalid", "^C", "ntp a"]
    cli.open(**ios.login())
    cli.configure(lines)
    assert ios.running == lines


@pytest.mark.parametrize("line", ["bad key hunter2", "clash"])
def test_a_refused_line_stops_the_rest(ios, cli, line):
    cli.open(**ios.login())
    with pytest.raises(CommandError, match="refused line 2 of the configuration: %") as raised:
        cli.configure(["ntp a", line, "ntp b"])
    assert "hunter2" not in repr(raised.value)
    assert (ios.running, ios.heard[-1]) == (["ntp a"], "end")


def test_a_candidate_is_committed_whole_or_not_at_all(junos, cli):
    cli.open(**junos.login())
    with pytest.raises(CommandError, match="line 2 of the configuration: syntax error"):
        cli.configure(["set a", "nonsense"])
    with pytest.raises(CommandError, match=r"the commit: .*check-out failed"):
        cli.configure(["set b", "set odd"])
    cli.configure(["set c"])
    assert junos.running == ["set c"]
    assert cli.save() == ""


def test_the_enable_secret_is_given_and_a_wrong_one_only_once(ios, cli, caplog):
    ios.secret = "en4ble"
    with caplog.at_level(logging.DEBUG, "netmiko"):
        cli.open(**ios.login(secret="en4ble"))
    assert "hostname r1" in cli.run("show running-config")
    assert "en4ble" not in caplog.text
    with pytest.raises(AuthenticationError, match="enable secret"):
        cli.open(**ios.login(secret="guess"))
    assert ios.heard.count("guess") == 1


# fakenos's threads raise when a client leaves before it has a terminal.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_changed_key_or_a_wrong_password_reaches_no_prompt(ios, cli, tmp_path):
    with pytest.raises(AuthenticationError):
        cli.open(**{**ios.login(), "password": "wrong"})
    ios.known_hosts.write_text(f"[127.0.0.1]:{ios.port} {public(keygen(tmp_path / 'old'))}\n")
    with pytest.raises(HostKeyError, match="has changed"):
        cli.open(**ios.login())
    assert ios.sessions == 0


def test_a_late_answer_is_never_taken_for_the_next_commands(ios, cli):
    cli.open(**ios.login())
    with pytest.raises(CommandTimeoutError):
        cli.run("hang", timeout=0.5)
    ios.release.set()
    assert cli.run("log").startswith("one")
    assert (ios.sessions, ios.heard.count("hang")) == (2, 1)


def test_a_session_that_had_moved_to_another_context_is_not_quietly_replaced(ios, cli):
    cli.open(**ios.login())
    cli.run("changeto")
    with pytest.raises(CommandTimeoutError):
        cli.run("hang", timeout=0.5)
    with pytest.raises(ConnectError, match="another prompt"):
        cli.configure("ntp a")
    assert ios.sessions == 1


def test_a_device_may_be_renamed(ios, cli):
    cli.open(**ios.login())
    cli.configure("hostname edge")
    cli.configure("ntp a")
    assert ios.running == ["ntp a"]


def test_every_driver_of_netmiko_takes_its_steps_without_arguments():
    for name, driver in CLASS_MAPPER.items():
        if "_telnet" in name or "_serial" in name:
            continue
        assert platform_name(name) in CLASS_MAPPER
        for step in ("enable", "check_config_mode", "config_mode", "exit_config_mode", "commit"):
            signature(getattr(driver, step)).bind(None)


def test_a_job_reads_a_device_and_only_its_change_configures_it(ios):
    def version(cli: Cli) -> str:
        return cli.run("log")[:3]

    def sneaky(cli: Cli, version: str) -> str:
        return cli.configure("ntp sneaky")

    @changes
    def declared(cli: Cli) -> str:
        return cli.configure("ntp declared")

    host = Host("r1", connection_options={"cli": ConnectionOptions(**ios.login())})
    fleet = Fleet(Inventory(hosts={"r1": host}), AsyncioRunner())
    job = Job(Builder().with_functions(version, sneaky, declared), fleet)
    result = job.execute(["version", "sneaky"])
    assert result["version"] == {"r1": "one"}
    assert isinstance(result.failures["r1"].error, OutsideChangeError)
    assert job.execute(["declared"], changes=Apply()).ok
    assert ios.running == ["ntp declared"]


def test_endless_output_is_cut_off(ios, cli):
    cli.open(**ios.login(max_output=500))
    cli.run("enable")
    with pytest.raises(OutputLimitError):
        cli.run("show version")


def test_waiting_is_a_checkpoint(ios):
    host = Host("r1", connection_options={"cli": ConnectionOptions(**ios.login())})
    with Fleet(Inventory(hosts={"r1": host})) as fleet:
        handle = fleet.submit(lambda task: host.get_connection("cli", fleet.config).run("hang"))
        assert ios.busy.wait(30)
        handle.cancel()
        assert isinstance(handle.result()["r1"].exception, TaskCancelledError)


def test_in_a_job_only_a_change_may_configure_or_save(cli):
    token = current_permit.set(WritePermit())
    try:
        for call in (lambda: cli.configure("ntp a"), cli.save):
            with pytest.raises(OutsideChangeError):
                call()
    finally:
        current_permit.reset(token)


def test_a_host_without_a_terminal_is_said_and_let_go(cli, lab, host):
    with pytest.raises(ConnectError, match="no terminal"):
        cli.open(**lab_login(lab), platform="linux")
    eventually(lambda: host.connections == 0)


@pytest.mark.parametrize(
    ("platform", "message"),
    [(None, "needs the host's platform"), ("cisco_iso", "cisco_ios"), ("cisco_ios_telnet", "SSH")],
)
def test_a_bad_platform_is_refused_before_connecting(cli, lab, host, platform, message):
    with pytest.raises(ValueError, match=message):
        cli.open(**lab_login(lab), platform=platform)
    assert host.logins == 0


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "netmiko", None)
    for call in (
        lambda: cli.open("127.0.0.1", port=1, platform="cisco_ios"),
        lambda: Cli.check_extras(None),
    ):
        with pytest.raises(ValueError, match="`network` extra"):
            call()
