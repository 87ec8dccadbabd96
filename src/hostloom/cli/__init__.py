"""The command line. It parses, calls and prints.

A sub-package's `flags` and `commands` modules import nothing heavier than click, so that `--help`
is quick. Each command imports its code when it runs.
"""

from hostloom.cli.commands import main

__all__ = ["main"]
