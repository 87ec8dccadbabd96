"""Finding an inventory's files, and reading each with the source for its format."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name

from hostloom.inventory.inventory import Inventory
from hostloom.inventory.sources.entries import InventoryDraft, VaultPasswords
from hostloom.inventory.sources.formats import BY_SUFFIX, YAML, Format, format_of, is_ansible_folder
from hostloom.inventory.sources.name_list import add_named
from hostloom.inventory.sources.problems import InventoryError
from hostloom.suggest import one_typo_apart

File = str | os.PathLike[str]

# Each is made with the draft and a path, and has `read_hosts()`. It is imported when first used.
_SOURCES: dict[Format, str] = {
    "yaml": "yaml_file:YamlFile",
    "csv": "csv_file:CsvFile",
    "excel": "excel_file:ExcelFile",
    "list": "name_list:NameList",
    "ansible": "ansible.source:AnsibleSource",
}


def load_inventory(
    path: File,
    *,
    encoding: str | None = None,
    vault_ids: Sequence[str] = (),
    vault_password: str | None = None,
) -> Inventory:
    """Read a folder, a file of hosts (YAML, CSV, .xlsx or a list of names), or Ansible's inventory.

    A folder has such a file called `hosts`, and may have `groups.yaml` and `defaults.yaml`. Files
    are UTF-8 unless `encoding` names another. `vault_ids`, each as Ansible's `--vault-id`, and
    `vault_password` open a vault. Raises `InventoryError`, a `ValueError`, with every problem's
    file and line.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError("load_inventory takes a path; for a Config, use InitNornir(...).inventory")
    if not os.fspath(path):
        raise InventoryError("the inventory's path is empty")
    path = _path(path)
    draft = InventoryDraft(encoding, VaultPasswords(vault_ids, vault_password))
    if not os.path.isdir(path):
        return _load(draft, path, format_of(path, encoding))
    try:
        return _load_folder(draft, path)
    except OSError as error:
        raise InventoryError(f"{path}: can't be read: {error.strerror}") from None


def named_hosts(names: str) -> Inventory:
    """The hosts of a text such as "web1,admin@web2:2222,db[01:03]". Raises `InventoryError`."""
    draft = InventoryDraft()
    add_named(draft, "the list of hosts", enumerate(map(str.strip, names.split(",")), 1))
    return draft.finish()


class SimpleInventory:
    """The inventory plugin that reads files, each by its own path.

    A groups or defaults file may be missing, unless a file with nearly its name is there.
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
        groups, defaults = map(self._existing, (self.group_file, self.defaults_file), self._named)
        draft = InventoryDraft(self.encoding)
        missing = f"; {self.group_file} is not there" if self._named[0] and not groups else None
        kind = format_of(self.host_file, self.encoding)
        return _load(draft, self.host_file, kind, groups, defaults, missing)

    def _existing(self, path: Path, named: File | None) -> Path | None:
        if named != "" and os.path.lexists(path):
            return path
        others = {self.host_file, self.group_file, self.defaults_file}
        for folder in (path.parent, self.host_file.parent, Path()) if named else ():
            for near in sorted(folder.glob("*")):
                is_like = one_typo_apart(near.name, path.name) or (
                    near.suffix.lower() in (*YAML, ".txt", "")
                    and one_typo_apart(near.name.partition(".")[0], path.stem)
                )
                if is_like and near.is_file() and near not in others:
                    raise InventoryError(f"{path}: is not there (did you mean {str(near)!r}?)")
        return None


def _path(file: File) -> Path:
    return Path(os.path.expanduser(file))


def _load_folder(draft: InventoryDraft, folder: Path) -> Inventory:
    hosts = _one_of(folder, "hosts", (*YAML, *BY_SUFFIX)) or _one_of(folder, "hosts", (".txt", ""))
    kind = hosts and format_of(hosts, draft.encoding)
    if hosts is None or kind == "ansible":
        if not is_ansible_folder(folder):
            _refuse_slips(folder, "hosts")
            raise InventoryError(
                f"{folder}: the folder has no hosts.yaml or hosts.csv, and no Ansible inventory"
            )
        return _load(draft, folder, "ansible", None, _one_of(folder, "defaults", YAML))
    groups, defaults = (
        _one_of(folder, stem, YAML) or _refuse_slips(folder, stem)
        for stem in ("groups", "defaults")
    )
    return _load(draft, hosts, kind or "yaml", groups, defaults)


def _one_of(folder: Path, stem: str, suffixes: tuple[str, ...]) -> Path | None:
    wanted = [stem + suffix for suffix in suffixes]
    found = [name for name in sorted(os.listdir(folder)) if name.lower() in wanted]
    found = [name for name in found if not (folder / name).is_dir() or name != stem]
    if len(found) > 1:
        raise InventoryError(f"{folder}: has both {found[0]} and {found[1]}; keep one")
    return folder / found[0] if found else None


def _refuse_slips(folder: Path, stem: str) -> Path | None:
    """Passed over in silence, `default.yaml` would leave every host without its settings."""
    suffixes = (*YAML, *BY_SUFFIX) if stem == "hosts" else YAML
    slips = [form for end in suffixes for form in (stem[:-1] + end, f"{stem}{end}.txt")]
    for name in sorted(os.listdir(folder)):
        if name.lower() in slips:
            raise InventoryError(f"{folder / name}: is not read (did you mean '{stem}.yaml'?)")
    return None


def _load(
    draft: InventoryDraft,
    hosts: Path,
    kind: Format,
    groups: Path | None = None,
    defaults: Path | None = None,
    why_no_groups: str | None = None,
) -> Inventory:
    from hostloom.inventory.sources.yaml_file import YamlFile

    if kind == "ansible" and (ours := groups or defaults):
        raise InventoryError(f"{hosts}: is Ansible's inventory, which has no use for {ours}")
    if groups is None:
        no_file = "; groups are defined in groups.yaml, which is read when its folder is given"
        draft.unknown_group = why_no_groups or (no_file if kind == "yaml" else None)
    if defaults is not None:
        YamlFile(draft, defaults).read_defaults()
    if groups is not None:
        YamlFile(draft, groups).read_groups()
    resolve_name(f"{__package__}.{_SOURCES[kind]}")(draft, hosts).read_hosts()
    return draft.finish()
