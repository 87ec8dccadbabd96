"""What makes a job the one that a journal was written for: its files, code, inputs and hosts."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from inspect import unwrap
from pathlib import Path
from typing import Any

from hostloom.graph.node import Node
from hostloom.inventory import Host
from hostloom.job.journal.commit import JournalEntry
from hostloom.job.journal.database import FORMAT
from hostloom.job.journal.digests import Digester
from hostloom.job.journal.edits.local_files import digest_of
from hostloom.job.journal.edits.source import Sources
from hostloom.job.journal.history import History
from hostloom.job.planning.plan import JobPlan
from hostloom.job.planning.problems import Problems
from hostloom.job.planning.roles import change_of


class JobIdentity:
    def __init__(self, plan: JobPlan) -> None:
        self._plan = plan
        sources = Sources()
        self._changes = {
            variant: {node.name: sources.digest(node) for node in nodes if change_of(node)}
            for variant, nodes in plan.needs.nodes.items()
        }
        feeding = [node for nodes in plan.needs.nodes.values() for node in _feeding(nodes)]
        self.nodes = frozenset(node.name for node in feeding)  # the changes, and what they read
        self.code = {_key(node): sources.digest(node, with_data=True) for node in feeding}
        files = [_file_of(node) for node in feeding if change_of(node)]
        self.folder = files[0].parent
        self.changes = {pair for own in self._changes.values() for pair in own.items()}
        # What tells this job's journals from those of other jobs in their folder.
        self.header = {
            "files": sorted({file.name for file in files}),
            "changes": sorted(self.changes),
        }

    def first_entries(self) -> list[JournalEntry]:
        job: dict[str, Any] = {
            "format": FORMAT,
            "started": datetime.now(UTC).isoformat(),
            "salt": os.urandom(16).hex(),
            "code": self.code,
            **self.header,
        }
        return [JournalEntry("created", None, None, job), *self._selection(job["salt"])]

    def differences(self, history: History) -> list[str]:
        """How the hosts, the inputs or the set of changes differ from the journal's."""
        problems, hosts = Problems(), {host.name: host for host in self._plan.hosts}
        for _, _, name, now in self._selection(history.job["salt"]):
            then = history.hosts.get(name)
            if then is None:
                problems.about_host(hosts[str(name)], "the journal doesn't have this host")
            elif then.digest == now["digest"]:
                if then.planned.keys() != now["changes"].keys():
                    others = ", ".join(sorted(then.planned)) or "none"
                    problems.add(f"it is for other changes: {others}")
            elif name is not None:
                problems.about_host(hosts[name], "the host's data differs")
            else:
                keys = sorted({key for key, _ in then.digest.items() ^ now["digest"].items()})
                problems.add(f"the inputs, overrides or config differ in {', '.join(keys)}")
        return problems.lines()

    def edited_code(self, history: History) -> list[str]:
        """The changes, and the nodes that they read, whose code is not the journal's."""
        if history.code:
            edited = {key for key, digest in self.code.items() if history.code.get(key) != digest}
            return sorted({key.partition(" ")[0] for key in edited})
        then = {pair for host in history.hosts.values() for pair in host.planned.items()}
        return sorted({name for name, _ in self.changes - then})  # format 1 knows only the changes

    def edited_files(self, history: History) -> dict[str, str]:
        """The new digest of each local file that they read and that has been edited."""
        salt = history.job["salt"]
        known = {path: digest for path, digest in history.files.items() if digest is not None}
        now = {path: digest_of(self.folder / path, salt) for path in known}
        return {path: digest for path, digest in now.items() if digest != known[path]}

    def _selection(self, salt: str) -> Iterator[JournalEntry]:
        """An entry for each host and one for the job, with what may not differ on resuming."""
        plan, digest = self._plan, Digester(salt)
        shared: dict[str, str] = {}
        for variant, changes in self._changes.items():
            own = {name: code for name, code in changes.items() if name in plan.stages.per_host}
            shared |= {name: code for name, code in changes.items() if name not in own}
            for host in variant.hosts:
                # Credentials may differ: a wrong password is a usual reason to stop and resume.
                data = {**dict(host.items()), "": (host.hostname, host.port, host.platform)}
                entry = {"digest": digest(data), "address": _address(host, salt), "changes": own}
                yield JournalEntry("selected", None, host.name, entry)
        given = {**plan.variants.recipe.config, **plan.given}
        each = {name: digest({name: value}) for name, value in given.items()}
        yield JournalEntry("selected", None, None, {"digest": each, "changes": shared})


def unrecorded_selection(plan: JobPlan) -> Iterator[JournalEntry]:
    """The first entries of a history that no file will hold, and that so needs no digests."""
    yield JournalEntry("created", None, None, {"format": FORMAT})
    once = {name: "" for name in plan.changes if name in plan.shared}
    yield JournalEntry("selected", None, None, {"digest": None, "changes": once})
    for variant, nodes in plan.needs.nodes.items():
        own = {node.name: "" for node in nodes if change_of(node) and node.name not in once}
        for host in variant.hosts:
            yield JournalEntry("selected", None, host.name, {"digest": None, "changes": own})


def moved_hosts(hosts: Iterable[Host], history: History) -> list[str]:
    """Those whose hostname is not the journal's, as with the inventory of another site."""
    return [
        host.name
        for host in hosts
        if (then := history.hosts.get(host.name)) and then.has_begun
        if then.address not in (None, _address(host, history.job["salt"]))
    ]


def _address(host: Host, salt: str) -> str:
    return hashlib.sha256(f"{salt}{host.hostname!a}".encode()).hexdigest()[:12]


def _feeding(nodes: list[Node]) -> Iterator[Node]:
    """The changes, and each node that one reads however indirectly. `nodes` are in order."""
    read: set[str] = set()
    for node in reversed(nodes):
        if change_of(node) or node.name in read:
            read.update(param.source for param in node.params)
            yield node


def _key(node: Node) -> str:
    """A node's variants have one name, but each its own function."""
    return f"{node.name} {getattr(node.origin, '__name__', '')}"


def _file_of(node: Node) -> Path:
    code = getattr(unwrap(node.origin), "__code__", None)
    return Path(os.path.abspath(code.co_filename if code else node.name))
