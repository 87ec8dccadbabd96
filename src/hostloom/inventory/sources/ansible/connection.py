"""Ansible's connection and `become` variables, as a host's fields and connection options."""

from __future__ import annotations

import getopt
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from hostloom.inventory.host import Host
from hostloom.inventory.settings import ConnectionOptions
from hostloom.inventory.sources.entries import BAD_PORT, port_of
from hostloom.inventory.unusable import UnusableValueError

# Each setting's variables, without "ansible_". Of those that are set, the last counts.
_VARIABLES = {
    "hostname": ("host", "ssh_host"),
    "port": ("port", "ssh_port"),
    "username": ("user", "ssh_user"),
    "password": ("password", "ssh_pass", "ssh_password"),
    "platform": ("network_os",),
    "key_file": ("private_key_file", "ssh_private_key_file"),
    "passphrase": ("private_key_passphrase", "ssh_private_key_passphrase"),
    "timeout": ("timeout", "ssh_timeout"),
    "host_key_checking": ("host_key_checking", "ssh_host_key_checking"),
    "ssh_args": ("ssh_args",),
    "ssh_common_args": ("ssh_common_args",),
    "ssh_extra_args": ("ssh_extra_args",),
    "become": ("become",),
    "become_password": ("become_password", "become_pass", "sudo_pass"),
    "become_method": ("become_method",),
    "become_user": ("become_user", "sudo_user"),
    "become_exe": ("become_exe", "sudo_exe"),
    "become_flags": ("become_flags", "sudo_flags"),
    "connection": ("connection",),
    "shell_type": ("shell_type",),
    "ssh_executable": ("ssh_executable",),
    "private_key": ("private_key", "ssh_private_key"),
    "pkcs11_provider": ("ssh_pkcs11_provider",),
}
CONNECTION_VARIABLES = {
    f"ansible_{name}": setting for setting, names in _VARIABLES.items() for name in names
}

# Under these connections, `ansible_paramiko_port` and its like win over the above.
_LIBRARIES = {
    "paramiko": ["paramiko"],
    "paramiko_ssh": ["paramiko"],
    "libssh": ["libssh"],
    "network_cli": ["paramiko", "libssh"],
}
_OF_A_LIBRARY = {
    name.removeprefix("ansible_ssh_"): setting
    for name, setting in CONNECTION_VARIABLES.items()
    if name.startswith("ansible_ssh_")
} | {"proxy_command": "proxy_command"}

# The values that hostloom can honour, after any collection's name or folder.
_HONOURED = {
    "connection": ("ssh", "smart", "paramiko", "paramiko_ssh", "libssh", "network_cli"),
    "shell_type": ("sh", "csh", "fish"),
    "ssh_executable": ("ssh",),
    "private_key": (),
    "pkcs11_provider": (),
    "become_method": ("sudo", "enable"),
    "become_user": ("root",),
    "become_exe": ("sudo",),
    "become_flags": ("-H -S -n", "-H -S", "-H"),
}
_NO = ("false", "no", "off", "0", "n", "f")
_SSH_FLAGS = {"-J": "ProxyJump", "-i": "IdentityFile", "-l": "User", "-p": "Port"}
_SSH_FLAGS |= {"-b": "BindAddress", "-c": "Ciphers", "-m": "MACs"}
_SSH_SWITCHES = {"-4": "AddressFamily=inet", "-6": "AddressFamily=inet6", "-A": "ForwardAgent=yes"}


