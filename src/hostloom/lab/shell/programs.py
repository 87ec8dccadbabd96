"""The programs that a lab host has. Each returns its output, or raises `Exit`."""

import asyncio
import getopt
import hashlib
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from hostloom.lab.disk import Disk
from hostloom.lab.host import LabHost

_NTP_DIRECTIVES = {
    *("server", "pool", "peer", "driftfile", "makestep", "rtcsync", "logdir", "log", "keyfile"),
    *("allow", "deny", "leapsectz", "maxupdateskew", "minsources", "confdir", "sourcedir", "local"),
}


@dataclass
class Exit(Exception):
    """Ends a program with a status."""

    status: int
    stderr: str = ""
    stdout: str | bytes = ""


@dataclass(frozen=True)
class Invocation:
    """What a program is given: its host, user, files, arguments and input."""

    host: LabHost
    user: str
    disk: Disk
    words: list[str]
    stdin: Callable[[], Awaitable[bytes]]

    def options(self, short: str, *long: str) -> tuple[dict[str, str], list[str]]:
        flags, operands = getopt.gnu_getopt(self.words, short, long)
        return dict(flags), operands

    async def content(self, paths: list[str]) -> bytes:
        return b"".join(map(self.disk.read, paths)) if paths else await self.stdin()

    async def lines(self, paths: list[str]) -> list[str]:
        return (await self.content(paths)).decode(errors="replace").splitlines()

    def only_on(self, platform: str, name: str) -> None:
        if self.host.platform != platform:
            raise Exit(127, f"sh: {name}: command not found")


Program = Callable[[Invocation], Awaitable[str | bytes]]
PROGRAMS: dict[str, Program] = {}


def _program(function: Program) -> Program:
    PROGRAMS[function.__name__.strip("_").replace("_", "-")] = function
    return function


def _lines(lines: Iterable[object]) -> str:
    return "".join(f"{line}\n" for line in lines)


@_program
async def true(call: Invocation) -> str:
    return ""


@_program
async def false(call: Invocation) -> str:
    raise Exit(1)


@_program
async def exit_(call: Invocation) -> str:
    raise Exit(int(call.words[0]))


@_program
async def sleep(call: Invocation) -> str:
    await asyncio.sleep(float(call.words[0]))
    return ""


@_program
async def echo(call: Invocation) -> str:
    return " ".join(call.words[1:]) if call.words[:1] == ["-n"] else " ".join(call.words) + "\n"


@_program
async def printf(call: Invocation) -> str:
    form, *values = call.words
    first, *rest = form.replace("\\n", "\n").replace("\\t", "\t").split("%s")
    text, remaining = "", iter(values)
    for _ in range(0, max(len(values), 1) if rest else 1, len(rest) or 1):
        text += first + "".join(next(remaining, "") + part for part in rest)
    return text


@_program
async def hostname(call: Invocation) -> str:
    return f"{call.host.name}\n"


@_program
async def whoami(call: Invocation) -> str:
    return f"{call.user}\n"


@_program
async def id_(call: Invocation) -> str:
    flags, uid = call.options("un")[0], 0 if call.user == "root" else 1000
    if "-u" in flags:
        return f"{call.user if '-n' in flags else uid}\n"
    return f"uid={uid}({call.user}) gid={uid}({call.user})\n"


@_program
async def uname(call: Invocation) -> str:
    flags = call.options("asnrm")[0] or {"-s": ""}
    facts = {"-s": "Linux", "-n": call.host.name, "-r": call.host.kernel, "-m": "x86_64"}
    return " ".join(fact for flag, fact in facts.items() if flag in flags or "-a" in flags) + "\n"


@_program
async def uptime(call: Invocation) -> str:
    days = 2 + call.host.number * 13 % 200
    return f" 12:00:00 up {days} days,  3:07,  1 user,  load average: 0.08, 0.05, 0.01\n"


@_program
async def nproc(call: Invocation) -> str:
    return "16\n" if call.host.data["role"] == "db" else "4\n"


@_program
async def df(call: Invocation) -> str:
    flags, percent = call.options("hPk", "output=")[0], call.host.disk_percent
    if "--output" in flags:
        return {"pcent": f"Use%\n{percent:3}%\n"}[flags["--output"]]
    scale, unit = (1, "G") if "-h" in flags else (2**20, "")
    sizes = " ".join(f"{size * scale}{unit}" for size in (100, percent, 100 - percent))
    return f"Filesystem Size Used Available Use% Mounted on\n/dev/vda1 {sizes} {percent}% /\n"


@_program
async def cat(call: Invocation) -> bytes:
    return await call.content(call.options("")[1])


@_program
async def tee(call: Invocation) -> bytes:
    (flags, paths), content = call.options("a"), await call.stdin()
    for path in paths:
        call.disk.write(path, content, append="-a" in flags)
    return content


@_program
async def cp(call: Invocation) -> str:
    source, target = call.options("pfa")[1]
    call.disk.write(target, call.disk.read(source))
    return ""


@_program
async def mv(call: Invocation) -> str:
    source, target = call.options("f")[1]
    call.disk.move(source, target)
    return ""


@_program
async def rm(call: Invocation) -> str:
    flags, paths = call.options("f")
    for path in paths:
        if "-f" not in flags or call.disk.is_file(path):
            call.disk.remove(path)
    return ""


@_program
async def touch(call: Invocation) -> str:
    for path in call.options("")[1]:
        call.disk.write(path, b"", append=True)
    return ""


