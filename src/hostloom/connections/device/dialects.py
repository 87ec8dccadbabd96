"""What devices say when they refuse, and which lines of a configuration belong together."""

import re
from collections.abc import Iterator, Sequence

_REFUSALS = (
    # Cisco, Arista, HP Comware and the many that copy them
    r"% ?(?:invalid|incomplete|ambiguous|unknown (?:command|host)|unrecognized|unavailable|error\b"
    r"|bad |failed|cannot|can't|too many|wrong param|permission denied|access denied|not supported"
    r"|authorization|this command is not|type \"[^\"]*\" for a list)",
    r"command (?:authorization failed|rejected|not found|fail\b|parse error)",
    r"(?:invalid|ambiguous|incomplete) (?:input|command|syntax|entry)",
    r"unknown (?:command|action)",
    r"syntax error",
    r"error:",  # Junos, Huawei, ASA
    r"missing argument",  # Junos
    r"(?:minor|major|critical): ",  # SR OS
    r"(?:server|parsing) error ?:",  # PAN-OS, SR Linux
    r"bad command name|failure: ",  # RouterOS
    r"(?:set|delete|commit) failed",  # VyOS
)
ERROR = re.compile(rf"^[ \t]*(?:{'|'.join(_REFUSALS)})", re.I | re.M)

# A line that a device takes is met with silence, so there any remark but these counts as a refusal.
_REMARKS = (
    "warning|note|info|generating|the key modulus|the name for|you already have|they will be"
    "|please remember|applying|creating|access vlan does not exist"
)
CONFIG_ERROR = re.compile(rf"{ERROR.pattern}|^[ \t]*% (?!{_REMARKS})\S|^bad mask", re.I | re.M)

_BANNER = re.compile(r"\s*banner [\w-]+(?: +(\^C|\S)(.*))?")
_OPENING = re.compile(r"(?:\s*\S.*){0,4}")


def opening(output: str) -> str:
    """The first lines, where a refusal would be. Further on, such words may be a log's."""
    found = _OPENING.match(output)
    return found[0] if found else ""


def entries(lines: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """What a device answers with a prompt, and its line number: one line, or a banner's several."""
    numbered = enumerate(lines, 1)
    for number, line in numbered:
        entry = [line]
        if banner := _BANNER.fullmatch(line.rstrip()):
            end = banner[1] or "EOF"  # Arista's has no delimiter
            closed = end in (banner[2] or "")
            while not closed:
                if (following := next(numbered, None)) is None:
                    raise ValueError(f"the banner on line {number} is never closed with {end}")
                entry.append(following[1])
                closed = end in entry[-1] if banner[1] else entry[-1].strip() == end
        if line.strip():
            yield number, entry


def without(entry: Sequence[str], reply: str) -> str:
    """`reply` less the echo of what was typed."""
    for line in filter(None, map(str.strip, entry)):
        reply = reply.replace(line, "", 1)
    return reply
