"""The cache as a job uses it: an entry that holds a secret is never stored."""

from typing import Any

from hostloom.graph.store import Store
from hostloom.job.running.host_run import current_host_run


class GuardedStore:
    """A store that drops an entry with any secret of the job's or the running host's in it."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def set(self, key: str, value: bytes) -> None:
        text = value.decode(errors="surrogateescape")  # a pickle holds text as UTF-8
        if not current_host_run().holds_secret(text):
            self._store.set(key, value)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)
