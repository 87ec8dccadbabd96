"""From a list of words to a command line that every login shell reads the same way."""

import os
import re
import shlex
from collections.abc import Sequence

Command = str | Sequence[str | os.PathLike[str] | int]

_BARE = re.compile(r"[\w@+:,./-][\w@%+=:,./-]*", re.A).fullmatch
# Even between single quotes, csh acts on `!`, and fish and tcsh on some backslashes.
_ACTIVE = re.compile(r"""'|!|\\(?=[\\'"!]|\Z)""")
_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\$`]|\\.|\$(?!\())*"|\\.|>&""")


def checked(command: Command) -> str | list[str]:
    """The command as text or as a list of text, or an error that says what is wrong with it."""
    if not isinstance(command, str | list | tuple):
        raise TypeError(f"a command is text or a list of words, not {type(command).__name__}")
    if isinstance(command, str):
        words = [command]
    else:
        words = [str(word) if type(word) is int else os.fspath(word) for word in command]
    if "\0" in (text := "".join(words)):
        raise ValueError("a command can't hold a NUL character; pass such data as input=")
    if not text.strip():
        raise ValueError("the command is empty")
    return command if isinstance(command, str) else words


def for_sh(command: str | list[str]) -> str:
    """The command as `sh` reads it."""
    return command if isinstance(command, str) else _joined(command, [*map(shlex.quote, command)])


def for_any_shell(command: str | list[str]) -> str:
    """The command as sh, bash, zsh, fish and csh all read it. Text is the caller's business."""
    if isinstance(command, str):
        return command
    if any("\n" in word for word in command):  # csh and sh have no way to quote one in common
        escaped = for_sh(command).replace("\\", "\\\\").replace("\n", "\\n")
        command = ["sh", "-c", 'eval "$(printf %b "$1")"', "sh", escaped]
    return _joined(command, [*map(_quote, command)])


def _joined(words: list[str], quoted: list[str]) -> str:
    if "=" in words[0] and quoted[0] == words[0]:  # or the shell would run the next word
        quoted[0] = f"'{words[0]}'"
    return " ".join(quoted)


def _quote(word: str) -> str:
    if _BARE(word):
        return word
    return "'" + _ACTIVE.sub(lambda found: f"'\\{found[0]}'", word) + "'"


def subject(text: str) -> str:
    """What to call a command in an error. Its arguments may be secret, and may differ by host."""
    program = re.match(r"\s*([\w./+-]+)(\s|$)", text)
    runs_several = re.search(r"[;&|(`\n]", _QUOTED.sub("", text.strip()))
    return f"`{program[1]}`" if program and not runs_several else "the command"
