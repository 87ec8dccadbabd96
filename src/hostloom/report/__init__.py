"""A job's result for people and programs: the terminal, JSON, CSV, JUnit and an HTML page.

Each part loads when first used, so writing JSON imports neither rich nor Jinja2.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Progress",
    "inert",
    "json_line",
    "json_summary_line",
    "name_hosts",
    "plain",
    "print_changes",
    "print_grouped",
    "print_table",
    "write_csv",
    "write_html",
    "write_json",
    "write_junit",
]

_MODULES = {
    "console.changes": ("print_changes",),
    "console.progress": ("Progress",),
    "console.result": ("print_grouped", "print_table"),
    "files.as_csv": ("write_csv",),
    "files.as_json": ("json_line", "json_summary_line", "write_json"),
    "files.as_junit": ("write_junit",),
    "html.page": ("write_html",),
    "text": ("inert", "name_hosts"),
    "values": ("plain",),
}

if TYPE_CHECKING:
    from hostloom.report.console.changes import print_changes
    from hostloom.report.console.progress import Progress
    from hostloom.report.console.result import print_grouped, print_table
    from hostloom.report.files.as_csv import write_csv
    from hostloom.report.files.as_json import json_line, json_summary_line, write_json
    from hostloom.report.files.as_junit import write_junit
    from hostloom.report.html.page import write_html
    from hostloom.report.text import inert, name_hosts
    from hostloom.report.values import plain
else:

    def __getattr__(name: str) -> object:
        for part, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{part}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
