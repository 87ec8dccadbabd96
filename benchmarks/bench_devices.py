"""`Cli` beside Nornir with netmiko, and scrapli: on a real FRR router 80 ms away, and on 1,000 of
the lab's. The rows on FRR need root and `tests/frr/unpack.sh`.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.relay import relayed
from hostloom import LabProcess
from tests import frr

ROUND_TRIP = 0.08
SHOWS = [
    "show version",
    "show running-config",
    "show ip forwarding",
    "show vrf",
    "show daemons",
] * 2
LINES = [f"ip prefix-list BENCH seq {n} permit 10.{n}.0.0/16" for n in range(1, 21)]
NORNIR = "Nornir with netmiko"


def measure(client, scene, rounds, by):
    def once(home):
        done = subprocess.run(
            [sys.executable, "-m", "benchmarks.device_clients", client],
            input=json.dumps({"commands": [], "lines": [], **scene}),
            stdout=subprocess.PIPE,
            text=True,
            check=True,
            env={**os.environ, "HOME": home, "SSH_AUTH_SOCK": ""},
        )
        return json.loads(done.stdout)

    with tempfile.TemporaryDirectory() as home:
        return min((once(home) for _ in range(rounds)), key=lambda measured: measured[by])


def on_a_real_router(router, port):
    scene = {"users": ["admin"], "password": frr.PASSWORD, "platform": "frr", "port": port}
    scene["known_hosts"] = str(router.known_hosts)
    for work, task, targets in (
        ("Connect and ten `show` commands", {"commands": SHOWS}, (1.3, 1)),
        ("Connect and twenty checked configuration lines", {"lines": LINES}, (1, None)),
    ):
        measured = {}
        for client in ("hostloom_job", "nornir_netmiko", "scrapli"):
            measured[client] = measure(client, scene | task, 2, "wall")
            assert measured[client]["answers"] == measured["hostloom_job"]["answers"], client
            assert all(line in router.running for line in task.get("lines", ())), client
            router.console("configure terminal", "no ip prefix-list BENCH")
        ours, nornir, scrapli = (each["wall"] for each in measured.values())
        yield Row(f"{work}, FRR at 80 ms", ours, NORNIR, nornir, at_least=targets[0])
        yield Row(f"{work}, FRR at 80 ms", ours, "scrapli", scrapli, at_least=targets[1])


def rows():
    if lacking := frr.missing():
        print(f"The rows on FRR are left out: they need {lacking}.", file=sys.stderr)
    else:
        with tempfile.TemporaryDirectory() as folder, frr.ring(Path(folder), 3) as ring:  # noqa: SIM117
            with relayed(ring[0].port, ROUND_TRIP) as port:
                yield from on_a_real_router(ring[0], port)

    with LabProcess(0, devices=1000) as lab:
        scene = {"users": list(lab.inventory().hosts), "password": lab.password, "port": lab.port}
        scene |= {"platform": "cisco_ios", "known_hosts": str(lab.known_hosts)}
        scene["commands"] = ["show version", "show running-config"] * 5
        ours, theirs = (measure(name, scene, 1, "cpu") for name in ("hostloom_async", "scrapli"))
    assert ours["answers"] == theirs["answers"]
    work = "1,000 devices at once, ten commands"
    yield Row(f"{work}: CPU", ours["cpu"], "scrapli", theirs["cpu"], at_least=1)
    yield Row(f"{work}: threads", ours["threads"], "one a device", 1000, unit="threads")
