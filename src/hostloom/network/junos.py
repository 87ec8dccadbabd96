"""Junos's `set` and `delete` commands as plain statements and their negations, and back."""

import re
from collections.abc import Iterable, Iterator

_WORD = re.compile(r'"(?:[^"\\]|\\.)*"|/\*[\s\S]*?\*/|(?<!\S)#.*|[{};\n]|[^\s{};]+')
_PLAIN = re.compile(r'"([\w./:-]+)"')
_VERBS = {"set": "", "delete": "no ", "deactivate": "deactivate ", "activate": "no deactivate "}
_VERBS |= {"protect": "protect ", "unprotect": "no protect "}
# Each is followed by a name, without which it can't be deleted.
_NAMING = re.compile(
    "address|address-book|application|area|as-path|class|community|family|file|filter|from-zone"
    "|group|host|interface|label-switched-path|level|neighbor|peer|policer|policy|policy-statement"
    "|prefix-list|rib|route|route-filter-list|rule|rule-set|security-zone|server|term|to-zone"
    "|trap-group|unit|user"
)
# Each names an entry together with the words after it, such as a prefix and its match type.
_MATCHING = re.compile("route-filter|prefix-list-filter|source-address-filter")


def statements(text: str) -> Iterator[str]:
    """One for each command, or for each leaf of a text in braces."""
    blocks: list[list[str]] = []
    words: list[str] = []
    filled = True  # the innermost block has had a statement
    for word in [*_WORD.findall(text), "\n"]:
        if word.startswith(("#", "/*")):
            continue
        if word == "{":
            blocks.append(words)
            words, filled = [], False
        elif word == "}":
            if not blocks:
                raise ValueError("a } closes no block")
            if not filled:
                yield " ".join(word for block in blocks for word in block)
            blocks.pop()
            filled = True
        elif word == ";" or (word == "\n" and not blocks and words):
            yield from _leaves(blocks, words, word == ";")
            words, filled = [], True
        elif word != "\n":
            words.append(_PLAIN.sub(r"\1", word) if _PLAIN.fullmatch(word) else word)
    if blocks:
        raise ValueError("a { is never closed")


def _leaves(blocks: list[list[str]], words: list[str], in_braces: bool) -> Iterator[str]:
    lead = ""
    if not blocks and words and words[0] in _VERBS:
        lead, words = _VERBS[words[0]], words[1:]
    elif not in_braces:
        raise ValueError(f"a Junos command begins with set or delete, not with {words[0]!r}")
    words = [*(word for block in blocks for word in block), *words]
    if "[" in words and words[-1] == "]":
        at = words.index("[")
        yield from (lead + " ".join([*words[:at], member]) for member in words[at + 1 : -1])
    else:
        yield lead + " ".join(words)


def command(statement: str) -> str:
    lead, verb = max((lead, verb) for verb, lead in _VERBS.items() if statement.startswith(lead))
    return f"{verb} {statement.removeprefix(lead)}"


def widened(changes: Iterable[str], goal: Iterable[str]) -> list[str]:
    """`changes`, with each deletion at the widest level of which nothing is to stay.

    Deleting only a neighbour's settings would leave the neighbour, which then fails the commit.
    """
    staying = {
        tuple(words[:length])
        for words in map(_WORD.findall, goal)
        for length in range(len(words) + 1)
    }
    found: dict[str, None] = {}
    for change in changes:
        no, *words = _WORD.findall(change)
        if no == "no" and words[0] not in ("deactivate", "protect"):
            last = next((n for n, word in enumerate(words) if _MATCHING.fullmatch(word)), None)
            levels = range(2, len(words) if last is None else last + 1)
            ends = (n for n in levels if not _NAMING.fullmatch(words[n - 1]))
            end = next((n for n in ends if tuple(words[:n]) not in staying), len(words))
            change = " ".join(["no", *words[:end]])
        found[change] = None
    return sorted(found, key=lambda change: not change.startswith(("no deact", "no protect")))
