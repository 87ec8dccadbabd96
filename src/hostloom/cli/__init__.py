"""The command line. It parses, calls and prints; each command loads its code only when it runs."""

from hostloom.cli.main import main

__all__ = ["main"]
