"""Has Ansible open its vaults, to learn the values of variables and which of them are secret."""

from __future__ import annotations

import json
import re
from base64 import b64decode
from collections.abc import Container, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from tempfile import NamedTemporaryFile

import yaml

from hostloom.inventory.sources.ansible.programs import AnsibleProgramError, run_program
from hostloom.inventory.sources.entries import VaultPasswords
from hostloom.inventory.sources.formats import VARIABLE_FOLDERS
from hostloom.inventory.unusable import Unusable

VAULT_KEY = "__ansible_vault"  # how Ansible writes an encrypted value in JSON
_HEADER = b"$ANSIBLE_VAULT;"
_SHOW = 'msg=@@{{ hostloom_vaults | map("b64encode") | join(",") }}@@'


def open_vaults(vaults: Iterable[str], passwords: VaultPasswords) -> dict[str, str | Unusable]:
    """The text in each. Those under one label are opened by one program, so they fail together."""
    opened: dict[str, str | Unusable] = {}
    for _, group in groupby(sorted(set(vaults)), key=lambda vault: vault.partition("\n")[0]):
        labelled = list(group)
        try:
            opened |= zip(labelled, _decrypt(labelled, passwords), strict=True)
        except AnsibleProgramError as error:
            opened |= dict.fromkeys(labelled, Unusable(str(error)))
    return opened


def _decrypt(vaults: list[str], passwords: VaultPasswords) -> list[str]:
    """`ansible-vault` opens many at once only by writing them to disk. `debug` connects nowhere."""
    with NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({"hostloom_vaults": [{VAULT_KEY: vault} for vault in vaults]}, file)
        file.flush()
        local = ("localhost", "--inventory=localhost,", "--connection=local")
        task = ("--module-name=debug", f"--args={_SHOW}", f"--extra-vars=@{file.name}")
        output = run_program("ansible", *local, *task, vault=passwords)
    if (shown := re.search(r"@@([\w+/=,]*)@@", output)) is None:
        raise AnsibleProgramError("Ansible didn't show the vault's values")
    return [b64decode(one).decode(errors="surrogateescape") for one in shown[1].split(",")]


def encrypted_files(sources: list[Path], folder: Path, names: Container[str]) -> Iterator[str]:
    """The wholly encrypted files that Ansible read, for the hosts and groups in `names`."""
    files = list(sources)
    for top in {base / name for base in (folder, Path.cwd()) for name in VARIABLE_FOLDERS}:
        for path in top.glob("*"):
            if path.name in names or path.stem in names:
                files += path.rglob("*") if path.is_dir() else [path]
    for path in filter(Path.is_file, files):
        with path.open("rb") as file:
            if file.read(len(_HEADER)) == _HEADER:
                yield (_HEADER + file.read()).decode(errors="replace")


def values_in(text: str) -> Iterator[str]:
    """The text of each value of a file of variables, or of an inventory in YAML or INI."""
    try:
        root = yaml.compose(text, yaml.CSafeLoader)
    except yaml.YAMLError:
        root = None
    if not isinstance(root, yaml.MappingNode):
        yield from map("".join, re.findall(r"""=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""", text))
        return
    waiting, seen = [root], set()
    while waiting:
        if id(node := waiting.pop()) in seen:
            continue
        seen.add(id(node))
        if isinstance(node.value, str):
            yield node.value
        else:
            waiting += (part[1] if isinstance(part, tuple) else part for part in node.value)
