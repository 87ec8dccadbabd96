"""Finding an inventory's files and reading them."""

from __future__ import annotations

import os
from pathlib import Path

from hostloom.inventory.inventory import Inventory
from hostloom.inventory.sources.entries import InventoryDraft
from hostloom.inventory.sources.problems import InventoryError

File = str | os.PathLike[str]

_YAML = (".yaml", ".yml")
_CSV = (".csv", ".tsv")
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")


def load_inventory(path: File, *, encoding: str | None = None) -> Inventory:
    """Read a folder, one YAML file of hosts, or a CSV file.

    A folder has `hosts.yaml` or `hosts.csv`, and may have `groups.yaml` and `defaults.yaml`.
    Files are UTF-8 unless `encoding` names another. Raises `InventoryError`, a `ValueError`,
    with every problem's file and line.
    """
    if not os.fspath(path):
        raise InventoryError("the inventory's path is empty")
    path = _path(path)
    if not os.path.isdir(path):
        return _load(path, None, None, encoding)
    hosts = _one_of(path, "hosts", _YAML + _CSV)
    if hosts is None:
        raise InventoryError(f"{path}: the folder has no hosts.yaml or hosts.csv")
    return _load(hosts, _one_of(path, "groups", _YAML), _one_of(path, "defaults", _YAML), encoding)


class SimpleInventory:
    """The inventory plugin that reads files, each by its own path.

    A file that is named must exist. `groups.yaml` and `defaults.yaml` in the current folder are
    read, if they are there, when no other is named.
    """

    def __init__(
        self,
        host_file: File = "hosts.yaml",
        group_file: File | None = None,
        defaults_file: File | None = None,
        encoding: str | None = None,
    ) -> None:
        self.host_file = _path(host_file)
        self.group_file = _path(group_file or "groups.yaml")
        self.defaults_file = _path(defaults_file or "defaults.yaml")
        self.encoding = encoding
        self._named = (group_file, defaults_file)

    def load(self) -> Inventory:
        """Raises `InventoryError` with every problem's file and line."""
        groups, defaults = (
            path if named or (named is None and os.path.lexists(path)) else None
            for path, named in zip((self.group_file, self.defaults_file), self._named, strict=True)
        )
        return _load(self.host_file, groups, defaults, self.encoding)


def _path(file: File) -> Path:
    return Path(os.path.expanduser(file))


def _one_of(folder: Path, stem: str, suffixes: tuple[str, ...]) -> Path | None:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise InventoryError(f"{folder}: can't be read: {error.strerror}") from None
    wanted = [stem + suffix for suffix in suffixes]
    found = [name for name in names if name.lower() in wanted]
    if len(found) > 1:
        raise InventoryError(f"{folder}: has both {found[0]} and {found[1]}; keep one")
    # Passed over in silence, `default.yaml` would leave every host without its settings.
    slips = [stem[:-1] + suffix for suffix in suffixes] + [f"{name}.txt" for name in wanted]
    for name in () if found else names:
        if name.lower() in slips:
            raise InventoryError(f"{folder / name}: is not read (did you mean {wanted[0]!r}?)")
    return folder / found[0] if found else None


def _load(
    hosts: Path, groups: Path | None, defaults: Path | None, encoding: str | None
) -> Inventory:
    from hostloom.inventory.sources.csv_file import CsvFile
    from hostloom.inventory.sources.yaml_file import YamlFile

    draft = InventoryDraft()
    is_csv = hosts.suffix.lower() in _CSV
    if groups is None:
        no_file = "; groups are defined in groups.yaml, which is read when its folder is given"
        draft.unknown_group = None if is_csv else no_file
    if defaults is not None:
        YamlFile(draft, defaults, encoding).read_defaults()
    if groups is not None:
        YamlFile(draft, groups, encoding).read_groups()
    if hosts.suffix.lower() in _WORKBOOKS:
        draft.problems.add(hosts, 0, "is a workbook: save its sheet as CSV in UTF-8")
    else:
        (CsvFile if is_csv else YamlFile)(draft, hosts, encoding).read_hosts()
    return draft.finish()
