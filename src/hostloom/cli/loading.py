"""A job's file as a module, and its NAME=VALUE flags as values."""

import json
import linecache
import re
import site
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType

from hostloom.cli.statuses import Refusal
from hostloom.job import Job
from hostloom.job.convert import convert_text
from hostloom.job.frames import user_traceback
from hostloom.suggest import did_you_mean


def load_module(file: Path) -> ModuleType:
    """Run the file as a module that can import those beside it."""
    if not file.is_file():
        if file.is_dir():
            raise Refusal(f"{file} is a folder: name the job's Python file")
        hint = did_you_mean(str(file), map(str, file.parent.glob("*.py")))
        raise Refusal(f"{file}: no such file{hint}")
    name = re.sub(r"\W", "_", file.stem)
    if name in sys.stdlib_module_names or name in sys.modules:
        name += "_job"
    _add_to_path(str(file.resolve().parent))
    loader = SourceFileLoader(name, str(file.absolute()))
    spec = spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    try:
        # From source: a .pyc is trusted on a size and a whole second, which an edit can keep.
        code = loader.source_to_code(file.read_bytes(), loader.path)
        linecache.getlines(loader.path)  # the text that runs, should the file be edited meanwhile
        with redirect_stdout(sys.stderr):
            exec(code, vars(module))
    except (Exception, SystemExit) as error:
        raise Refusal(f"{file} can't be loaded:\n{user_traceback(error).rstrip()}") from None
    return module


def pairs(flag: str, texts: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or not name:
            raise Refusal(f"{flag} takes NAME=VALUE")  # the text may be a password
        if name in found:
            raise Refusal(f"{flag} {name} is given twice")
        found[name] = value
    return found


def settings_of(texts: Sequence[str]) -> dict[str, object]:
    """A `@config` key has no annotation, so its value is read as JSON, or else as text."""
    settings: dict[str, object] = {}
    for key, text in pairs("--set", texts).items():
        try:
            settings[key] = json.loads(text)
        except ValueError:
            settings[key] = text
    return settings


def values_of(job: Job, flag: str, texts: Sequence[str]) -> dict[str, object]:
    """Each value as the type that the job annotates its name with."""
    values, problems = {}, []
    for name, text in pairs(flag, texts).items():
        try:
            values[name] = convert_text(job.type_of(name), text)
        except ValueError as error:
            problems.append(f"{flag} {name}: {error}")
    if problems:
        raise Refusal("\n".join(problems))
    return values


def _add_to_path(folder: str) -> None:
    """Before installed packages, but after Python's own: a `select.py` there must break nothing."""
    installed = {*site.getsitepackages(), site.getusersitepackages()}
    place = next((at for at, entry in enumerate(sys.path) if entry in installed), len(sys.path))
    sys.path.insert(place, folder)
