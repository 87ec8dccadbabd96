"""Copy each host's configuration files to a folder, and say which changed since the last backup.

hostloom run examples/backup.py --lab 20 --input folder=backups
"""

from collections import Counter
from pathlib import Path
from urllib.parse import quote

from hostloom import ByHost, Ssh

NTP_CONFIG = {"debian": "/etc/chrony/chrony.conf", "rhel": "/etc/chrony.conf"}


def paths(platform: str, extra_paths: tuple[str, ...] = ()) -> list[str]:
    return ["/etc/resolv.conf", "/etc/ssh/sshd_config", NTP_CONFIG[platform], *extra_paths]


def contents(ssh: Ssh, paths: list[str]) -> dict[str, bytes]:
    return {path: ssh.get(path) for path in paths}


def saved(contents: dict[str, bytes], name: str, folder: Path = Path("backups")) -> list[str]:
    """The files that are new or different. A host that fails keeps its last backup whole."""
    home = folder / f"{quote(name, safe='')}.d"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    changed = []
    for path, content in contents.items():
        copy = home / quote(path.lstrip("/"), safe="")
        if not copy.exists() or copy.read_bytes() != content:
            draft = home / ".draft"
            draft.write_bytes(content)
            draft.replace(copy)
            changed.append(path)
    return changed


def summary(saved: ByHost[list[str]]) -> dict[str, object]:
    changed = Counter(path for paths in saved.values() for path in paths)
    return {"backed up": len(saved), "missed": list(saved.failures), "changed": dict(changed)}
