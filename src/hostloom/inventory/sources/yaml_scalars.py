"""What a YAML 1.2 scalar means. `no`, `on` and `12:34:56` are text, and `012` is twelve."""

from __future__ import annotations

import re
from base64 import b64decode
from collections.abc import Callable
from datetime import date, datetime

TAG = "tag:yaml.org,2002:"

_WORDS: dict[str, object] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_STARTS = frozenset("+-.0123456789")
_KINDS = re.compile(
    r"""(?P<int> [-+]? (?: [0-9][0-9_]*+ | 0b[01_]++ | 0o[0-7_]++ | 0x[0-9a-fA-F_]++ ) )
      | (?P<float> [-+]? (?: [0-9][0-9_]*+ (?: \.[0-9_]*+ )? | \.[0-9][0-9_]*+ )
                   (?: [eE][-+]?[0-9]++ )?
                 | [-+]? \.(?: inf|Inf|INF ) | \.(?: nan|NaN|NAN ) )
      | (?P<timestamp> [0-9]{4}-[0-9]{2}-[0-9]{2}
                 | [0-9]{4}-[0-9]{1,2}-[0-9]{1,2} (?: [Tt]|[ \t]++ ) [0-9]{1,2}:[0-9]{2}:[0-9]{2}
                   (?: \.[0-9]*+ )? (?: [ \t]*+ (?: Z | [-+][0-9]{1,2} (?: :[0-9]{2} )? ) )? )""",
    re.VERBOSE,
)


def plain_value(text: str) -> object:
    """The value of an unquoted scalar. What only looks like a number or a date stays text."""
    if text[:1] not in _STARTS:
        return _WORDS.get(text, text)
    if (found := _KINDS.fullmatch(text)) is None:
        return text
    try:
        return _READERS[str(found.lastgroup)](text)
    except ValueError:
        return text


def tagged_value(tag: str, text: str) -> object:
    """Raises ValueError, with a message that shows neither argument: `!x` may be a password."""
    if tag == "!" and text:
        return text
    if not tag.startswith(TAG) or (kind := tag.removeprefix(TAG)) not in _READERS:
        raise ValueError(
            "a value that starts with ! is a YAML tag, and this one is unknown: quote it"
        )
    try:
        return _READERS[kind](text)
    except (ValueError, KeyError):
        raise ValueError(f"the value is not what its tag !!{kind} says") from None


def _int(text: str) -> int:
    digits = text.replace("_", "")
    return int(digits, 0 if digits.lstrip("+-")[1:2] in ("b", "o", "x") else 10)


def _float(text: str) -> float:
    return float(text.lower().replace("_", "").replace(".inf", "inf").replace(".nan", "nan"))


def _timestamp(text: str) -> date:
    if len(text) == len("2000-01-01"):
        return date.fromisoformat(text)
    # YAML lets each part be one digit, and the zone stand apart; ISO 8601 doesn't.
    clock, dot, rest = re.sub(r" (?=[-+Z])", "", " ".join(text.split())).partition(".")
    padded = re.sub(r"(?<![0-9])(?=[0-9](?![0-9]))", "0", re.sub("[ t]", "T", clock))
    return datetime.fromisoformat(padded + dot + re.sub(r"(?<=[-+])(?=[0-9](?![0-9]))", "0", rest))


_READERS: dict[str, Callable[[str], object]] = {
    "str": str,
    "int": _int,
    "float": _float,
    "bool": lambda text: {"true": True, "false": False}[text.lower()],
    "null": lambda text: None,
    "timestamp": _timestamp,
    "binary": b64decode,
}
