"""A job's result for people and programs: the terminal, JSON, CSV, JUnit and an HTML page.

Each part loads when first used, so writing JSON imports neither rich nor Jinja2.
"""

# ruff: noqa: F403
from importlib import import_module
from typing import TYPE_CHECKING

_MODULES = {
    "console.answers": ("print_answers", "print_grouped"),
    "console.changes": ("print_changes",),
    "console.progress": ("Progress",),
    "console.result": ("print_table",),
    "files.as_csv": ("write_csv",),
    "files.as_json": ("json_line", "json_summary_line", "write_json"),
    "files.as_junit": ("write_junit",),
    "html.page": ("write_html",),
    "record": ("record_of",),
    "text": ("inert", "name_hosts"),
    "values": ("plain",),
}

if TYPE_CHECKING:
    from hostloom.report.console.answers import *
    from hostloom.report.console.changes import *
    from hostloom.report.console.progress import *
    from hostloom.report.console.result import *
    from hostloom.report.files.as_csv import *
    from hostloom.report.files.as_json import *
    from hostloom.report.files.as_junit import *
    from hostloom.report.html.page import *
    from hostloom.report.record import *
    from hostloom.report.text import *
    from hostloom.report.values import *
else:
    __all__ = [name for names in _MODULES.values() for name in names]

    def __getattr__(name: str) -> object:
        for part, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{part}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
