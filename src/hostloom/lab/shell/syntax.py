"""The shell grammar that a lab host understands: quotes, pipes, lists and redirections."""

import re
import shlex
from dataclasses import dataclass, field

_TOKEN = re.compile(
    r"""(?P<remark>\#[^\n]*)
      | (?P<join>&&|\|\||[;|\n])
      | (?P<redirect>[12]?>>|[12]?>&|[12]?>|<(?!<))
      | (?P<word>(?:'[^']*'|"(?:\\.|[^"\\$`])*"|\\.|[^\s'"\\;|&<>()$`*?])+)
      | (?P<other>\S)""",
    re.X | re.S,
)


@dataclass
class SimpleCommand:
    """One program with its arguments and redirections."""

    after: str  # what joins it to the one before: ";", "&&", "||" or "|"
    words: list[str] = field(default_factory=list)
    redirections: list[tuple[str, str]] = field(default_factory=list)


def parse(line: str) -> list[SimpleCommand]:
    """Split a line into commands. Any other syntax, such as a variable, is a ValueError."""
    commands = [SimpleCommand(";")]
    redirect = None
    for token in _TOKEN.finditer(line):
        if token["remark"]:
            continue
        if token["word"]:
            word = shlex.split(token[0])[0] if re.search(r"""['"\\]""", token[0]) else token[0]
            if redirect:
                commands[-1].redirections.append((redirect, word))
            else:
                commands[-1].words.append(word)
            redirect = None
        elif token["other"] or redirect:
            raise ValueError(f"a lab host does not understand {token[0]!r} here")
        elif token["redirect"]:
            redirect = token[0]
        elif commands[-1].words or commands[-1].redirections:
            commands.append(SimpleCommand(token[0].replace("\n", ";")))
    if redirect:
        raise ValueError(f"nothing follows {redirect!r}")
    return [command for command in commands if command.words or command.redirections]