@_program
async def ls(call: Invocation) -> str:
    (path,) = call.options("1")[1] or ["."]
    if not call.disk.is_file(path) and not call.disk.is_folder(path):
        raise Exit(2, f"ls: cannot access '{path}': No such file or directory")
    return _lines([path] if call.disk.is_file(path) else call.disk.names(path))


@_program
async def test(call: Invocation) -> str:
    flag, path = call.words
    file, folder = call.disk.is_file(path), call.disk.is_folder(path)
    raise Exit(int(not {"-e": file or folder, "-f": file, "-d": folder}[flag]))


@_program
async def grep(call: Invocation) -> str:
    flags, (pattern, *paths) = call.options("EFicqv")
    if "-F" in flags:
        pattern = re.escape(pattern)
    elif "-E" not in flags:  # in a basic expression, a backslash turns these on instead of off
        pattern = re.sub(r"\\?[(){}|+?]", lambda found: found[0][1:] or f"\\{found[0]}", pattern)
    search = re.compile(pattern, re.I if "-i" in flags else 0).search
    found = [line for line in await call.lines(paths) if bool(search(line)) != ("-v" in flags)]
    output = "" if "-q" in flags else _lines([len(found)] if "-c" in flags else found)
    raise Exit(int(not found), stdout=output)


@_program
async def head(call: Invocation) -> str:
    count, lines = await _counted(call)
    return _lines(lines[:count])


@_program
async def tail(call: Invocation) -> str:
    count, lines = await _counted(call)
    return _lines(lines[max(len(lines) - count, 0) :])


async def _counted(call: Invocation) -> tuple[int, list[str]]:
    flags, paths = getopt.getopt([re.sub(r"^-(?=\d)", "-n", word) for word in call.words], "n:")
    return int(dict(flags).get("-n", 10)), await call.lines(paths)


@_program
async def wc(call: Invocation) -> str:
    flags, paths = call.options("lc")
    content, (flag,) = await call.content(paths), flags
    return " ".join([str(content.count(b"\n") if flag == "-l" else len(content)), *paths]) + "\n"


@_program
async def sha256sum(call: Invocation) -> str:
    sums = {path: await call.content([path]) for path in call.words} or {"-": await call.stdin()}
    return _lines(f"{hashlib.sha256(data).hexdigest()}  {path}" for path, data in sums.items())


@_program
async def dpkg_query(call: Invocation) -> str:
    call.only_on("debian", "dpkg-query")
    flags, names = call.options("Wf:", "show", "showformat=")
    form = flags.get("-f") or flags.get("--showformat") or "${Package}\t${Version}\n"
    form = form.removeprefix("=").replace("${Package}", "%{NAME}")
    form = form.replace("${Version}", "%{VERSION}")
    return _packages(call.host, names, form, "dpkg-query: no packages found matching {}")


@_program
async def rpm(call: Invocation) -> str:
    call.only_on("rhel", "rpm")
    flags, names = call.options("qa", "qf=", "queryformat=")
    form = (
        flags.get("--qf") or flags.get("--queryformat") or "%{NAME}-%{VERSION}-%{RELEASE}.x86_64\n"
    )
    return _packages(call.host, names, form, "package {} is not installed")


def _packages(host: LabHost, names: list[str], form: str, missing: str) -> str:
    text = ""
    for name in names or sorted(host.packages):
        if name not in host.packages:
            raise Exit(1, missing.format(name), text)
        version, release = host.packages[name], ""
        if host.platform == "rhel":
            version, _, release = version.partition("-")
        line = form.replace("%{NAME}", name).replace("%{VERSION}", version)
        text += line.replace("%{RELEASE}", release).replace("\\n", "\n").replace("\\t", "\t")
    return text


@_program
async def systemctl(call: Invocation) -> str:
    flags, (verb, unit) = call.options("q", "quiet")
    host, unit = call.host, unit.removesuffix(".service")
    if verb in ("is-active", "status"):
        state = host.services.get(unit, "inactive")
        said = f"{state}\n" if verb == "is-active" else f"{unit}.service\n  Active: {state}\n"
        raise Exit(0 if state == "active" else 3, stdout="" if flags else said)
    if unit not in host.services:
        raise Exit(5, f"Failed to {verb} {unit}.service: Unit {unit}.service not found.")
    if verb == "is-enabled":
        return "enabled\n"
    up = "active"
    host.services[unit] = {"start": up, "restart": up, "reload": up, "stop": "inactive"}[verb]
    if unit == host.ntp_service and verb != "stop":
        lines = [line.split() for line in await call.lines([host.ntp_config])]
        lines = [words for words in lines if words and not words[0].startswith("#")]
        sources = [words[1:2] for words in lines if words[0] in ("server", "pool", "peer")]
        if not (sources and all(sources) and all(words[0] in _NTP_DIRECTIVES for words in lines)):
            host.services[unit] = "failed"
            raise Exit(1, f"Job for {unit}.service failed: its configuration is not valid.")
        host.ntp_servers = [server for (server,) in sources]
    return ""


@_program
async def chronyc(call: Invocation) -> str:
    host, (verb,) = call.host, call.options("n")[1]
    if host.services[host.ntp_service] != "active":
        raise Exit(1, stdout="506 Cannot talk to daemon\n")
    first, *others = host.ntp_servers
    return {
        "sources": _lines(["MS Name/IP address", f"^* {first}", *(f"^+ {s}" for s in others)]),
        "tracking": f"Reference ID    : C0000201 ({first})\nLeap status     : Normal\n",
    }[verb]
