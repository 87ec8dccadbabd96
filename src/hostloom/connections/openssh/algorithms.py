"""Which algorithms are offered to a host, and in what order.

The names are listed here because asyncssh has no public list of its own, and its notation can't
combine our order, `legacy_algorithms` and a line of the SSH config.
"""

import fnmatch
import functools
from typing import Any, NamedTuple

import asyncssh


class _Names(NamedTuple):
    option: str  # asyncssh's
    usual: str  # the best first
    legacy: str
    on_request: str = ""  # only if the SSH config names them


# OpenSSH's order of key exchanges, post-quantum first. GCM is the cheapest safe cipher.
_KEY_EXCHANGES = _Names(
    "kex_algs",
    """mlkem768x25519-sha256 mlkem1024nistp384-sha384 mlkem768nistp256-sha256
    sntrup761x25519-sha512 sntrup761x25519-sha512@openssh.com curve25519-sha256
    curve25519-sha256@libssh.org ecdh-sha2-nistp256 curve448-sha512 ecdh-sha2-nistp384
    ecdh-sha2-nistp521 ecdh-sha2-1.3.132.0.10 diffie-hellman-group-exchange-sha256
    diffie-hellman-group14-sha256 diffie-hellman-group15-sha512 diffie-hellman-group16-sha512
    diffie-hellman-group17-sha512 diffie-hellman-group18-sha512
    diffie-hellman-group14-sha256@ssh.com diffie-hellman-group14-sha1""",
    "diffie-hellman-group-exchange-sha1 diffie-hellman-group1-sha1",
    """rsa2048-sha256 rsa1024-sha1 diffie-hellman-group-exchange-sha512@ssh.com
    diffie-hellman-group16-sha512@ssh.com diffie-hellman-group18-sha512@ssh.com""",
)
_CIPHERS = _Names(
    "encryption_algs",
    """aes256-gcm@openssh.com aes128-gcm@openssh.com chacha20-poly1305@openssh.com aes256-ctr
    aes192-ctr aes128-ctr""",
    "aes256-cbc aes192-cbc aes128-cbc 3des-cbc",
    "blowfish-cbc cast128-cbc seed-cbc@ssh.com arcfour256 arcfour128 arcfour",
)
_MACS = _Names(
    "mac_algs",
    """hmac-sha2-256-etm@openssh.com hmac-sha2-512-etm@openssh.com umac-64-etm@openssh.com
    umac-128-etm@openssh.com hmac-sha1-etm@openssh.com umac-64@openssh.com umac-128@openssh.com
    hmac-sha2-256 hmac-sha2-512 hmac-sha1 hmac-sha256-2@ssh.com hmac-sha224@ssh.com
    hmac-sha256@ssh.com hmac-sha384@ssh.com hmac-sha512@ssh.com""",
    """hmac-md5-etm@openssh.com hmac-sha1-96-etm@openssh.com hmac-md5-96-etm@openssh.com hmac-md5
    hmac-sha2-256-96 hmac-sha2-512-96 hmac-sha1-96 hmac-md5-96""",
)
_KEY_TYPES = """ssh-ed25519 ecdsa-sha2-nistp256 rsa-sha2-512 rsa-sha2-256 ecdsa-sha2-nistp384
    ecdsa-sha2-nistp521 ssh-ed448 sk-ssh-ed25519@openssh.com sk-ecdsa-sha2-nistp256@openssh.com
    sk-ecdsa-sha2-nistp384@openssh.com webauthn-sk-ecdsa-sha2-nistp256@openssh.com
    webauthn-sk-ecdsa-sha2-nistp384@openssh.com ecdsa-sha2-1.3.132.0.10"""
_OTHER_KEY_TYPES = """ ssh-mldsa44-ed25519-cert ssh-mldsa87-p384-cert ssh-mldsa44-ed25519
    ssh-mldsa87-p384 ssh-rsa-sha224@ssh.com ssh-rsa-sha256@ssh.com ssh-rsa-sha384@ssh.com
    ssh-rsa-sha512@ssh.com"""
_SIGNATURES = _Names(
    "server_host_key_algs",
    "".join(f"{name.partition('@')[0]}-cert-v01@openssh.com " for name in _KEY_TYPES.split())
    + _KEY_TYPES
    + _OTHER_KEY_TYPES,
    "ssh-rsa ssh-dss",
    "ssh-rsa-cert-v01@openssh.com",
)
_BY_KEYWORD = {
    "kexalgorithms": _KEY_EXCHANGES,
    "ciphers": _CIPHERS,
    "macs": _MACS,
    "hostkeyalgorithms": _SIGNATURES,
    "pubkeyacceptedalgorithms": _SIGNATURES,
}


@functools.lru_cache(maxsize=256)
def algorithms(keyword: str, line: str, legacy: bool) -> tuple[str, ...]:
    """What to offer, given the SSH config's `line` for `keyword`, which may be empty.

    A line is a list of patterns, or `+`, `^` or `-` and a list. Unknown names are skipped.
    """
    names = _BY_KEYWORD[keyword]
    usual = names.usual.split() + (names.legacy.split() if legacy else [])
    known = " ".join(names[1:]).split()
    named = [name for each in line.lstrip("+^-").split(",") for name in fnmatch.filter(known, each)]
    chosen = {
        "": usual,
        "+": usual + named,
        "^": named + usual,
        "-": [name for name in usual if name not in named],
    }.get(line[:1], named)
    if not (offered := _installed(names.option, tuple(dict.fromkeys(chosen)))):
        raise ValueError(f"{keyword} in the SSH config leaves no algorithm that hostloom has")
    return offered


def _installed(option: str, names: tuple[str, ...]) -> tuple[str, ...]:
    """Those that asyncssh has here. Some need libraries that it may not find."""
    choice: dict[str, Any] = {option: names}
    try:
        asyncssh.SSHClientConnectionOptions(**READ_NO_FILES, **choice)
    except ValueError:
        half = len(names) // 2
        return _installed(option, names[:half]) + _installed(option, names[half:]) if half else ()
    return names


# Left to itself, asyncssh would read these for every connection.
READ_NO_FILES: dict[str, Any] = {
    "client_keys": None,
    "x509_trusted_certs": None,
    "x509_trusted_cert_paths": [],
    "gss_host": None,
}
