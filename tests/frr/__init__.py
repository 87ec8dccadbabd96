"""Real FRR routers in a ring, with OSPF and BGP, each behind OpenSSH. They need root.

A router has network, mount and process namespaces of its own, which end with it. Its sshd is handed
connections from a port on 127.0.0.1, so this machine gains no user, interface or route.
`tests/frr/unpack.sh` fetches FRR.
"""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from hostloom import Host, Inventory
from hostloom.inventory import ConnectionOptions
from tests.openssh import keygen, public

HERE = Path(__file__).parent
FRR = HERE.parents[1] / "build" / "frr"
PASSWORD = "ring-of-four"
_SHADOW = "admin:$5$ring$k3n9/lQXdPGMRGwBO6FHllBFdXeX1ovg8s5TMp8jNP5:19000:0:99999:7:::\n"
_SSHD = """\
HostKey {key}
UsePAM yes
KbdInteractiveAuthentication no
PrintMotd no
PrintLastLog no
SetEnv VTYSH_HISTFILE=/dev/null
"""
_INETD = """
import signal, socket, subprocess, sys
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
listener = socket.socket(fileno=int(sys.argv[1]))
print("ready", flush=True)
while True:
    with listener.accept()[0] as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        subprocess.Popen(["/usr/sbin/sshd", "-ief", sys.argv[2]], stdin=client, stdout=client)
"""


def missing():
    """What this machine lacks to run the routers, or None."""
    if os.geteuid():
        return "root"
    return None if (FRR / "usr/bin/vtysh").exists() else "FRR: run tests/frr/unpack.sh"


class Router:
    """Router N is in AS 6500N, announces 172.16.N.0/24 and 172.17.N.0/24, and has two links."""

    def __init__(self, number, count, folder):
        self.number, self.name, self.folder = number, f"r{number}", folder / f"r{number}"
        after, before = number % count + 1, (number - 2) % count + 1
        self.links = {after: f"10.0.{number}{after}", before: f"10.0.{before}{number}"}
        self.known_hosts = self.folder / "known_hosts"

    def first_config(self):
        me = self.number
        lines = ["frr defaults datacenter", f"hostname {self.name}", f"password vty-S3cret-{me}"]
        lines += ["interface lo", f" ip address 10.255.0.{me}/32", " ip address 192.0.2.1/32"]
        for peer, net in self.links.items():
            lines += [f"interface to-r{peer}", f" ip address {net}.{me}/24"]
            lines += [" ip ospf network point-to-point", " ip ospf hello-interval 1"]
        lines += [f"ip route 172.{net}.{me}.0/24 blackhole" for net in (16, 17)]
        lines += ["ip route 192.0.2.0/24 lo"]
        lines += ["router ospf", f" ospf router-id 10.255.0.{me}", " network 10.0.0.0/8 area 0"]
        lines += [f"router bgp 6500{me}", f" bgp router-id 10.255.0.{me}"]
        for peer, net in self.links.items():
            lines += [f" neighbor {net}.{peer} remote-as 6500{peer}"]
            lines += [f" neighbor {net}.{peer} timers connect 1"]
        lines += [" address-family ipv4 unicast"]
        lines += [f"  network 172.{net}.{me}.0/24" for net in (16, 17)]
        return "\n".join(lines) + "\n"

    def start(self, running):
        self.folder.mkdir()
        key = keygen(self.folder / "key")
        (self.folder / "frr.conf").write_text(self.first_config())
        (self.folder / "shadow").write_text(_SHADOW)
        (self.folder / "sshd_config").write_text(_SSHD.format(key=key))
        with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
            self.port = listener.getsockname()[1]
            self.known_hosts.write_text(f"[127.0.0.1]:* {public(key)}\n")
            unshare = ["unshare", "--net", "--mount", "--uts", "--pid", "--mount-proc"]
            unshare += ["--fork", "--kill-child"]
            boot = ["sh", HERE / "boot.sh", FRR, self.folder, self.name]
            inetd = [sys.executable, "-Ic", _INETD, str(listener.fileno())]
            self.process = subprocess.Popen(
                [*unshare, *boot, *inetd, self.folder / "sshd_config"],
                pass_fds=[listener.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=running.enter_context((self.folder / "log").open("w")),
            )
        running.enter_context(self.process)
        running.callback(self.process.kill)

    def inside(self, *command):
        enter = ["nsenter", f"--target={self.process.pid}", "--net", "--mount", "--uts"]
        return subprocess.run([*enter, *command], capture_output=True, text=True).stdout

    def console(self, *commands):
        """What vtysh prints for `commands`, by a way that doesn't pass through hostloom."""
        return self.inside("vtysh", *(word for each in commands for word in ("-c", each)))

    @property
    def running(self):
        return self.console("show running-config")

    @property
    def saved(self):
        return self.inside("cat", "/etc/frr/frr.conf")

    def prefixes(self):
        return set(json.loads(self.console("show bgp ipv4 unicast json")).get("routes", ()))

    def login(self, platform="frr", **extras):
        files = {"known_hosts": str(self.known_hosts), "client_keys": [], "ssh_config": "none"}
        where = {"hostname": "127.0.0.1", "port": self.port, "platform": platform}
        return {**where, "username": "admin", "password": PASSWORD, "extras": files | extras}

    def host(self):
        login = self.login()
        options = {"cli": ConnectionOptions(extras=login.pop("extras"))}
        data = {"asn": 65000 + self.number, "number": self.number}
        return Host(self.name, **login, data=data, connection_options=options)


class Ring(list):
    def inventory(self):
        return Inventory(hosts={router.name: router.host() for router in self})

    def converge(self):
        """Wait until every router has every router's prefixes."""
        deadline = time.monotonic() + 60
        for router in self:
            while len(router.prefixes()) < 2 * len(self):
                assert time.monotonic() < deadline, router.console("show bgp summary")
                time.sleep(0.1)


@contextmanager
def ring(folder, count=4):
    routers = Ring(Router(number, count, folder) for number in range(1, count + 1))
    with ExitStack() as running:
        for router in routers:
            router.start(running)
        for router in routers:
            assert router.process.stdout.readline(), (router.folder / "log").read_text()
        for one, other in zip(routers, [*routers[1:], routers[0]], strict=True):
            ends = [f"to-{other.name}", "netns", str(one.process.pid), "type", "veth", "peer"]
            ends += ["name", f"to-{one.name}", "netns", str(other.process.pid)]
            subprocess.run(["ip", "link", "add", *ends], check=True)
            one.inside("ip", "link", "set", f"to-{other.name}", "up")
            other.inside("ip", "link", "set", f"to-{one.name}", "up")
        routers.converge()
        yield routers
