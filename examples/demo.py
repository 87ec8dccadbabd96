"""`make demo`: audit simulated hosts, plan what mends the findings, roll it out, and undo it.

It succeeds only if each step leaves the hosts as it should.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hostloom import Lab

HOSTS = 60
MENDED = ("ntp_server", "ntp_stopped", "root_login")  # the lab's faults that the audit looks for


def hostloom(folder: str, title: str, command: str) -> Any:
    """Show and run one command, and give its report."""
    print(f"\n\n=== {title}\n\n$ hostloom {command}\n", flush=True)
    words = [sys.executable, "-m", "hostloom", *command.split(), "--report", "report.json"]
    expect(subprocess.run(words, cwd=folder).returncode in (0, 1), "the command to run")
    return json.loads(Path(folder, "report.json").read_text())


def expect(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"\nThe demo expected {what}.")


def main() -> None:
    with Lab(HOSTS) as lab, tempfile.TemporaryDirectory() as folder:
        lab.write_inventory(Path(folder, "lab"))
        for job in ("compliance.py", "mend.py"):
            shutil.copy(Path(__file__).with_name(job), folder)

        def snapshot() -> dict[str, object]:
            return {name: (dict(h.files), dict(h.services)) for name, h in lab.hosts.items()}

        def changed() -> set[str]:
            return {name for name, now in snapshot().items() if now != before[name]}

        before = snapshot()
        drifted = {name for name, host in lab.hosts.items() if host.drift in MENDED}
        audit = hostloom(folder, "The audit", "run compliance.py -i lab")
        expect({one["host"] for one in audit["findings"]} == drifted, "the planted findings")
        plan = hostloom(folder, "The plan", "run mend.py -i lab --dry-run")
        planned = {name for hosts in plan["withheld"].values() for name in hosts}
        expect(planned == drifted and not changed(), "a plan for just those hosts, and no change")
        rollout = hostloom(folder, "The rollout", "run mend.py -i lab --apply")
        expect(rollout["ok"] and changed() == drifted, "just those hosts to change")
        expect(hostloom(folder, "The audit again", "run compliance.py -i lab")["ok"], "no finding")
        hostloom(folder, "The undo", "undo mend.py -i lab --apply")
        expect(not changed(), "every host to be as it was")
    print(f"\n{len(drifted)} of {HOSTS} hosts were found, mended, and put back as they were.")


if __name__ == "__main__":
    main()
