"""Algorithms, keepalive and the like, as asyncssh options built once for each distinct choice."""

import fnmatch
import functools
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import asyncssh
from asyncssh import encryption, kex, mac, public_key

from hostloom.connections.openssh.config import HostConfig

# The SSH config's lines that matter here, then whether legacy algorithms are on, then the agent.
ClientSettings = tuple[tuple[tuple[str, tuple[str, ...]], ...], bool, str]

_SWITCHES = {
    "passwordauthentication": "password_auth",
    "pubkeyauthentication": "public_key_auth",
    "kbdinteractiveauthentication": "kbdint_auth",
}
_KEYWORDS = {
    *_SWITCHES,
    *("ciphers", "kexalgorithms", "macs", "hostkeyalgorithms", "pubkeyacceptedalgorithms"),
    *("pubkeyacceptedkeytypes", "preferredauthentications", "compression", "forwardagent"),
    *("serveraliveinterval", "serveralivecountmax", "setenv", "sendenv", "bindaddress"),
    "addressfamily",
}


@dataclass(frozen=True)
class ClientOptions:
    options: asyncssh.SSHClientConnectionOptions  # to be copied for each connection
    key_algorithms: list[str]
    certificate_algorithms: list[str]


def client_settings(settings: HostConfig, legacy: bool, agent: str) -> ClientSettings:
    lines = tuple((key, tuple(words)) for key, words in settings.items() if key in _KEYWORDS)
    return lines, legacy, agent


@functools.lru_cache(maxsize=256)
def client_options(client_settings: ClientSettings) -> ClientOptions:
    lines, legacy, agent = client_settings
    said = {keyword: words[0] for keyword, words in lines}

    def choose(keyword: str, usual: Sequence[bytes], known: Sequence[bytes], *order: str) -> Any:
        first, old = order
        everything = [name.decode() for name in known]
        chosen = [name.decode() for name in usual]
        chosen = _fitting(chosen, first) + chosen + (_fitting(everything, old) if legacy else [])
        if not (chosen := _edit(chosen, everything, said.get(keyword, "+"))):
            raise ValueError(f"{keyword} in the SSH config leaves no algorithm that hostloom has")
        return list(dict.fromkeys(chosen))

    if "pubkeyacceptedkeytypes" in said:
        said.setdefault("pubkeyacceptedalgorithms", said["pubkeyacceptedkeytypes"])
    signatures = (
        public_key.get_default_certificate_algs() + public_key.get_default_public_key_algs(),
        public_key.get_certificate_algs() + public_key.get_public_key_algs(),
        "ssh-ed25519*,ecdsa-sha2-nistp256*,rsa-sha2-512*",
        "ssh-rsa,ssh-dss",
    )
    switches: dict[str, Any] = {name: said.get(key) != "no" for key, name in _SWITCHES.items()}
    options = asyncssh.SSHClientConnectionOptions(
        # Nothing here may read a file: keys, known_hosts and the config are loaded once, by us.
        config=None,
        client_keys=None,
        known_hosts=([], [], []),
        x509_trusted_certs=None,
        x509_trusted_cert_paths=[],
        gss_host=None,
        login_timeout=0,
        encoding=None,
        utf8_decode_errors="replace",
        # OpenSSH's order of key exchanges, post-quantum first. GCM is the cheapest safe cipher.
        kex_algs=choose(
            "kexalgorithms",
            kex.get_default_kex_algs(),
            kex.get_kex_algs(),
            "mlkem768x25519*,mlkem*,sntrup*,curve25519*,ecdh-sha2-nistp256",
            "diffie-hellman-*-sha1",
        ),
        encryption_algs=choose(
            "ciphers",
            encryption.get_default_encryption_algs(),
            encryption.get_encryption_algs(),
            "aes*-gcm@*",
            "aes*-cbc,3des-cbc",
        ),
        mac_algs=choose(
            "macs", mac.get_default_mac_algs(), mac.get_mac_algs(), "hmac-sha2-*-etm@*", "hmac-*"
        ),
        pubkey_signature_algs=choose("pubkeyacceptedalgorithms", *signatures),
        compression_algs="zlib@openssh.com,none" if said.get("compression") == "yes" else (),
        preferred_auth=said.get("preferredauthentications", ()),
        keepalive_interval=said.get("serveraliveinterval", 15),
        keepalive_count_max=int(said.get("serveralivecountmax", 4)) or 1,
        agent_forwarding=agent if said.get("forwardagent") == "yes" else False,
        env=dict(lines).get("setenv", ()),
        send_env=dict(lines).get("sendenv", ()),
        local_addr=(said["bindaddress"], 0) if "bindaddress" in said else None,
        family={"inet": socket.AF_INET, "inet6": socket.AF_INET6}.get(
            said.get("addressfamily", ""), 0
        ),
        **switches,
    )
    host_keys = choose("hostkeyalgorithms", *signatures)
    certificates = [name for name in host_keys if "-cert" in name]
    return ClientOptions(
        options, [name for name in host_keys if name not in certificates], certificates
    )


def _fitting(names: list[str], patterns: str) -> list[str]:
    return [name for pattern in patterns.split(",") for name in fnmatch.filter(names, pattern)]


def _edit(usual: list[str], known: list[str], line: str) -> list[str]:
    """Apply a config line: a list, or `+`, `^` or `-` and a list. Unknown names are skipped."""
    named = _fitting(known, line.lstrip("+^-"))
    if line.startswith("-"):
        return [name for name in usual if name not in named]
    return {"+": usual + named, "^": named + usual}.get(line[:1], named)
