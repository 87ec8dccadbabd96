"""One shell's variables, and the words that they expand to."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from hostloom.lab.shell.syntax import Arithmetic, ShellCommand, Variable, Word

Capture = Callable[[list[ShellCommand]], Awaitable[str]]


@dataclass
class ShellScope:
    """What a subshell gets a copy of."""

    variables: dict[str, str]
    arguments: list[str] = field(default_factory=list)
    functions: dict[str, list[ShellCommand]] = field(default_factory=dict)
    status: int | None = 0  # of the last command
    stops_on_error: bool = False
    on_exit: str = ""

    def copy(self) -> ShellScope:
        return replace(self, variables={**self.variables}, functions={**self.functions}, on_exit="")

    async def expand(self, word: Word, capture: Capture, *, splits: bool = True) -> list[str]:
        """The words that one becomes: an expansion outside quotes is split at spaces."""
        words: list[str | None] = [None]  # None until anything, even "", has been added
        for value, is_quoted in word:
            parts: Sequence[str | None]
            if isinstance(value, str):
                parts = [value]
            elif isinstance(value, Variable) and value.name == "@":
                parts = self.arguments or [None]
            else:
                text = await capture(value) if isinstance(value, list) else self._value(value)
                is_whole = is_quoted or not splits
                parts = [text] if is_whole else [part or None for part in re.split(r"\s+", text)]
            if parts[0] is not None:
                words[-1] = (words[-1] or "") + parts[0]
            words += parts[1:]
        return [each for each in words if each is not None]

    def _value(self, expansion: Variable | Arithmetic) -> str:
        if isinstance(expansion, Arithmetic):
            terms = re.sub(r"[A-Za-z_]\w*", lambda name: self._get(name[0]) or "0", expansion.terms)
            return str(sum(map(int, re.findall(r"[+-]?\d+", terms.replace(" ", "")))))
        text, operator = self._get(expansion.name), expansion.operator
        operand = re.sub(r"\$(\w+)", lambda name: self._get(name[1]), expansion.operand)
        if operator in (None, ":-"):
            return text or operand
        cuts = range(len(text) + 1)
        for at in cuts if operator in ("#", "%%") else reversed(cuts):
            gone, kept = (text[:at], text[at:])[:: 1 if operator in ("#", "##") else -1]
            if fnmatchcase(gone, operand):
                return kept
        return text

    def _get(self, name: str) -> str:
        if name.isdigit():
            return ["sh", *self.arguments, *[""] * int(name)][int(name)]
        special = {"?": str(self.status or 0), "#": str(len(self.arguments))}
        return special.get(name) or self.variables.get(name, "")
