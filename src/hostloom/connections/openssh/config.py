"""An OpenSSH client config, parsed once and indexed so that a host reads only its own blocks.

asyncssh has a parser too, but it reads the whole file again for each connection, and has no public
way to ask what the file says of a host.
"""

import functools
import getpass
import glob
import hashlib
import os
import re
import shlex
import socket
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from hostloom.connections.openssh.file_cache import FileCache, Stamp, read_lines, stamp
from hostloom.connections.openssh.patterns import is_pattern, matcher
from hostloom.connections.options import Login
from hostloom.suggest import one_typo_apart

_LINE = re.compile(r"(\w+)(?:(?:\s*=\s*|\s+)(.*))?", re.A)
_TYPESET = re.compile("^[\u2018\u201c]|[\u201d\u200b]")
_WORD = re.compile(r"""#.*|(?:"[^"]*"|'[^']*'|\\.|\S)+""")
_TOKEN = re.compile(r"%(.)|\$\{(\w+)\}")
_SHELL_SAFE = re.compile(r"(?!-)[\w.:@%+=/,-]*")
_CUMULATIVE = {"identityfile", "certificatefile", "sendenv"}
# Were one of these misspelled and passed over, a command could go to another machine or account.
_ROUTING = ("host", "match", "include", "hostname", "port", "user", "proxyjump", "proxycommand")
_MAX_DEPTH = 16


class HostConfig(dict[str, list[str]]):
    """What the config says of one host: each keyword, in lower case, with its words."""

    def __init__(self, login: Login) -> None:
        self.login = login
        self.final = False

    def word(self, keyword: str, default: str = "") -> str:
        return self[keyword][0] if keyword in self else default

    def flag(self, keyword: str) -> bool:
        return self.word(keyword).lower() in ("yes", "true")

    @property
    def hostname(self) -> str:
        return self.word("hostname", "%h").replace("%h", self.login.hostname).lower()

    @property
    def port(self) -> int:
        return self.login.port or int(self.word("port", "22"))

    @property
    def username(self) -> str:
        return self.login.username or self.word("user") or getpass.getuser()

    def path(self, text: str) -> str:
        return os.path.expanduser(self.expand(text))

    def expand(self, text: str, *, for_shell: bool = False) -> str:
        """`text` with its `%` tokens replaced, and its `${VARIABLES}` unless a shell will."""

        def replace(found: re.Match[str]) -> str:
            if found[2]:
                return found[0] if for_shell else os.environ.get(found[2], found[0])
            if found[1] not in _TOKENS:
                raise ValueError(f"the SSH config uses the unknown token {found[0]}")
            value = _TOKENS[found[1]](self)
            if for_shell and found[1] != "d" and not _SHELL_SAFE.fullmatch(value):
                raise ValueError(
                    f"the SSH config puts {found[0]} in a command, and this host's value for it "
                    "has characters that a shell would act on"
                )
            return value

        return _TOKEN.sub(replace, text)


_TOKENS: dict[str, Callable[[HostConfig], str]] = {
    "%": lambda _: "%",
    "C": lambda host: hashlib.sha1(host.expand("%l%h%p%r").encode()).hexdigest(),
    "d": lambda _: os.path.expanduser("~"),
    "h": lambda host: host.hostname,
    "i": lambda _: str(os.getuid()),
    "k": lambda host: host.word("hostkeyalias", host.login.hostname),
    "L": lambda _: socket.gethostname().partition(".")[0],
    "l": lambda _: socket.gethostname(),
    "n": lambda host: host.login.hostname,
    "p": lambda host: str(host.port),
    "r": lambda host: host.username,
    "u": lambda _: getpass.getuser(),
}
_SUBJECTS: dict[str, Callable[[HostConfig], str]] = {
    "host": lambda host: host.hostname,
    "originalhost": lambda host: host.login.hostname.lower(),
    "user": lambda host: host.username,
    "localuser": lambda _: getpass.getuser(),
    "tagged": lambda host: host.word("tag"),
}

_Test = Callable[[HostConfig, str], object]  # of the settings so far, and the name Host lines see


@dataclass
class _Block:
    tests: tuple[_Test, ...]  # those of the blocks that include it, then its own
    lines: list[tuple[str, list[str]]] = field(default_factory=list)


