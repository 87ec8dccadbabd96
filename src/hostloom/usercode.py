"""Which code is the user's own: anything that is not Python's, hostloom's or an installed package.

The user's code is what a traceback shows, what the cache and the journal read for edits, and what
is sent to Dask workers. An editable install counts as the user's, since it changes in place.
"""

import os
import re
import sys
import sysconfig
from functools import lru_cache
from pathlib import Path
from types import ModuleType

_PYTHON_AND_HOSTLOOM = (
    os.path.join(sysconfig.get_path("stdlib"), ""),
    os.path.join(os.path.dirname(__file__), ""),
    "<frozen ",
    "<hostloom",
)
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


@lru_cache(maxsize=4096)
def is_users_file(path: str) -> bool:
    """Whether a file or folder holds the user's code, as `<stdin>` and a notebook's cell do."""
    if not path or os.path.join(path, "").startswith(_PYTHON_AND_HOSTLOOM):
        return False
    return not is_installed(path)


def is_users_module(module: object) -> bool:
    """Whether `module` is a module of the user's. One with no file goes by its package."""
    if not isinstance(module, ModuleType):
        return False
    names = vars(module)
    if place := names.get("__file__") or next(iter(names.get("__path__", ())), None):
        return is_users_file(place)
    if parent := module.__name__.rpartition(".")[0]:
        return is_users_module(sys.modules.get(parent))
    return module.__name__ not in sys.stdlib_module_names


def is_installed(path: str) -> bool:
    """Whether an installer put it there, even on `PYTHONPATH` as `pip install --target` does."""
    file = Path(path)
    return not _INSTALL_FOLDERS.isdisjoint(file.parts) or any(
        step.name in _installed_in(step.parent)
        for step in (file, *file.parents)
        if str(step.parent) in sys.path
    )


@lru_cache(maxsize=1024)
def _installed_in(folder: Path) -> frozenset[str]:
    records = (record.read_text(encoding="utf-8") for record in folder.glob("*.dist-info/RECORD"))
    return frozenset(re.findall(r"^[^/,\n]+", "\n".join(records), re.MULTILINE))
