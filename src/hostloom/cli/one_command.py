"""`hostloom exec`: one command on every host, as a job like any other."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from rich.console import Console

from hostloom import report
from hostloom.cli.flags import HostFlags, RunFlags
from hostloom.cli.following import check_reports, follow, publish, spread
from hostloom.cli.selection import prepare_fleet, require_fleet
from hostloom.cli.statuses import FAILED, OK, Refusal, refusing
from hostloom.connections import Cli, CommandResult, Ssh
from hostloom.graph import Builder, config
from hostloom.job import Job, JobResult, verdict


def run_command(
    words: Sequence[str], as_root: bool, at_prompt: bool, hosts: HostFlags, running: RunFlags
) -> int:
    line = " ".join(words)  # as ssh joins them
    if not line.strip():
        raise Refusal("the command is empty")
    if as_root and at_prompt:
        raise Refusal("a device's prompt has no sudo: drop --sudo or --cli")
    check_reports(running.reports)
    nodes = (command__ssh, command__cli, stdout, stderr, exit_status, succeeded)
    builder = Builder().with_functions(*nodes).with_config({"at_prompt": at_prompt})
    with ExitStack() as stack:
        fleet = require_fleet(hosts, stack)
        job = Job(builder, fleet)
        options = prepare_fleet(fleet, job.is_async, running)
        spread(fleet, running, stack)
        # Overrides, so that no key of the same name in a host's data stands in the way.
        given = {"line": line} if at_prompt else {"line": line, "as_root": as_root}
        outputs = ["stdout", "stderr", "exit_status", "succeeded"]
        with refusing():
            run = job.start(outputs, overrides=given, run_options=options)
        result, status = follow(run, len(fleet.inventory.hosts), running)
    written = publish(result, running, "hostloom exec", _show_answers)
    return status or (OK if written else FAILED)


@config.when(at_prompt=False)
async def command__ssh(ssh: Ssh, line: str, as_root: bool) -> CommandResult:
    return await ssh.arun(line, sudo=as_root, check=False)


@config.when(at_prompt=True)
def command__cli(cli: Cli, line: str) -> CommandResult:
    return CommandResult(line, cli.run(line), "", 0)


def stdout(command: CommandResult) -> str:
    return command.stdout


def stderr(command: CommandResult) -> str:
    return command.stderr


def exit_status(command: CommandResult) -> int:
    return command.exit_status


@verdict
def succeeded(exit_status: int) -> bool | str:
    return exit_status == 0 or f"exit status {exit_status}"


def _show_answers(result: JobResult, console: Console) -> None:
    answers = {}
    for host, status in result["exit_status"].items():
        parts = [result["stdout"][host], result["stderr"][host]]
        parts.append(f"(exit status {status})" if status else "")
        answers[host] = result.mask("\n".join(part.removesuffix("\n") for part in parts if part))
    report.print_grouped(answers, console)
    if answers:
        console.line()
    report.print_table(replace(result, outputs={}), console)
