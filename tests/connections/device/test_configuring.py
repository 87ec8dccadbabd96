"""Configuring, committing and saving on scripted devices, in their vendors' words."""

import pytest

from hostloom import CommandError
from tests.connections.device.scripted import INVALID, Eos, Ios, Junos, Nxos, Xr
from tests.openssh import eventually


def test_a_refusal_says_which_lines_were_accepted(log_in):
    device = Ios({"ip address x": "%Inconsistent address and mask\n"})
    with pytest.raises(CommandError) as raised:
        log_in(device).configure(["a", "b", "ip address x", "c"])
    assert str(raised.value) == (
        "the device refused line 3 of the configuration: %Inconsistent address and mask "
        "(lines 1 to 2 were accepted, and took effect)"
    )
    assert (device.running, device.heard[-1]) == (["a", "b"], "end")


def test_a_reply_is_tolerated_by_the_call_or_by_the_hosts_dialect(log_in):
    device = Ios({"a": "Something new\n"})
    with pytest.raises(CommandError, match="Something new"):
        log_in(device).configure(["a", "b"])
    log_in(device).configure(["a", "b"], tolerate="thing new")
    log_in(device, dialect={"notices": ["something"]}).configure(["a", "c"])
    log_in(device).configure(["a", "d"], check=False)
    assert device.running == ["b", "c", "d"]


def test_a_line_that_the_device_quotes_stays_out_of_the_error(log_in):
    cli = log_in(Ios({"odd hunter2": "% Unknown command: odd hunter2\n"}))
    with pytest.raises(CommandError, match=r"Unknown command: \(the line\)"):
        cli.configure("odd hunter2")


def test_lines_after_an_end_are_still_entered_as_configuration(log_in):
    for device in (Ios(), Xr()):
        log_in(device).configure("a\nend\nb\nend\n")
        assert device.running == ["a", "b"]


def test_the_text_of_a_refused_banner_is_not_typed(log_in):
    device = Ios({"banner nope ^": INVALID})
    with pytest.raises(CommandError, match="line 1"):
        log_in(device).configure(["banner nope ^", "no ip routing", "^"])
    assert "no ip routing" not in device.heard


@pytest.mark.parametrize("kind", [Ios, Nxos, Eos])
def test_a_save_succeeds_only_on_its_words_of_success(log_in, kind):
    device = kind()
    cli = log_in(device)
    assert cli.save() == kind.saved.strip()
    for device.saved in (
        "startup-config file open failed (Not enough space)\n",
        "Building configuration...\n",
        "",
        f"{kind.saved}Configuration update aborted: request was aborted\n",
    ):
        with pytest.raises(CommandError, match="refused saving"):
            cli.save()


@pytest.mark.parametrize("reply", ["Aborted: 'a' is not unique\n", "Something new\n"])
@pytest.mark.parametrize("kind", [Junos, Xr])
def test_a_commit_succeeds_only_on_its_words_of_success(log_in, kind, reply):
    device = kind({"commit": reply})
    cli = log_in(device)
    with pytest.raises(CommandError, match=f"refused the commit: {reply.strip()}"):
        cli.configure("set a")
    del device.replies["commit"]
    cli.configure("set b")
    assert (device.running, device.logins) == (["set b"], 1)


def test_xr_is_asked_why_a_commit_failed(log_in):
    with pytest.raises(CommandError, match=r"Failed to commit.*The feature is not supported"):
        log_in(Xr()).configure("odd")


def test_a_question_is_answered_if_it_is_known_and_else_quoted(log_in):
    def asking(question, then):
        async def reply(login):
            return then if await login.ask(question) == "" else INVALID

        return reply

    nvram = "Warning: another version\nOverwrite the previous NVRAM configuration?[confirm]"
    replies = {
        "write mem": asking(nvram, "[OK]\n"),
        "no key": asking("All go.\nSure? [confirm]", ""),
    }
    device = Ios(replies)
    cli = log_in(device)
    cli.save()
    cli.configure(["no key", "a"], answers={"Sure": ""})
    with pytest.raises(CommandError, match=r"line 2 .*Sure\? \[confirm\] \(line 1 was accepted"):
        cli.configure(["b", "no key", "c"])
    assert (device.running, device.heard[-1]) == (["a", "b"], "no key")


@pytest.mark.parametrize(
    "line",
    ["commit confirmed 5", " commit  conf", 'commit comment "a b" confirmed', "commit timer 0:5:0"],
)
def test_a_timed_commit_among_the_lines_is_refused(log_in, line):
    device = Junos()
    with pytest.raises(ValueError, match="revert_after"):
        log_in(device).configure(["set a", line])
    assert "set a" not in device.heard


def test_revert_after_needs_a_platform_with_a_timer(log_in):
    with pytest.raises(ValueError, match="cisco_ios has no confirmed commit"):
        log_in(Ios()).configure("a", revert_after=60)


@pytest.mark.parametrize(
    ("kind", "armed"),
    [(Junos, "commit confirmed 2"), (Xr, "commit confirmed 90"), (Eos, "commit timer 00:01:30")],
)
def test_a_timed_commit_waits_until_it_is_confirmed_on_a_new_login(log_in, kind, armed):
    device = kind()
    cli = log_in(device)
    cli.configure("set a", revert_after=90)
    assert armed in device.heard
    assert "set a" in cli.running_config()
    for early in (cli.save, lambda: cli.configure("set b")):
        with pytest.raises(CommandError, match="waits for its confirmation"):
            early()
    assert (device.waiting is not None, device.logins) == (True, 1)
    assert (cli.confirm(), cli.confirm()) == (True, False)
    assert (device.waiting, device.running, device.logins) == (None, ["set a"], 2)

    cli.configure("set c", revert_after=90)
    assert (cli.revert(), cli.revert()) == (True, False)
    assert (device.waiting, device.running) == (None, ["set a"])


@pytest.mark.parametrize("kind", [Junos, Eos])
def test_another_login_finds_the_commit_that_waits(log_in, kind):
    device = kind()
    log_in(device).configure("set a", revert_after=90)
    assert log_in(device).confirm()
    assert (device.waiting, device.running) == (None, ["set a"])


def test_closing_confirms_nothing(log_in):
    device = Xr()
    cli = log_in(device)
    cli.configure("a", revert_after=90)
    cli.close()
    eventually(lambda: device.running == [])


def test_a_timer_that_ran_out_is_neither_confirmed_nor_rolled_back(log_in, monkeypatch):
    device = Junos()
    cli = log_in(device)
    cli.configure("set a", revert_after=60)
    monkeypatch.setattr("hostloom.connections.device.configuring._LAST_MOMENT", 60)
    with pytest.raises(CommandError, match="timer ran out"):
        cli.confirm()
    cli.revert()
    assert not {"commit", "rollback 1"} & set(device.heard)
