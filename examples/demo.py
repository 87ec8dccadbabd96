"""`make demo`: audit 200 simulated hosts, and succeed only if just the planted faults are found."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from hostloom import Lab

HOSTS = 200
CAUGHT_BY = {"kernel": "kernel_in_step", "disk": "disk_has_room"}
OUTPUTS = ["kernel", "disk_used", "fleet_kernel", *CAUGHT_BY.values()]


def main() -> int:
    audit = Path(__file__).with_name("audit.py")
    words = ["run", str(audit), *OUTPUTS, "--lab", str(HOSTS)]
    print(f"$ hostloom run examples/audit.py {' '.join(words[2:])}\n", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [sys.executable, "-m", "hostloom", *words, "--report", str(report)]
        status = subprocess.run(command).returncode
        if status != 1 or not report.exists():
            print(f"\nThe audit exited with {status}, and not with its findings.")
            return 1
        result = json.loads(report.read_text())
    hosts = Lab(HOSTS).hosts.values()
    planted = {(host.name, CAUGHT_BY[host.drift]) for host in hosts if host.drift in CAUGHT_BY}
    found = {(finding["host"], finding["node"]) for finding in result["findings"]}
    if found != planted or result["failures"] or result["stopped"]:
        print(f"\nThe audit should have found just these, with no failure: {sorted(planted)}")
        return 1
    print(f"\nAs it should, the audit found the {len(planted)} hosts that the lab put out of step.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
