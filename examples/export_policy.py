"""Have IOS and FRR routers announce only our prefixes, and put back any that loses a BGP session.

hostloom lab 0 --devices 4
hostloom run examples/export_policy.py -i lab --dry-run
hostloom run examples/export_policy.py -i lab --apply
"""

import json
from dataclasses import dataclass

from hostloom import Applied, Cli, ensure, render, verdict
from hostloom.network import DeviceConfig


@dataclass(frozen=True)
class Bgp:
    asn: int
    sessions: dict[str, bool]  # by neighbour: whether it is established


def _read_bgp(cli: Cli) -> Bgp:
    if cli.platform == "frr":
        summary = json.loads(cli.run("show bgp summary json"))["ipv4Unicast"]
        states = {address: peer["state"] for address, peer in summary["peers"].items()}
        return Bgp(summary["as"], {one: state == "Established" for one, state in states.items()})
    rows = cli.parse("show ip bgp summary")
    sessions = {row["bgp_neighbor"]: row["state_or_prefixes_received"].isdigit() for row in rows}
    return Bgp(int(rows[0]["local_as"]), sessions)


def before(cli: Cli) -> Bgp:
    return _read_bgp(cli)


@verdict
def sessions_were_up(before: Bgp) -> bool | str:
    """It depends on no change, so a router that is already ill is left alone."""
    down = [neighbour for neighbour, is_up in before.sessions.items() if not is_up]
    return not down or f"no session with {', '.join(down)}"


@ensure
def policy(
    before: Bgp, platform: str, prefixes: tuple[str, ...] = ("172.16.0.0/12 le 24",)
) -> DeviceConfig:
    values = {"asn": before.asn, "neighbours": before.sessions, "platform": platform}
    text = render("export_policy.j2", prefixes=prefixes, **values)
    return DeviceConfig(text, replace=["ip prefix-list OURS", "route-map EXPORT"])


@verdict(within=30)
def sessions_are_kept(cli: Cli, before: Bgp, policy: Applied) -> bool | str:
    """It reads the change, so it runs after it. The router saves only if it passes."""
    now = _read_bgp(cli).sessions
    lost = [neighbour for neighbour in before.sessions if not now.get(neighbour)]
    return not lost or f"lost its session with {', '.join(lost)}"
