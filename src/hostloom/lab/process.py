"""`LabProcess`: simulated hosts in a child process, where they take none of the client's time."""

import json
import os
import socket
import sys
from contextlib import ExitStack
from dataclasses import astuple
from pathlib import Path

from hostloom.lab.base import BaseLab


class LabProcess(BaseLab):
    """The hosts of a `Lab`, with their `faults` fixed at the start. It dies with its parent."""

    pid: int | None = None

    def _serve(self, listener: socket.socket, running: ExitStack) -> None:
        import subprocess

        # -P and the explicit path: a user's `socket.py` in this folder must not be what it imports.
        command = "import sys; sys.path += sys.argv[1:]; import hostloom.lab.child as c; c.main()"
        child = subprocess.Popen(
            [sys.executable, "-P", "-c", command, os.fspath(Path(__file__).parents[2])],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # Ctrl-C is for the client, which still has hosts to finish
        )
        running.enter_context(child)
        running.callback(child.kill)
        self.pid = child.pid
        settings = {
            "listener": listener.fileno(),
            "count": len(self._hosts),
            "devices": len(self._devices),
            "password": self.password,
            "host_key": self._new_key(),
            "authorized_keys": self._authorized_keys,
            "faults": {name: astuple(h.fault) for name, h in self._machines.items() if h.fault},
            "folder": os.fspath(self._known_hosts.parent),
        }
        assert child.stdin is not None
        child.stdin.write(json.dumps(settings).encode() + b"\n")
        child.stdin.flush()
        # No need to wait for it: connections queue on the socket until it accepts them.
        listener.close()
