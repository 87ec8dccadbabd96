"""Check that both ends of every point-to-point link agree, on IOS and FRR routers.

hostloom lab 0 --devices 4
hostloom run examples/links.py -i lab
"""

import json
from collections import defaultdict
from dataclasses import dataclass
from ipaddress import IPv4Interface

from hostloom import ByHost, Cli, config, verdict


@dataclass(frozen=True)
class End:
    router: str
    port: str
    subnet: str
    mtu: int


def _end(router: str, port: str, address: str, mtu: int) -> End:
    return End(router, port, str(IPv4Interface(address).network), mtu)


@config.when(platform="cisco_ios")
def ends__ios(cli: Cli, name: str) -> list[End]:
    return [
        _end(name, row["interface"], f"{row['ip_address']}/{row['prefix_length']}", int(row["mtu"]))
        for row in cli.parse("show interfaces")
        if row["ip_address"] and row["prefix_length"] != "32"
    ]


@config.when(platform="frr")
def ends__frr(cli: Cli, name: str) -> list[End]:
    return [
        _end(name, port, each["address"], details["mtu"])
        for port, details in json.loads(cli.run("show interface json")).items()
        for each in details.get("ipAddresses", ())
        if "." in each["address"] and not each["address"].endswith("/32")
    ]


def links(ends: ByHost[list[End]]) -> dict[str, list[End]]:
    """The ends in each subnet. It is worked out once, when every router has answered."""
    by_subnet = defaultdict(list)
    for own in ends.values():
        for end in own:
            by_subnet[end.subnet].append(end)
    return dict(by_subnet)


@verdict
def far_ends_agree(ends: list[End], links: dict[str, list[End]]) -> bool | str:
    problems = []
    for near in ends:
        if not (others := [end for end in links[near.subnet] if end != near]):
            problems.append(f"{near.port} is alone in {near.subnet}")
        for far in others:
            if far.mtu != near.mtu:
                problems.append(f"{near.port} has MTU {near.mtu}, and {far.router} {far.mtu}")
    return "; ".join(problems) or True
