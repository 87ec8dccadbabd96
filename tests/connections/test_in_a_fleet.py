"""`Ssh` as a fleet's plugin, on both concurrent runners."""

import asyncio
import signal
import subprocess
import sys
import textwrap
import threading

import pytest

from hostloom import (
    AsyncioRunner,
    Fleet,
    RunOptions,
    TaskCancelledError,
    TaskTimeoutError,
    ThreadedRunner,
)
from tests.connections.conftest import lab_login
from tests.openssh import eventually


def run(task, command):
    return task.host.get_connection("ssh", task.nornir.config).run(command).stdout


async def arun(task, command):
    ssh = await task.host.aget_connection("ssh", task.nornir.config)
    return (await ssh.arun(command)).stdout


@pytest.fixture(params=["threaded", "asyncio"])
def everywhere(request):
    def threaded(inventory, command, **options):
        with Fleet(inventory, ThreadedRunner(**options)) as fleet:
            return fleet.run(run, command=command)

    async def on_a_loop(inventory, command, **options):
        async with Fleet(inventory, AsyncioRunner(**options)) as fleet:
            return await fleet.arun(arun, command=command)

    if request.param == "threaded":
        return threaded
    return lambda *args, **options: asyncio.run(on_a_loop(*args, **options))


def test_each_host_answers_for_itself_and_is_let_go(everywhere, lab):
    results = everywhere(lab.inventory(), "hostname")
    assert [each.result for each in results.values()] == [f"{name}\n" for name in lab.hosts]
    eventually(lambda: not any(host.connections for host in lab.hosts.values()))


def test_a_fleet_reaches_openssh(everywhere, sshd):
    assert [each.result for each in everywhere(sshd.inventory(4), "echo hi").values()] == [
        "hi\n"
    ] * 4


def test_a_deadline_stops_the_command_on_the_host(everywhere, lab, host):
    host.fault = "hung"
    results = everywhere(lab.inventory(), "uptime", per_host_timeout=2)
    assert isinstance(results["host0001"].exception, TaskTimeoutError)
    eventually(lambda: host.interrupted == ["uptime"])


def test_waiting_is_a_checkpoint(lab, host):
    host.fault = "hung"
    with Fleet(lab.inventory()) as fleet:
        handle = fleet.submit(run, command="uptime", run_options=RunOptions(timeout=60))
        eventually(lambda: host.commands)
        handle.cancel()
        assert isinstance(handle.result()["host0001"].exception, TaskCancelledError)
        eventually(lambda: host.interrupted == ["uptime"])


def test_ctrl_c_stops_the_command_that_is_waited_for(connect, lab, host):
    async def interrupt(host, command):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        await asyncio.Event().wait()

    lab.answer("long", interrupt)
    ssh = connect(lab_login(lab))
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            ssh.run("long")
    finally:
        signal.signal(signal.SIGINT, usual)
    assert ssh.run("true").ok
    assert host.interrupted == ["long"]


def test_a_dropped_command_is_never_sent_again(everywhere, lab, host):
    host.fault = "dropping"
    results = everywhere(lab.inventory(), "echo once >> /tmp/log")
    assert list(results.failed_hosts) == ["host0001"]
    assert host.files["/tmp/log"] == b"once\n"


@pytest.mark.parametrize(
    "call",
    ["fleet.run(run, command='hostname')", "asyncio.run(fleet.arun(arun, command='hostname'))"],
)
def test_more_hosts_and_workers_than_descriptors_all_get_their_turn(call):
    script = f"""
        import resource
        from hostloom.lab import LabProcess
        from {__name__} import *
        with LabProcess(120) as lab:
            resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
            runner = {"AsyncioRunner" if "arun" in call else "ThreadedRunner"}(100)
            fleet = Fleet(lab.inventory(), runner)
            results = {call}
            print(sum(each.result == name + "\\n" for name, each in results.items()))
    """
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("120\n", "")
