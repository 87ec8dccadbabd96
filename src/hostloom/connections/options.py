"""A connection's `extras`, checked."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hostloom.suggest import did_you_mean

_HOP = re.compile(r"(?:ssh://)?(?:(.+)@)?(?:\[([^\]\s]+)\]|([^\s:@\[\]]+))(?::(\d+))?")
# netmiko's settings for the dialogue. Those for the connection would do nothing: it is ours.
_NETMIKO = (
    *("global_delay_factor", "global_cmd_verify", "fast_cli", "read_timeout_override"),
    *("default_enter", "response_return", "disable_lf_normalization", "allow_auto_change"),
    *("session_log", "session_log_record_writes", "session_log_file_mode"),
)
# Keywords of the SSH config that would change the route or the login, were they honoured.
_UNSUPPORTED = (
    *("host", "match", "include", "canonicalizehostname", "bindinterface", "proxyusefdpass"),
    *("pkcs11provider", "knownhostscommand", "remotecommand", "hostbasedauthentication"),
    "gssapiauthentication",
)


@dataclass(frozen=True, slots=True)
class Login:
    """Where to log in, as the user named it. The SSH config fills in what is None."""

    hostname: str
    port: int | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class SshOptions:
    """A connection's extras. What is None comes from the SSH config, or else a default."""

    plugin: str
    known_hosts: tuple[str, ...] | None = None
    host_keys: str = "strict"
    client_keys: tuple[str, ...] | None = None
    passphrase: str | None = field(default=None, repr=False)
    jump: tuple[Login, ...] | None = None
    connect_timeout: float | None = None
    legacy_algorithms: bool = False
    ssh_config: str = "~/.ssh/config"
    ssh_options: tuple[tuple[str, str], ...] = ()
    max_output: int = 32 * 2**20
    max_sessions: int | None = None
    sudo_password: str | None = field(default=None, repr=False)
    secret: str | None = field(default=None, repr=False)
    error_pattern: re.Pattern[str] | None = None
    dialect: Mapping[str, Any] = field(default_factory=dict, repr=False)
    netmiko: Mapping[str, Any] = field(default_factory=dict, repr=False)


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and not timeout > 0:
        raise ValueError("timeout must be a number of seconds above zero, or None")


def hops(text: str) -> tuple[Login, ...]:
    """The jump hosts that `text` names, in the spelling of OpenSSH's ProxyJump."""
    if text.lower() == "none":
        return ()
    logins = []
    for hop in text.split(","):
        found = _HOP.fullmatch(hop.strip())
        if not found or not 0 < int(found[4] or 22) < 2**16:
            raise ValueError("must be [user@]host[:port], or several joined by commas")
        logins.append(Login(found[2] or found[3], int(found[4]) if found[4] else None, found[1]))
    return tuple(logins)


def _jump(value: object) -> tuple[Login, ...]:
    if isinstance(value, list | tuple):
        return tuple(hop for item in value for hop in _jump(item))
    if not isinstance(value, Mapping):
        return hops("none" if value is False else _text(value))
    if "hostname" not in value or value.keys() - {"hostname", "port", "username", "password"}:
        raise ValueError("as a mapping takes hostname, and optionally port, username and password")
    port = value.get("port")
    if port is not None and not (str(port).isdecimal() and 0 < int(port) < 2**16):
        raise ValueError("has a port that is not a number from 1 to 65535")
    texts = {key: _text(item) for key, item in value.items() if key != "port" and item is not None}
    return (Login(port=None if port is None else int(port), **texts),)


def _text(value: Any) -> str:
    if hasattr(value, "get_secret_value"):
        value = value.get_secret_value()
    if not isinstance(value, str):
        raise ValueError("must be text; quote it")
    return value


def _path(value: object) -> str:
    if not isinstance(value, str | os.PathLike) or not value or "\n" in os.fspath(value):
        raise ValueError("must be a path")
    return os.fspath(value)


def _paths(value: object) -> tuple[str, ...]:
    return tuple(map(_path, value if isinstance(value, list | tuple) else [value]))


def _policy(value: object) -> object:
    if value not in ("strict", "accept-new"):
        raise ValueError("must be 'strict' or 'accept-new'; host keys are always checked")
    return value


def _positive(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 2**63:
        raise ValueError("must be a number above zero")
    return value


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("must be true or false")
    return value


def _pattern(value: object) -> re.Pattern[str]:
    try:
        return re.compile(_text(value), re.M)
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None


def _netmiko(value: object) -> object:
    if not isinstance(value, Mapping) or value.keys() - set(_NETMIKO):
        raise ValueError(f"must be a mapping with some of {', '.join(_NETMIKO)}")
    return value


def _mapping(value: object) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise ValueError("must be a mapping")
    return value


def _ssh_options(value: object) -> tuple[tuple[str, str], ...]:
    lines = []
    for keyword, said in _mapping(value).items():
        # YAML reads yes, no and numbers as such.
        text = {True: "yes", False: "no"}[said] if isinstance(said, bool) else said
        text = str(text) if isinstance(text, int) else _text(text)
        if str(keyword).lower() in _UNSUPPORTED and text.lower() not in ("no", "false", "none"):
            raise ValueError(f"has {keyword}, which hostloom can't honour")
        lines.append((str(keyword), text))
    return tuple(lines)


_COMMON: dict[str, Callable[[Any], Any]] = {
    "known_hosts": _paths,
    "host_keys": _policy,
    "client_keys": _paths,
    "passphrase": _text,
    "jump": _jump,
    "connect_timeout": _positive,
    "legacy_algorithms": _flag,
    "ssh_config": _path,
    "ssh_options": _ssh_options,
    "max_output": lambda value: int(_positive(value)),
}
_READERS: dict[str, dict[str, Callable[[Any], Any]]] = {
    "ssh": {
        **_COMMON,
        "sudo_password": _text,
        "max_sessions": lambda value: math.ceil(_positive(value)),
    },
    "cli": {
        **_COMMON,
        "secret": _text,
        "error_pattern": _pattern,
        "netmiko": _netmiko,
        "dialect": _mapping,
    },
}


def read_options(plugin: str, extras: Mapping[str, Any] | None, config: Any = None) -> SshOptions:
    """Raises a ValueError that names the bad option, never its value."""
    readers = _READERS[plugin]
    values = {}
    if ssh_config := getattr(getattr(config, "ssh", None), "config_file", None):
        values["ssh_config"] = ssh_config
    for key, value in (extras or {}).items():
        try:
            if key not in readers:
                hint = did_you_mean(str(key), readers) or f"; there are {', '.join(readers)}"
                raise ValueError(f"is not an option{hint}")
            if value is not None:
                values[key] = readers[key](value)
        except ValueError as error:
            raise ValueError(f"connection_options.{plugin}.extras.{key} {error}") from None
    return SshOptions(plugin, **values)
