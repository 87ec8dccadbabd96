"""Hosts grouped by what went wrong, so that 900 equal errors read as one."""

import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

# An IP address with its port, as sockets, URLs and ssh write them; or an object's address.
_ADDRESS = re.compile(
    r"""
    (?: (?<![\w.]) \d{1,3} (?:\.\d{1,3}){3} (?!\.?\w)
      | (?<![\w:]) (?= [\da-f:]{0,37}:: | (?:[\da-f]{1,4}:){7} )
        (?:[\da-f]{0,4}:){2,7} [\da-f]{0,4} (?!\w)
      | \0 )
    (?: (?: \]?: | ',\ | ,?\ port[ =] ) \d{1,5} \b )?
    | \bat\ 0x[\da-f]{6,16} \b
    """,
    re.X | re.I,
)


@dataclass(slots=True)
class Cause(Generic[K]):
    """Hosts with the same `key` and message. `message` is the first host's."""

    key: K
    message: str
    hosts: list[str]
    varies: bool = False  # the others' messages differ from it by a host's name or an address


def by_cause(
    troubles: Iterable[tuple[K, str, str]], addresses: Mapping[str, str], *, any_address: bool
) -> list[Cause[K]]:
    """Group `(key, host, message)`, the largest group first.

    Messages are alike if they differ only by the host's own name or address, or with
    `any_address` by any: an error often gives the one that a name resolved to.
    """
    equal: dict[tuple[K, str], list[str]] = {}
    for key, host, message in troubles:
        equal.setdefault((key, message), []).append(host)
    causes: dict[tuple[K, str], Cause[K]] = {}
    for (key, message), hosts in equal.items():
        pattern = message
        # Several hosts can share an address. A word they all say is no one's name, though.
        if address := addresses.get(hosts[0]):
            pattern = _blank(address, pattern)
        if len(hosts) == 1:
            pattern = _blank(hosts[0], pattern)
        if any_address:
            pattern = _ADDRESS.sub("\0", pattern)
        if cause := causes.get((key, pattern)):
            cause.hosts += hosts
            cause.varies = True
        else:
            causes[key, pattern] = Cause(key, message, hosts)
    return sorted(causes.values(), key=lambda cause: -len(cause.hosts))


def by_key(causes: list[Cause[K]]) -> list[tuple[K, list[Cause[K]]]]:
    """Each node has a quota of its own, so a flood of messages from one hides no other."""
    keyed: dict[K, list[Cause[K]]] = {}
    for cause in causes:
        keyed.setdefault(cause.key, []).append(cause)
    return list(keyed.items())


def _blank(word: str, text: str) -> str:
    """`text` with NUL for each whole `word`. A pattern compiled for every host would be slow."""
    if not word:
        return text
    before, *rest = text.split(word)
    pieces = [before]
    for after in rest:
        inside_another = before[-1:].isalnum() or after[:1].isalnum()
        pieces += (word if inside_another else "\0", after)
        before = after
    return "".join(pieces)
