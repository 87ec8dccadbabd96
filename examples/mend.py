"""Mend what compliance.py finds: a stray or stopped clock, and logins as root.

hostloom run examples/mend.py --lab 100 --dry-run
"""

from hostloom import Applied, Ssh, State, ensure, verdict
from hostloom.linux import File, Line, Service

CHRONY = {"debian": ("/etc/chrony/chrony.conf", "chrony"), "rhel": ("/etc/chrony.conf", "chronyd")}
SSHD = {"debian": "ssh", "rhel": "sshd"}


@ensure(sudo=True)
def clock(
    platform: str, ntp_servers: tuple[str, ...] = ("ntp1.example.net", "ntp2.example.net")
) -> list[State]:
    path, service = CHRONY[platform]
    servers = "".join(f"server {server} iburst\n" for server in ntp_servers)
    file = File(path, f"{servers}driftfile /var/lib/chrony/drift\nmakestep 1 3\nrtcsync\n")
    return [file, Service(service, running=True, restart_on=[file])]


@verdict(within=10)
def keeps_time(ssh: Ssh, clock: Applied) -> bool:
    """It reads the change, so it runs after it, and a finding undoes it."""
    return "^*" in ssh.run("chronyc sources", check=False).stdout


@ensure(sudo=True)
def no_root_login(platform: str) -> list[State]:
    """If nobody can log in afterwards, the connection that is still open undoes it."""
    line = Line("/etc/ssh/sshd_config", "PermitRootLogin no", replace="^PermitRootLogin ")
    return [line, Service(SSHD[platform], running=True, reload_on=[line])]
