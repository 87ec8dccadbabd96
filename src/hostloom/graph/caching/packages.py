"""Telling the user's code, which is read, from installed code, which counts by its version."""

import hashlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

from hostloom.graph.caching.files import files_digest

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}
_COMPILED = tuple(importlib.machinery.EXTENSION_SUFFIXES)


def release_of(module: str, names: Mapping[str, Any] | None = None) -> str | None:
    """What identifies the installed code of `module`, or None if it is the user's own.

    An editable install lies outside site-packages, so it is the user's own. `names` are the
    module's globals, where they are at hand. Nothing is imported.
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
    if _INSTALL_FOLDERS.intersection(place.split(os.sep)):
        return _installed(top) or files_digest([place]).hex()
    if place.startswith(_STANDARD_LIBRARY):
        return "python"  # the interpreter's version is in every key
    return files_digest([place]).hex() if place.endswith(_COMPILED) else None


@cache
def _installed(top: str) -> str:
    """The versions of the distributions that provide `top`, with the digests of their files."""
    from importlib import metadata

    found = list(metadata.distributions(name=top)) or [
        metadata.distribution(name) for name in sorted(_providers().get(top, ()))
    ]
    # RECORD lists each file's hash, so it tells apart two builds that share a version.
    return " ".join(
        f"{each.version}+{hashlib.sha256((each.read_text('RECORD') or '').encode()).hexdigest()}"
        for each in found
    )


@cache
def _providers() -> Mapping[str, list[str]]:
    from importlib import metadata

    return metadata.packages_distributions()
