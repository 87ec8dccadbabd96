"""Telling the user's code, which is read, from installed code, which counts by its version."""

import hashlib
import importlib.machinery
import importlib.util
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from hostloom.graph.caching.content.files import files_digest
from hostloom.usercode import is_installed, is_users_file

_COMPILED = tuple(importlib.machinery.EXTENSION_SUFFIXES)


def release_of(module: str, names: Mapping[str, Any] | None = None) -> str | None:
    """What identifies the installed code of `module`, or None if it is the user's own.

    `names` are the module's globals, where they are at hand. Nothing is imported.
    """
    top = module.partition(".")[0]
    if top == "hostloom":
        return str(sys.modules[top].__version__)  # not imported: it names every layer
    if names is None:
        names = getattr(sys.modules.get(module) or sys.modules.get(top), "__dict__", None)
    if names is not None:
        place = names.get("__file__") or next(iter(names.get("__path__", ())), None)
    else:
        spec = importlib.util.find_spec(top) if top else None
        place = spec.origin if spec and spec.has_location else None
        if spec and not place:
            place = next(iter(spec.submodule_search_locations or ()), None)
    return _release(top, place)


@cache
def _release(top: str, place: str | None) -> str | None:
    if place is None:
        return "python" if top in sys.stdlib_module_names else None
    if is_installed(place):
        return _installed(top) or files_digest([place]).hex()
    if not is_users_file(place):
        return "python"  # the interpreter's version is in every key
    return files_digest([place]).hex() if place.endswith(_COMPILED) else None


@cache
def _installed(top: str) -> str:
    """The distributions that provide `top` and all that they need, by their versions and files."""
    usual = {"sklearn": "scikit-learn"}.get(top, top)  # a search of all takes a second
    waiting = [usual] if _distribution(usual)[0] else [*_providers().get(top, ())]
    found: dict[str, str] = {}
    waiting += ["pyarrow"] * (top == "pandas")  # optional, but it then does pandas' reading
    while waiting:
        if (name := waiting.pop()) not in found:
            found[name], needs = _distribution(name)
            waiting += needs
    return hashlib.sha256(ascii(sorted(found.items())).encode()).hexdigest() if found else ""


@cache
def _distribution(name: str) -> tuple[str, list[str]]:
    from importlib import metadata

    with suppress(metadata.PackageNotFoundError):
        found = metadata.distribution(name)
        needs = [
            re.split(r"[^\w.-]", need)[0]
            for need in found.requires or ()
            if "extra" not in need.partition(";")[2]
        ]
        # RECORD lists each file's hash, so it tells apart two builds that share a version.
        return found.version + hashlib.sha256(
            (found.read_text("RECORD") or "").encode()
        ).hexdigest(), needs
    return "", []


@cache
def _providers() -> Mapping[str, list[str]]:
    from importlib import metadata

    return metadata.packages_distributions()
