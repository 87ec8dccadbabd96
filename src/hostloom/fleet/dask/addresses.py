"""Which of a cluster's addresses hosts, and so their credentials, may be sent through."""

from ipaddress import ip_address
from urllib.parse import urlsplit

_PRIVATE_SCHEMES = ("tls", "wss", "inproc")


def require_private(address: str, role: str) -> None:
    """Raise ValueError unless traffic to `address` is encrypted or stays on this machine."""
    try:
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
        if parts.scheme in _PRIVATE_SCHEMES or _is_loopback(parts.hostname or ""):
            return
    except ValueError:
        raise ValueError(f"{address!r} is not an address such as tls://host:8786") from None
    raise ValueError(
        f"the Dask {role} at {address} is neither on loopback nor behind TLS, and hosts travel "
        "with their credentials: give the cluster tls:// addresses, or host='127.0.0.1'"
    )


def _is_loopback(host: str) -> bool:
    """No name is looked up: the answer could differ by the time that Dask connects."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
