"""Roll an nginx site out behind the load balancer lb01, and undo any host that doesn't serve.

hostloom run examples/nginx.py -i hosts.yaml --limit 'web*' --input listen=8080 --apply
"""

from typing import Annotated

from hostloom import Applied, On, Ssh, State, changes, ensure, render, verdict
from hostloom.linux import File, Package, Service


@ensure(sudo=True)
def nginx(listen: int) -> list[State]:
    site = File("/etc/nginx/conf.d/app.conf", render("app.conf.j2", listen=listen))
    service = Service("nginx", running=True, reload_on=[site], validate="nginx -t")
    return [Package("nginx"), site, service]


@verdict(within=10)
def serves(ssh: Ssh, listen: int, nginx: Applied) -> bool:
    return ssh.run(["curl", "-fs", f"localhost:{listen}"], check=False).ok


def enable(lb: Annotated[Ssh, On("lb01")], name: str) -> None:
    lb.run(["lbctl", "enable", name])


@changes(undo=enable, temporary=True)
def drained(lb: Annotated[Ssh, On("lb01")], name: str) -> None:
    lb.run(["lbctl", "disable", name])
