"""What installed code may reach. It is in doubt unless it is known, or plainly only computes."""

from __future__ import annotations

import ast
import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path

from hostloom.graph.caching.effects import effect_of_attribute, effect_of_name, is_known

_MOST_FILES = 100
_MUTABLE = ast.List, ast.Dict, ast.Set, ast.Call, ast.ListComp, ast.DictComp, ast.SetComp
_CODE = tuple(importlib.machinery.all_suffixes())


@lru_cache(maxsize=4096)
def effect_of_installed(dotted: str) -> str:
    """What a dotted name in installed code reaches or may reach, or "" if it only computes."""
    if is_known(dotted):
        return effect_of_name(dotted)
    if _only_computes(dotted.partition(".")[0]):
        return ""
    return f"a package whose effects aren't known ({dotted})"


@cache
def _only_computes(package: str) -> bool:
    """Whether it is a little Python that names nothing with an effect. Nothing is imported."""
    if package in sys.stdlib_module_names:
        return False
    try:
        files = list(islice(_files(package), _MOST_FILES + 1))
        return 0 < len(files) <= _MOST_FILES and all(
            file.suffix == ".py" and _is_inert(ast.parse(file.read_bytes()), package)
            for file in files
        )
    except (ImportError, OSError, SyntaxError, ValueError, RecursionError):
        return False


def _files(package: str) -> Iterator[Path]:
    spec = importlib.util.find_spec(package)
    if spec and spec.submodule_search_locations:
        for folder in spec.submodule_search_locations:
            for file in Path(folder).rglob("*"):
                if file.name.endswith(_CODE) and file.parent.name != "__pycache__":
                    yield file
    elif spec and spec.origin:
        yield Path(spec.origin)


def _is_inert(tree: ast.Module, package: str) -> bool:
    for node in ast.walk(tree):
        if _keeps_state(node) or (
            isinstance(node, ast.Attribute) and effect_of_attribute(node.attr)
        ):
            return False
        if any(map(effect_of_name, _standard_names(node))):
            return False
        for name in _imports(node):
            top = name.partition(".")[0]
            # Only the standard library: another package's version would be no part of the key.
            is_standard = top in sys.stdlib_module_names and is_known(name)
            if top not in (package, "__future__") and (not is_standard or effect_of_name(name)):
                return False
    return True


def _keeps_state(node: ast.AST) -> bool:
    """Whether it rebinds a global, or gives a module or a class a value that could change."""
    if not isinstance(node, ast.Module | ast.ClassDef):
        return isinstance(node, ast.Global)
    return any(
        isinstance(part, _MUTABLE)
        for line in node.body
        if isinstance(line, ast.Assign | ast.AnnAssign) and "__all__" not in ast.dump(line)
        for part in ast.walk(line)
    )


def _standard_names(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(name):
            return [f"builtins.{name}"]
        case ast.Attribute(ast.Name(module), name) if module in sys.stdlib_module_names:
            return [f"{module}.{name}"]
    return []


def _imports(node: ast.AST) -> list[str]:
    match node:
        case ast.Import(names):
            return [alias.name for alias in names]
        case ast.ImportFrom(module, names, level=0):
            return [f"{module}.{alias.name}" for alias in names]
    return []
