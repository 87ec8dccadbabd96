"""A running job's side of its journal: starting or resuming it, and recording each change."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hostloom.graph.node import Node
from hostloom.job.changes.options import Apply
from hostloom.job.errors import JobRefusedError, JournalError
from hostloom.job.frames import error_text, users_locals
from hostloom.job.journal.commit import Commit, Entry
from hostloom.job.journal.digests import Digester
from hostloom.job.journal.file import JournalFile
from hostloom.job.journal.history import History, Record
from hostloom.job.journal.source import Sources
from hostloom.job.journal.values import Codec, NotRecordedError
from hostloom.job.planning.plan import JobPlan
from hostloom.job.planning.problems import Problems
from hostloom.job.planning.roles import UNDO, change_of, gathers
from hostloom.job.result import ChangeState
from hostloom.job.running.host_run import HostRun
from hostloom.secrets import Masker, given_secrets


class Recorder:
    """Without a journal, it has an empty history and writes nothing."""

    def __init__(self, plan: JobPlan, apply: Apply, mask: Masker) -> None:
        self.history = History(())
        self.path = None if apply.journal is None or not plan.changes else Path(apply.journal)
        self.redo = frozenset(apply.redo)
        self._plan = plan
        self._mask = mask
        self._secrets = given_secrets(plan.given)
        self._file: JournalFile | None = None
        try:
            if self.path is not None and apply.resume:
                self._file = self._resume(self.path, apply)
            elif self.path is not None:
                self._file = self._create(self.path)
        except JournalError as error:
            raise JobRefusedError([str(error)]) from None
        except RecursionError:
            cause = (
                "an input or a host's data contains itself, so no journal can tell if it differs"
            )
            raise JobRefusedError([cause]) from None

    def close(self, finished: bool) -> None:
        if self._file is not None:
            finished &= all(
                record.state == "changed"
                for records in self._left_out().values()
                for record in records.values()
            )
            self._file.write(Entry("ended", None, None, {"finished": finished}))
            self._file.close()

    def touched(self) -> set[str | None]:
        """The hosts on which an earlier run finished a change."""
        records = self.history.records
        return {host for host in records for name in records[host] if self.finished(host, name)}

    def state(self, host: str | None, change: str) -> ChangeState:
        """A change's state as this run began."""
        record = self.history.records.get(host, {}).get(change)
        return "skipped" if not record else "resumed" if record.state == "changed" else record.state

    def finished(self, host: str | None, change: str) -> bool:
        return self.state(host, change) == "resumed"

    def is_built_on(self, host: str | None, change: str) -> bool:
        """Whether a change of a later stage has begun, so that this one may not be undone."""
        stage = self._plan.stages.stage
        later = (name for name in self.history.records[host] if stage[name] > stage[change])
        return any(self.state(host, name) != "skipped" for name in later)

    def standing_undo(self, host: str | None, change: str) -> object:
        """The stored arguments for undoing an earlier try that was never undone, or None."""
        is_standing = self.state(host, change) in ("unknown", "failed")
        return self.history.records[host][change].undo if is_standing else None

    def write(self, run: HostRun, change: str, event: str, **data: Any) -> Commit | None:
        if self._file is None:
            return None
        if "error" in data:
            run.note_secrets(*users_locals(data["error"]))
            self._mask.update(run.secrets)
            data["error"] = self._mask(error_text(data["error"]))
        return self._file.write(Entry(event, change, run.name, data))

    def store(self, run: HostRun, node: Node, value: object) -> object:
        return self._codec(run, value).store(node.type, value) if self._file else None

    def value(self, run: HostRun, node: Node) -> object:
        """What a finished change returned. Raises `NotRecordedError`."""
        stored = self.history.records[run.name][node.name].value
        return self._codec(run).restore(node.type, stored)

    def store_undo(self, run: HostRun, node: Node, arguments: Mapping[str, object]) -> object:
        if self._file is None:
            return None
        codec, types = self._codec(run, arguments), self._computed_for_undo(node)
        return {
            name: codec.store(types[name], arguments[name]) for name in types.keys() & arguments
        }

    def undo_arguments(self, run: HostRun, node: Node) -> dict[str, object] | None:
        """The nodes that an earlier run's change's undo reads, as they were before it."""
        stored = self.history.records[run.name][node.name].undo
        codec, types = self._codec(run), self._computed_for_undo(node)
        try:
            return {name: codec.restore(types[name], stored[name]) for name in stored}
        except (NotRecordedError, KeyError):
            return None

    def _computed_for_undo(self, node: Node) -> dict[str, object]:
        """Inputs aren't stored: a resumed job is refused unless they are the same."""
        nodes = self._plan.stages.nodes
        return {
            param.name.removeprefix(UNDO): object if gathers(param) else param.type
            for param in node.params
            if param.name.startswith(UNDO) and param.source in nodes
        }

    def _codec(self, run: HostRun, value: object = None) -> Codec:
        run.note_secrets(value)
        self._mask.update(run.secrets)
        own = self._plan.host_inputs.secrets.get(run.name or "", ())
        secrets = [*run.credentials, *own, *self._secrets]
        return Codec(self.history.job["salt"], secrets, self._mask)

    def _create(self, path: Path) -> JournalFile:
        if os.path.lexists(path):
            raise JournalError(f"the journal {path} exists: resume from it, or name a new one")
        job = {"started": datetime.now(UTC).isoformat(), "salt": os.urandom(16).hex()}
        entries = [Entry("created", None, None, job), *self._selection(job["salt"])]
        self.history = History(entries)
        return JournalFile.create(path, entries)

    def _resume(self, path: Path, apply: Apply) -> JournalFile:
        file = JournalFile(path)
        try:
            self.history = History(file.entries)
            if lines := self._differences(apply).lines():
                raise JobRefusedError(f"can't resume from {path}: {line}" for line in lines)
            file.write_now(Entry("resumed", None, None, {"redo": list(apply.redo)}))
        except BaseException:
            file.close()
            raise
        return file

    def _differences(self, apply: Apply) -> Problems:
        problems, history = Problems(), self.history
        hosts = {host.name: host for host in self._plan.hosts}
        for _, _, name, now in self._selection(history.job["salt"]):
            if name is not None and name not in history.digests:
                problems.about_host(hosts[name], "the journal doesn't have this host")
                continue
            then = {change: record.code for change, record in history.records[name].items()}
            if name is not None and history.digests[name] != now["digest"]:
                problems.about_host(hosts[name], "the host's data differs")
            elif history.digests[name] != now["digest"]:
                differing = {
                    key for key, _ in history.digests[name].items() ^ now["digest"].items()
                }
                problems.add(
                    f"the inputs, overrides or config differ in {', '.join(sorted(differing))}"
                )
            elif then.keys() != now["changes"].keys():
                problems.add(f"it is for other changes: {', '.join(sorted(then)) or 'none'}")
            else:
                changed = [change for change in then if then[change] != now["changes"][change]]
                problems.add(*(f"the code of {change!r} differs" for change in changed))
        for change, record in history.records[None].items():
            if record.state not in ("skipped", "changed") and change not in apply.redo:
                problems.add(f"{change!r} is {record.state}: check it, then name it in redo")
        begun = [
            name
            for name, records in self._left_out().items()
            if any(record.state != "skipped" for record in records.values())
        ]
        if apply.one_per and begun:
            problems.add(
                f"one_per must see every host that was changed, in case it is down: select "
                f"{', '.join(begun[:20])}{', ...' * (len(begun) > 20)} too"
            )
        return problems

    def _left_out(self) -> dict[str, dict[str, Record]]:
        """The records of the journal's hosts that this run doesn't select."""
        selected = self._plan.host_inputs.values
        records = self.history.records
        return {
            name: records[name] for name in records if name is not None and name not in selected
        }

    def _selection(self, salt: str) -> Iterator[Entry]:
        """An entry for the job and one for each host, with what may not differ on resuming."""
        plan, sources, digest = self._plan, Sources(), Digester(salt)
        shared: dict[str, str] = {}
        for variant, nodes in plan.needs.nodes.items():
            own: dict[str, str] = {}
            for node in filter(change_of, nodes):
                code = sources.digest(node)
                (own if node.name in plan.stages.per_host else shared)[node.name] = code
            for host in variant.hosts:
                # Credentials may differ: a wrong password is a usual reason to stop and resume.
                data = {**dict(host.items()), "": (host.hostname, host.port, host.platform)}
                yield Entry("selected", None, host.name, {"digest": digest(data), "changes": own})
        given = {**plan.variants.recipe.config, **plan.given}
        each = {name: digest({name: value}) for name, value in given.items()}
        yield Entry("selected", None, None, {"digest": each, "changes": shared})