class SshConfig:
    def __init__(self, path: str) -> None:
        self.runs_commands = False  # it has a `Match exec`, so `lookup` may block
        self._two_passes = False
        self._blocks: list[_Block] = []
        # A block's position is in just one of these three.
        self._by_name: dict[str, list[int]] = {}
        self._by_pattern: list[tuple[Callable[[str], object], int]] = []
        self._for_all: list[int] = []
        self._included: dict[str, Stamp] = {}
        self._checked = time.monotonic()
        self._read(path, (), 0)

    def lookup(self, login: Login) -> HostConfig:
        settings = HostConfig(login)
        self._apply(settings, login.hostname.lower())
        if self._two_passes:
            settings.final = True
            self._apply(settings, settings.hostname)
        return settings

    def includes_changed(self) -> bool:
        """Looks at most once a second: there may be a file for each host."""
        if not self._included or time.monotonic() - self._checked < 1:
            return False
        self._checked = time.monotonic()
        return any(stamp(path) != then for path, then in self._included.items())

    def _apply(self, settings: HostConfig, name: str) -> None:
        fitting = [position for fits, position in self._by_pattern if fits(name)]
        verdicts: dict[_Test, object] = {}  # a test is made once, where its line stands
        for position in sorted(fitting + self._for_all + self._by_name.get(name, [])):
            block = self._blocks[position]
            for test in block.tests:
                if test not in verdicts:
                    verdicts[test] = test(settings, name)
                if not verdicts[test]:
                    break
            else:
                for keyword, words in block.lines:
                    if keyword in _CUMULATIVE:
                        settings[keyword] = list(dict.fromkeys(settings.get(keyword, []) + words))
                    elif keyword not in ("proxyjump", "proxycommand"):
                        settings.setdefault(keyword, words)
                    elif "proxyjump" not in settings and "proxycommand" not in settings:
                        settings[keyword] = words

    def _begin(self, tests: tuple[_Test, ...], names: list[str] | None = None) -> _Block:
        position = len(self._blocks)
        if names is None:
            self._for_all.append(position)
        elif any(map(is_pattern, names)):
            fits = matcher(names)
            self._by_pattern.append((fits, position))
            tests = (*tests, lambda _, name: fits(name))
        else:
            for each in set(names):
                self._by_name.setdefault(each, []).append(position)
            tests = (*tests, lambda _, name: name in names)
        self._blocks.append(_Block(tests))
        return self._blocks[-1]

    def _read(self, path: str, outer: tuple[_Test, ...], depth: int) -> None:
        block = self._begin(outer)
        for number, line in enumerate(map(str.strip, read_lines(path)), 1):
            if not line or line.startswith("#"):
                continue
            where = f"{path}, line {number}"
            keyword, words = _split(line, where)
            if keyword == "host":
                block = self._begin(outer, [word.lower() for word in words])
            elif keyword == "match":
                block = self._begin((*outer, *self._criteria(words, where)))
            elif keyword == "include":
                if depth == _MAX_DEPTH:
                    raise ValueError(f"{where}: files include each other without end")
                for pattern in words:
                    self._include(pattern, block.tests, depth + 1)
                block = self._begin(block.tests)
            else:
                block.lines.append((keyword, words))

    def _include(self, pattern: str, tests: tuple[_Test, ...], depth: int) -> None:
        pattern = os.path.join(os.path.expanduser("~/.ssh"), os.path.expanduser(pattern))
        self._included[os.path.dirname(pattern)] = stamp(os.path.dirname(pattern))
        for path in filter(os.path.isfile, sorted(glob.glob(pattern))):
            self._included[path] = stamp(path)
            self._read(path, tests, depth)

    def _criteria(self, words: list[str], where: str) -> list[_Test]:
        tests = []
        remaining = iter(words)
        for word in remaining:
            kind, _, argument = word.lstrip("!").partition("=")
            kind = kind.lower()
            if kind not in ("all", "final", "canonical"):
                argument = argument or next(remaining, "")
            self._two_passes |= kind == "final"
            self.runs_commands |= kind == "exec"
            tests.append(_criterion(kind, argument, word.startswith("!"), where))
        return tests


def _criterion(kind: str, argument: str, negated: bool, where: str) -> _Test:
    fits = matcher((argument.lower() if kind.endswith("host") else argument).split(","))

    def holds(settings: HostConfig) -> object:
        if kind in _SUBJECTS:
            return fits(_SUBJECTS[kind](settings))
        if kind == "exec":
            command, quiet = settings.expand(argument, for_shell=True), subprocess.DEVNULL
            return not subprocess.call(command, shell=True, stdin=quiet, stdout=quiet, stderr=quiet)
        if kind in ("all", "final", "canonical"):
            return kind == "all" or settings.final
        raise ValueError(
            f"{where}: hostloom can't evaluate 'Match {kind}'; name another file, or 'none', "
            "in the connection's ssh_config option"
        )

    return lambda settings, _: bool(holds(settings)) != negated


def _split(line: str, where: str) -> tuple[str, list[str]]:
    if not (found := _LINE.fullmatch(line)):
        raise ValueError(f"{where}: this is not a keyword and a value")
    keyword, text = found[1].lower(), found[2] or ""
    # Keywords come and go with OpenSSH's versions, so only a near miss is known to be a mistake.
    if keyword not in _ROUTING and (meant := _near_miss(keyword)):
        raise ValueError(f"{where}: {keyword} is not a keyword (did you mean {meant!r}?)")
    words = [text] if text else []
    if not keyword.endswith("command"):  # those are a shell's to split
        words = [word for word in _WORD.findall(text) if not word.startswith("#")]
        if _TYPESET.search(" ".join(words)):
            raise ValueError(f"{where}: use plain quotes and spaces")
        if '"' in text or "'" in text or "\\ " in text:
            try:
                words = shlex.split(" ".join(words))
            except ValueError:
                raise ValueError(f"{where}: a quote is not closed") from None
    if keyword == "pubkeyacceptedkeytypes":
        keyword = "pubkeyacceptedalgorithms"
    if not words:
        raise ValueError(f"{where}: {keyword} needs a value")
    if keyword == "port" and not (words[0].isdecimal() and 0 < int(words[0]) < 2**16):
        raise ValueError(f"{where}: port needs a number from 1 to 65535")
    return keyword, words


@functools.cache
def _near_miss(keyword: str) -> str | None:
    return next((each for each in _ROUTING if one_typo_apart(keyword, each)), None)


_configs = FileCache(SshConfig)


def read_config(path: str) -> SshConfig | None:
    """None if the file is missing."""
    config = _configs.get(path)
    if config is not None and config.includes_changed():
        _configs.forget(path)
        return _configs.get(path)
    return config