def set_connection(host: Host, variables: Mapping[str, Any], configured: Mapping[str, Any]) -> None:
    """`configured` has settings from `ansible.cfg`, which a variable overrides.

    Raises `UnusableValueError` if the host is to be reached in a way that hostloom can't honour.
    """
    found = {setting: str(value) for setting, value in configured.items()}
    origins = {setting: f"{setting} in ansible.cfg" for setting in configured}
    table = CONNECTION_VARIABLES
    kind = str(variables.get("ansible_connection", configured.get("connection"))).split(".")[-1]
    for library in _LIBRARIES.get(kind, ()):
        table = table | {f"ansible_{library}_{end}": one for end, one in _OF_A_LIBRARY.items()}
    names = table.keys() & variables
    for name, setting in table.items():
        if name in names and (value := variables[name]) is not None:
            found[setting], origins[setting] = str(value), name
    found = {setting: text for setting, text in found.items() if text}
    host.hostname = found.get("hostname", host.name)
    host.username, host.password = found.get("username"), found.get("password")
    host.platform = found.get("platform")
    host.port = port_of(found.get("port", ""))
    if "port" in found and host.port is None:
        raise UnusableValueError(f"{origins['port']}: {BAD_PORT}")
    for setting in ("hostname", "username"):
        if re.search(r"\s[#;]", found.get(setting, "")):
            why = "holds a comment: in an INI file, give it a line of its own"
            raise UnusableValueError(f"{origins[setting]} {why}")
    for setting, honoured in _HONOURED.items():
        if setting.startswith("become") and found.get("become", "").lower() in _NO:
            continue
        if setting in found and re.split("[./]", found[setting])[-1] not in honoured:
            only = f"only as {' or '.join(honoured)}" if honoured else "not at all"
            raise UnusableValueError(f"hostloom can honour {origins[setting]} {only}")
    common = _extras(found, origins)
    # Ansible gives ssh these arguments ahead of the port and the user, so they win.
    for keyword, value in reversed(list(_ssh_options(found.get("ssh_args", "")))):
        if keyword.lower() == "port":
            host.port = port_of(value)
        elif keyword.lower() == "user":
            host.username = value
    for plugin, option in (("ssh", "sudo_password"), ("cli", "secret")):
        own = {option: found["become_password"]} if "become_password" in found else {}
        if common or own:
            host.connection_options[plugin] = ConnectionOptions(extras=common | own)


def _extras(found: Mapping[str, str], origins: Mapping[str, str]) -> dict[str, Any]:
    options: dict[str, str] = {}
    for setting in ("ssh_args", "ssh_common_args", "ssh_extra_args"):
        try:
            for keyword, value in _ssh_options(found[setting]) if setting in found else ():
                options.setdefault(keyword.lower(), value)  # as for ssh, the first counts
        except (ValueError, getopt.GetoptError):
            why = "has an argument of ssh that hostloom can't honour"
            raise UnusableValueError(f"{origins[setting]} {why}") from None
    for setting, keyword in (("key_file", "identityfile"), ("proxy_command", "proxycommand")):
        if setting in found:
            options[keyword] = f'"{found[setting]}"' if setting == "key_file" else found[setting]
    if "timeout" in found:
        options.setdefault("connecttimeout", found["timeout"])
    extras: dict[str, Any] = {"passphrase": found["passphrase"]} if "passphrase" in found else {}
    if "-f" in options:
        extras["ssh_config"] = options.pop("-f")
    # Host keys are always checked. The nearest to not checking is to accept a new host's.
    checking = options.pop("stricthostkeychecking", found.get("host_key_checking", ""))
    if checking.lower() in (*_NO, "accept-new"):
        extras["host_keys"] = "accept-new"
    if options.get("userknownhostsfile") == "/dev/null":
        del options["userknownhostsfile"]
    return extras | {"ssh_options": options} if options else extras


def _ssh_options(arguments: str) -> Iterator[tuple[str, str]]:
    """The arguments of `ssh` as keywords of its config, and `-F` as itself."""
    flags, rest = getopt.getopt(shlex.split(arguments), "46ACqTtvxb:c:F:i:J:l:m:o:p:")
    if rest:
        raise ValueError
    for flag, value in flags:
        if flag == "-o" or flag in _SSH_SWITCHES:
            keyword, value = re.split(
                r"\s*=\s*|\s+", _SSH_SWITCHES.get(flag, value).strip(), maxsplit=1
            )
            yield keyword, value
        elif value:
            yield _SSH_FLAGS.get(flag, flag), value
