"""Move a fleet to other NTP servers, a wave at a time, and put back any host that goes wrong.

hostloom run examples/ntp.py --lab 20 --dry-run
hostloom run examples/ntp.py --lab 20 --apply --one-per pair
"""

from dataclasses import dataclass

from hostloom import Applied, Ssh, State, config, ensure, verdict
from hostloom.linux import File, Service, Services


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


def new_config(ssh: Ssh, chrony: Chrony, servers: list[str]) -> str:
    lines = ssh.run(["cat", chrony.path]).stdout.splitlines()
    kept = [line for line in lines if not line.startswith(("server ", "pool "))]
    return "\n".join([*(f"server {server} iburst" for server in servers), *kept, ""])


@verdict
def chrony_was_running(services: Services, chrony: Chrony) -> bool | str:
    """It depends on no change, so it guards them: a host that is already ill is left alone."""
    unit = services[chrony.service]
    return unit.running or f"{chrony.service} is {unit.state}"


@ensure(sudo=True)
def reconfigured(chrony: Chrony, new_config: str) -> list[State]:
    file = File(chrony.path, new_config)
    return [file, Service(chrony.service, running=True, restart_on=[file])]


@verdict
def uses_new_servers(ssh: Ssh, reconfigured: Applied, servers: list[str]) -> bool | str:
    """It reads the change, so it runs after it, and a finding undoes it."""
    lines = ssh.run("chronyc sources").stdout.splitlines()
    sources = [line.split()[1] for line in lines if line.startswith("^")]
    return sources == servers or f"uses {', '.join(sources) or 'no server'}"
