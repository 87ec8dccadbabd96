"""One simulated router: its configuration, and what its `show` commands make of it."""

import textwrap
from collections.abc import Iterator
from ipaddress import IPv4Interface

from hostloom.lab.answers import Answers
from hostloom.lab.machine import LabMachine

Config = dict[str, "Config"]  # each line, with the lines of its section

LINK = "GigabitEthernet0/1"


def _lines(config: Config, indent: str = "") -> Iterator[str]:
    for line, section in list(config.items()):
        yield indent + line
        yield from _lines(section, indent + " ")


class LabDevice(LabMachine):
    """Routers come in pairs, joined by a link that carries a BGP session."""

    platform = "cisco_ios"

    def __init__(self, number: int, password: str, shared_answers: Answers) -> None:
        super().__init__(f"router{number:02}", password, shared_answers)
        pair, side = divmod(number - 1, 2)
        network = f"10.{pair // 256}.{pair % 256}"
        asn, peer_asn = 65001 + side, 65002 - side
        self.data = {"pair": f"link{pair + 1:02}"}
        self.peer: LabDevice | None = None
        self.config: Config = {
            f"hostname {self.name}": {},
            "enable secret 9 $9$lab$Zm9yIHRlc3RzIG9ubHk": {},
            f"interface {LINK}": {f"ip address {network}.{side + 1} 255.255.255.252": {}},
            "interface GigabitEthernet0/2": {"shutdown": {}},
            f"router bgp {asn}": {f"neighbor {network}.{2 - side} remote-as {peer_asn}": {}},
            "snmp-server community lab-readers RO": {},
            "ntp server 192.0.2.123": {},
        }
        self.saved = self.running

    @property
    def running(self) -> str:
        """The running configuration. `saved` has the one that a restart would bring."""
        return "".join(f"{line}\n" for line in _lines(self.config))

    def setting(self, section: str, start: str) -> str | None:
        """The rest of the line that begins with `start`. The top level's section is ""."""
        lines = list(self.config.get(section, {}) if section else self.config)
        return next((line[len(start) :].strip() for line in lines if line.startswith(start)), None)

    def show(self, what: str) -> str | None:
        """What `show` prints, or None if the device doesn't know the command."""
        match what.split():
            case ["running-config" | "run"] | ["running-config", "all"]:
                return f"Building configuration...\n\n!\nversion 15.9\n{self.running}!\nend\n"
            case ["startup-config"]:
                return f"!\nversion 15.9\n{self.saved}!\nend\n"
            case ["version"]:
                return (
                    "Cisco IOS Software, Lab Software (LAB-M), Version 15.9(3)M, RELEASE SOFTWARE\n"
                    f"{self.setting('', 'hostname ')} uptime is 3 days, 4 hours, 5 minutes\n"
                )
            case ["interfaces"]:
                return "".join(map(self._interface, self._interfaces()))
            case ["interfaces", name] if name in self._interfaces():
                return self._interface(name)
            case ["cdp", "neighbors", "detail"]:
                return self._neighbour()
            case ["ip", "bgp", "summary"]:
                return self._sessions()
        return None

    def _interfaces(self) -> list[str]:
        return [line.split()[-1] for line in list(self.config) if line.startswith("interface ")]

    def _is_shut(self, name: str) -> bool:
        return self.setting(f"interface {name}", "shutdown") is not None

    def _live_peer(self) -> "LabDevice | None":
        peer = self.peer
        return peer if peer and not self._is_shut(LINK) and not peer._is_shut(LINK) else None

    def _address(self, name: str = LINK) -> IPv4Interface | None:
        given = self.setting(f"interface {name}", "ip address ")
        return IPv4Interface("/".join(given.split()[:2])) if given else None

    def _interface(self, name: str) -> str:
        up = name.startswith("Loopback") or (name == LINK and self._live_peer())
        state = "administratively down" if self._is_shut(name) else "up" if up else "down"
        description = self.setting(f"interface {name}", "description ")
        lines = [
            f"{name} is {state}, line protocol is {state.split()[-1]}",
            description and f"  Description: {description}",
            (address := self._address(name)) and f"  Internet address is {address}",
            f"  MTU {self.setting(f'interface {name}', 'mtu ') or 1500} bytes, BW 1000000 Kbit/sec,"
            " DLY 10 usec,",
        ]
        return "".join(f"{line}\n" for line in lines if line)

    def _neighbour(self) -> str:
        if (peer := self._live_peer()) is None:
            return ""
        return textwrap.dedent(f"""\
            -------------------------
            Device ID: {peer.setting("", "hostname ")}
            Platform: Lab router,  Capabilities: Router
            Interface: {LINK},  Port ID (outgoing port): {LINK}
            """)

    def _neighbours(self) -> tuple[str | None, dict[str, str]]:
        """Its own AS, and the AS of each neighbour that isn't shut down."""
        asn = self.setting("", "router bgp ")
        lines = [line.split() for line in list(self.config.get(f"router bgp {asn}", {}))]
        return asn, {
            words[1]: "" if [*words[:2], "shutdown"] in lines else words[3]
            for words in lines
            if len(words) == 4 and words[::2] == ["neighbor", "remote-as"]
        }

    def _sessions(self) -> str:
        (asn, neighbours), mine = self._neighbours(), self._address()
        if asn is None:
            return "% BGP not active\n"
        text = f"BGP router identifier {mine.ip if mine else '0.0.0.0'}, local AS number {asn}\n\n"
        text += "Neighbor        V    AS MsgRcvd MsgSent TblVer InQ OutQ Up/Down  State/PfxRcd\n"
        working, counters = None, "     10      10      1   0    0"
        if (peer := self._live_peer()) and mine and (theirs := peer._address()):
            their_asn, their_neighbours = peer._neighbours()
            if theirs.network == mine.network and their_neighbours.get(str(mine.ip)) == asn:
                working = (str(theirs.ip), their_asn)
        for address, remote in neighbours.items():
            state = "1" if (address, remote) == working else "Idle"
            text += f"{address:<15} 4 {remote or 0:>5} {counters} 00:10:00 {state}\n"
        return text
