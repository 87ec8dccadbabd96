"""One run's dealings with the cache: the keys of its nodes, and what it finds and stores."""

import pickle
import threading
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from hashlib import sha256
from typing import Any, NamedTuple

from hostloom.graph.build.recipe import Recipe
from hostloom.graph.caching import entries
from hostloom.graph.caching.entries import CacheEntry, Summary
from hostloom.graph.caching.files import UncacheableError, files_digest
from hostloom.graph.caching.fingerprint import Fingerprint, Fingerprinter
from hostloom.graph.caching.settings import settings
from hostloom.graph.caching.subject import CachedNode
from hostloom.graph.node import Node
from hostloom.graph.store import Store

UNLOADED: Any = object()

_BEHAVIORS = {"recompute": 'it is marked "recompute"', "disable": 'it is marked "disable"'}


class RunValue:
    """A value of a run. One that was found in the store stays there until something needs it."""

    __slots__ = ("altered", "disabled", "entry", "epoch", "redo", "summary", "value")

    def __init__(self, value: object = UNLOADED, entry: CacheEntry | None = None) -> None:
        self.value = value
        self.entry = entry  # dropped once a load has been tried
        self.redo: Any = None  # how to compute it, if the load fails
        # Or the part of it that has no fingerprint. None until it is asked for.
        self.summary: Summary | str | None = entry and entry.summary
        self.epoch = 0  # the session's, when the summary was last known to be true
        self.altered = False  # in place, by a node of this run
        self.disabled = False  # its readers always run


class Lookup(NamedTuple):
    """A node and its arguments at one moment. It has a `key`, or a `reason` that it has none."""

    key: str
    reason: str
    code: Fingerprint
    summaries: list[Summary | str]
    given: bytes  # the digest of the arguments that count, and of the files that are named
    settings: bytes


