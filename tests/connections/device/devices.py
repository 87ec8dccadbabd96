"""fakenos devices on loopback. They have its own commands, and a configuration mode of ours."""

import threading
from contextlib import contextmanager

from fakenos.core.nos import Nos
from fakenos.plugins.nos import nos_plugins
from fakenos.plugins.servers.ssh_server_paramiko import ParamikoSshServer
from fakenos.plugins.shell.cmd_shell import CMDShell

from tests import fakenos_race
from tests.openssh import free_port


class Device:
    """`heard` is every line typed at it. `respond` answers one, or leaves it to fakenos."""

    def __init__(self):
        self.heard, self.running, self.sessions = [], [], 0
        self.busy, self.release = threading.Event(), threading.Event()

    @contextmanager
    def serving(self, folder):
        fakenos_race.mend()
        device = self

        class Shell(CMDShell):
            mode = None

            def preloop(self):
                device.sessions += 1
                self.candidate = []
                self.prompt = device.first_prompt

            def onecmd(self, line):
                device.heard += [line] if line else []
                if line == "exit" and not self.mode:
                    return True
                if (said := device.respond(self, line)) is None:
                    return super().onecmd(line)
                self.writeline(said)
                return False

        self.port, self.known_hosts = free_port(), folder / "known_hosts"
        server = ParamikoSshServer(
            Shell,
            Nos(filename=nos_plugins[self.platform]),
            {},
            self.port,
            "admin",
            "s3cret-pw",
            shell_configuration={"base_prompt": "r1"},
            timeout=0.1,
            watchdog_interval=0.05,
        )
        self.known_hosts.write_text(
            f"[127.0.0.1]:{self.port} ssh-rsa {server._ssh_server_key.get_base64()}\n"
        )
        server.start()
        server._socket.listen()  # its own thread gets to that only later
        try:
            yield self
        finally:
            self.release.set()
            server.stop()

    def login(self, **extras):
        return {
            "hostname": "127.0.0.1",
            "port": self.port,
            "username": "admin",
            "password": "s3cret-pw",
            "platform": self.platform,
            "extras": {"known_hosts": self.known_hosts, **extras},
        }


class Ios(Device):
    platform, first_prompt = "cisco_ios", "r1>"
    secret = None

    def respond(self, shell, line):
        def go(prompt, mode=None, said=""):
            shell.prompt, shell.mode = prompt, mode
            return said

        match shell.mode, line.split():
            case None, ["enable"] if self.secret:
                return go("Password: ", "secret")
            case "secret", _:
                return go("r1#") if line == self.secret else go("r1>", said="% Bad secrets")
            case None, ["configure", "terminal"] if shell.prompt.endswith("#"):
                return go(shell.prompt.replace("#", "(config)#"), "config")
            case None, ["write", "mem"]:
                return "% Error opening nvram" if "full" in self.running else "[OK]"
            case None, ["hang"]:
                self.busy.set()
                self.release.wait()
                return "late"
            case None, ["log"]:
                return "one\ntwo\nthree\nfour\nr1>typed é\n% Invalid input, long ago\nlast"
            case None, ["clear"]:
                return go("Clear counters [confirm]", "question")
            case "question", _:
                return go("r1>", said="cleared")
            case None, ["changeto"]:
                return go("r1(other)>")
            case "config", ["hostname", name]:
                return go(f"{name}(config)#", "config")
            case "config", ["end"]:
                return go(shell.prompt.replace("(config)", ""))
            case "config", ["bad", *_]:
                return "   ^\n% Invalid input detected at '^' marker."
            case "config", ["clash"]:
                return "% 10.0.0.0 overlaps with Vlan1"
            case "config" | "banner", [_, *_]:
                self.running.append(line)
                if "^C" in line:
                    return (
                        go("", "banner") if shell.mode == "config" else go("r1(config)#", "config")
                    )
                return "% Warning: use /31 mask cautiously" if line == "odd" else ""
        return None


class Junos(Device):
    platform, first_prompt = "juniper_junos", "admin@r1> "

    def respond(self, shell, line):
        match shell.mode, line.split():
            case None, ["set", "cli", "complete-on-space", _]:
                return "Disabling complete-on-space"
            case None, ["set", "cli", setting, size]:
                return f"{setting.replace('-', ' ').capitalize()} set to {size}"
            case None, ["configure", "exclusive"]:
                shell.prompt, shell.mode = "\r\n[edit]\r\nadmin@r1# ", "config"
                return "Entering configuration mode"
            case "config", ["exit", *_]:
                shell.prompt, shell.mode, shell.candidate = self.first_prompt, None, []
                return "Exiting configuration mode"
            case "config", ["commit"] if "set odd" in shell.candidate:
                return "error: configuration check-out failed"
            case "config", ["commit"]:
                self.running += shell.candidate
                return "commit complete"
            case "config", ["set", *_]:
                shell.candidate.append(line)
                return ""
            case "config", [_, *_]:
                return "   ^\nsyntax error."
        return None
