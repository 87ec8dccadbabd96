"""What a fleet shares with every fleet filtered or copied from it."""

import builtins
from dataclasses import dataclass
from typing import Any


@dataclass(init=False, slots=True)
class GlobalState:
    dry_run: bool
    failed_hosts: set[str]  # later runs leave these out, unless given `on_failed=True`

    def __init__(self, dry_run: bool = False, failed_hosts: set[str] | None = None) -> None:
        self.dry_run = dry_run
        self.failed_hosts = failed_hosts or set()

    def recover_host(self, host: str) -> None:
        self.failed_hosts.discard(host)

    def reset_failed_hosts(self) -> None:
        self.failed_hosts = set()

    def dict(self) -> builtins.dict[str, Any]:
        return {"dry_run": self.dry_run, "failed_hosts": self.failed_hosts}
