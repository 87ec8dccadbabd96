"""One policy for a fleet of Debian and Red Hat hosts. Each host's `platform` picks its variants.

hostloom run examples/compliance.py --lab 100 --report compliance.html
"""

from hostloom import Ssh, config, verdict

# Collecting


@config.when(platform="debian")
async def openssl__debian(ssh: Ssh) -> str:
    return (await ssh.arun(["dpkg-query", "-W", "-f=${Version}", "openssl"])).stdout


@config.when(platform="rhel")
async def openssl__rhel(ssh: Ssh) -> str:
    return (await ssh.arun(["rpm", "-q", "--qf", "%{VERSION}", "openssl"])).stdout


async def time_sources(ssh: Ssh) -> list[str]:
    """The servers that chrony uses now; none if it isn't running."""
    lines = (await ssh.arun("chronyc sources", check=False)).stdout.splitlines()
    return [line.split()[1] for line in lines if line.startswith("^")]


async def sshd_settings(ssh: Ssh) -> dict[str, str]:
    text = (await ssh.arun("cat /etc/ssh/sshd_config", sudo=True)).stdout
    pairs = [line.lower().split(maxsplit=1) for line in text.splitlines()]
    # sshd takes the first value of each keyword.
    return dict(pair for pair in reversed(pairs) if len(pair) == 2 and not pair[0].startswith("#"))


# Judging. These take plain values, so a test of the policy needs no host.


@verdict
def openssl_supported(openssl: str, oldest_openssl: int = 3) -> bool | str:
    return int(openssl.split(".")[0]) >= oldest_openssl or f"OpenSSL {openssl} is too old"


@verdict
def time_is_ours(
    time_sources: list[str], ntp_servers: tuple[str, ...] = ("ntp1.example.net", "ntp2.example.net")
) -> bool | str:
    if not time_sources:
        return "the clock is not synchronised"
    strangers = [source for source in time_sources if source not in ntp_servers]
    return not strangers or f"takes its time from {', '.join(strangers)}"


@verdict
def root_locked_out(sshd_settings: dict[str, str]) -> bool | str:
    setting = sshd_settings.get("permitrootlogin", "unset")
    return setting == "no" or f"PermitRootLogin is {setting}"