class CacheSession:
    """Under the async driver, several threads call it at once."""

    def __init__(self, store: Store, nodes: Collection[Node], own: frozenset[str]) -> None:
        self.store = store
        self._nodes = nodes
        self._own = own
        self._fingerprinter = Fingerprinter(own)
        self._files: dict[
            tuple[str, ...], bytes
        ] = {}  # as good as the fingerprinter: until a node runs
        self._settings: Fingerprint | None = None  # likewise
        self._named: dict[str, RunValue] = {}
        self._epoch = 0  # rises when a node may have changed values in place
        self._lock = threading.Lock()

    def close(self) -> None:
        """The run has ended."""

    def hold(self, name: str, value: object) -> RunValue:
        """What stands for an input, an override or an output, which steps pass on bare."""
        if type(value) is RunValue:
            return value
        return self._named.get(name) or self._named.setdefault(name, RunValue(value))

    def publish(self, name: str, held: RunValue) -> object:
        self._named[name] = held
        return held.value

    def look(self, subject: CachedNode, args: Sequence[RunValue]) -> Lookup:
        code = self._fingerprinter.fingerprint(subject.code, in_code=True)
        summaries = [self._summary(arg) for arg in args]
        ambient = self._settings = self._settings or self._fingerprinter.fingerprint(settings())
        reason = self._objection(subject, code)
        if ambient.traits.refusal:
            reason = reason or f"a library's settings hold {ambient.traits.refusal}"
        given, paths = [], sorted(code.traits.paths)
        for name, arg, summary in zip(subject.step.names, args, summaries, strict=True):
            if name in subject.ignored:
                continue
            if arg.disabled:
                reason = reason or f'{name!r} comes from a node marked "disable"'
            elif isinstance(summary, str):
                reason = reason or f"{name!r} holds {summary}"
            elif summary.effect and not subject.behavior:
                reason = reason or f"{name!r} holds something that reaches {summary.effect}"
            else:
                given.append(summary.digest)
                paths += summary.paths
        if paths and not reason:
            try:
                given.append(self._files_digest(tuple(paths)))
            except UncacheableError as error:
                reason = f"it is given {error}"
        digests = b"".join(given)
        whole = subject.salt + ambient.digest + code.digest + digests
        key = "" if reason else sha256(whole).hexdigest()
        return Lookup(key, reason, code, summaries, digests, ambient.digest)

    def look_again(self, subject: CachedNode, args: Sequence[RunValue], then: Lookup) -> Lookup:
        """For a hit that has to be computed after all. It was found with the look `then`."""
        look = self.look(subject, args)
        if any(arg.altered for arg in args) and look.given != then.given:
            entries.forget(self.store, then.key)
            raise RuntimeError(
                f"the cached result of {subject.step.node.name!r} was lost during this run, after "
                "another node had changed its arguments in place. The next run computes it"
            )
        return look

    def _objection(self, subject: CachedNode, code: Fingerprint) -> str:
        """Why the node always runs, whatever it is given, or ""."""
        if subject.behavior in _BEHAVIORS:
            return _BEHAVIORS[subject.behavior]
        if code.traits.refusal:
            return f"its code reaches {code.traits.refusal}"
        effect = "" if subject.behavior else self._effect(code)
        return effect and f"its code reaches {effect}"

    def find(self, look: Lookup, args: Sequence[RunValue]) -> RunValue | str | None:
        """The stored result, or the reason that it could not be stored, or None."""
        entry = entries.find(self.store, look.key)
        if not isinstance(entry, CacheEntry):
            return entry
        try:
            # A result that names a file is as good as that file.
            if entry.summary.paths and self._files_digest(entry.summary.paths) != entry.files:
                return None
        except UncacheableError:
            return None
        return RunValue(entry=entry) if entry.argument is None else args[entry.argument]

    def load(self, held: RunValue) -> bool:
        """Whether `held` now has its value."""
        if (entry := held.entry) is not None:
            try:
                value = entries.load(self.store, entry)
            except Exception:
                held.entry = None
            else:
                self.fill(held, value, entry.summary)
        return held.value is not UNLOADED

    def fill(self, held: RunValue, value: object, summary: Summary | str | None) -> None:
        with self._lock:  # readers that load it at once must still share one object
            if held.value is UNLOADED:
                held.summary, held.epoch, held.value = summary, self._epoch, value
                held.entry = held.redo = None

    def keep(
        self, subject: CachedNode, args: Sequence[RunValue], before: Lookup, value: object
    ) -> RunValue:
        """Take a node's result, and store it if that is right. `before` predates the call."""
        changed = self._changed_by_call(subject, args, before)
        held = RunValue(value)
        held.disabled = subject.behavior == "disable"
        if before.key:
            try:
                if changed:
                    raise UncacheableError(changed)
                entry = _passed_on(subject, args, before, held) or self._entry(before.key, held)
                entries.save(self.store, entry)
            except UncacheableError as error:
                entries.refuse(self.store, before.key, str(error))
        return held

    def _changed_by_call(
        self, subject: CachedNode, args: Sequence[RunValue], before: Lookup
    ) -> str:
        """What a call did that a hit would not do, or "". What it may have altered is read anew."""
        if subject.inert:
            return ""  # or a whole frame would be read again for each of its columns
        self._fingerprinter, self._files, self._settings = Fingerprinter(self._own), {}, None
        for arg in args:
            arg.epoch = -1
        after = self.look(subject, args)
        pairs = list(zip(subject.step.names, before.summaries, after.summaries, strict=True))
        recoded = before.code.digest != after.code.digest
        unseen = before.code.traits.refusal or any(type(old) is str for _, old, _ in pairs)
        altered = [name for name, old, new in pairs if old != new]
        if recoded or unseen or altered or self._shared_write(before.code):
            self._epoch += 1  # any other value may share a part with what was changed
        for name in altered:
            if name not in subject.ignored:
                return f"its argument {name!r} changed as it ran"
        if before.given != after.given:
            return "a file that it is given changed as it ran"
        if before.settings != after.settings:
            return "a library's settings changed as it ran"
        if recoded and not subject.behavior:
            return "a value that its code reaches changed as it ran"
        return ""

    def _entry(self, key: str, held: RunValue) -> CacheEntry:
        held.epoch = self._epoch
        found = self._fingerprinter.fingerprint(held.value)
        summary = held.summary = self._summarise(found)
        if isinstance(summary, str):
            raise UncacheableError(f"its result holds {summary}")
        if found.traits.private:
            raise UncacheableError("its result holds an object that is never stored")
        try:
            pickled = pickle.dumps(held.value, 5)
            # A class of the user's may pickle as less than it is.
            copy = (
                self._fingerprinter.fingerprint(pickle.loads(pickled))
                if found.traits.has_code
                else found
            )
        except Exception as error:
            raise UncacheableError(
                f"its result can't be pickled ({type(error).__name__})"
            ) from None
        if copy.digest != found.digest:
            raise UncacheableError("its result is not the same once it is unpickled")
        try:
            return CacheEntry(key, summary, files_digest(summary.paths), pickled)
        except UncacheableError as error:
            raise UncacheableError(f"its result holds {error}") from None

    def _files_digest(self, paths: tuple[str, ...]) -> bytes:
        known = self._files
        if paths not in known:
            known[paths] = files_digest(paths)
        return known[paths]

    def _summary(self, held: RunValue) -> Summary | str:
        summary = held.summary
        if summary is None or (
            held.epoch != self._epoch
            and held.value is not UNLOADED
            and not isinstance(summary, str)
            and summary.mutable
        ):
            held.epoch = self._epoch
            old, summary = summary, self._summarise(self._fingerprinter.fingerprint(held.value))
            held.summary = summary
            held.altered |= old is not None and old != summary
        return summary

    def _summarise(self, found: Fingerprint) -> Summary | str:
        traits = found.traits
        mutable = traits.mutable or traits.has_code
        paths = tuple(sorted(traits.paths))
        return traits.refusal or Summary(found.digest, paths, self._effect(found), mutable)

    def _effect(self, found: Fingerprint) -> str:
        return found.traits.effect or self._shared_write(found)

    def _shared_write(self, found: Fingerprint) -> str:
        for written, name in found.traits.writes.items():
            if written in self._reads or written in found.traits.reads:
                return f"a variable that is both written and read ({name})"
        return ""

    @cached_property
    def _reads(self) -> set[object]:
        """The variables that the graph's nodes read. A hit would skip a write to one."""
        codes = (
            self._fingerprinter.fingerprint(node.function, in_code=True) for node in self._nodes
        )
        return set().union(*(code.traits.reads for code in codes))


def _passed_on(
    subject: CachedNode, args: Sequence[RunValue], look: Lookup, held: RunValue
) -> CacheEntry | None:
    """The entry for a node that returned an argument. A hit is then that object, not a copy."""
    for place, (name, summary) in enumerate(zip(subject.step.names, look.summaries, strict=True)):
        if isinstance(summary, str) or not summary.mutable or name in subject.ignored:
            continue
        if args[place].value is held.value:
            return CacheEntry(look.key, summary._replace(paths=()), b"", b"", place)
    return None


def sessions(recipe: Recipe, nodes: Collection[Node]) -> Callable[[], CacheSession]:
    """What opens a session for each run of a graph of these nodes."""
    assert recipe.cache is not None
    modules = {str(node.origin.__module__) for node in nodes}
    own = frozenset(module.partition(".")[0] for module in modules)
    return partial(CacheSession, recipe.cache, nodes, own)
