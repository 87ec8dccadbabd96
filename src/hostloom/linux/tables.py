"""The base of facts that are read-only mappings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TypeVar

from hostloom.job import Fact

T = TypeVar("T")


class FactTable(Fact, Mapping[str, T]):
    by_name: dict[str, T]

    def __getitem__(self, name: str) -> T:
        return self.by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.by_name)

    def __len__(self) -> int:
        return len(self.by_name)
