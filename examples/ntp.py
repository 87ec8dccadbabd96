"""Move a fleet to other NTP servers, a wave at a time, and put back any host that goes wrong.

hostloom run examples/ntp.py --lab 20 --dry-run
hostloom run examples/ntp.py --lab 20 --apply --batches 1,25% --one-per pair
"""

from dataclasses import dataclass
from difflib import unified_diff

from hostloom import Ssh, changes, config, verdict


@dataclass(frozen=True)
class Chrony:
    path: str
    service: str


@config.when(platform="debian")
def chrony__debian() -> Chrony:
    return Chrony("/etc/chrony/chrony.conf", "chrony")


@config.when(platform="rhel")
def chrony__rhel() -> Chrony:
    return Chrony("/etc/chrony.conf", "chronyd")


def servers(ntp_servers: tuple[str, ...] = ("time1.example.net", "time2.example.net")) -> list[str]:
    return list(ntp_servers)


async def old_config(ssh: Ssh, chrony: Chrony) -> str:
    return (await ssh.arun(["cat", chrony.path])).stdout


def new_config(old_config: str, servers: list[str]) -> str:
    kept = [line for line in old_config.splitlines() if not line.startswith(("server ", "pool "))]
    return "\n".join([*(f"server {server} iburst" for server in servers), *kept, ""])


def diff(old_config: str, new_config: str, chrony: Chrony) -> str:
    old, new = old_config.splitlines(keepends=True), new_config.splitlines(keepends=True)
    return "".join(unified_diff(old, new, chrony.path, chrony.path, n=1))


@verdict
async def chrony_was_running(ssh: Ssh, chrony: Chrony) -> bool | str:
    """It depends on no change, so it guards them: a host that is already ill is left alone."""
    state = await ssh.arun(["systemctl", "is-active", chrony.service], check=False)
    return state.ok or f"{chrony.service} is {state.stdout.strip()}"


async def _install(ssh: Ssh, chrony: Chrony, text: str) -> None:
    await ssh.arun(["tee", chrony.path], input=text, sudo=True)
    await ssh.arun(["systemctl", "restart", chrony.service], sudo=True)


async def put_back(ssh: Ssh, chrony: Chrony, old_config: str) -> None:
    await _install(ssh, chrony, old_config)


@changes(undo=put_back)
async def reconfigured(ssh: Ssh, chrony: Chrony, new_config: str, diff: str) -> bool:
    if diff:
        await _install(ssh, chrony, new_config)
    return bool(diff)


@verdict
async def uses_new_servers(ssh: Ssh, reconfigured: bool, servers: list[str]) -> bool | str:
    """It reads the change, so it runs after it, and a finding undoes it."""
    lines = (await ssh.arun("chronyc sources")).stdout.splitlines()
    sources = [line.split()[1] for line in lines if line.startswith("^")]
    return sources == servers or f"uses {', '.join(sources) or 'no server'}"
