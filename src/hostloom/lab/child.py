"""The child's side of `LabProcess`: serve until standard input closes."""

import asyncio
import json
import resource
import shutil
import socket
import sys
from contextlib import suppress

from hostloom.lab.faults import Fault
from hostloom.lab.lab import Lab
from hostloom.lab.machine import LabMachine
from hostloom.lab.server import serve


def main() -> None:
    if not (line := sys.stdin.readline()):
        return
    settings = json.loads(line)
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):  # macOS has no hard limit, yet refuses an unlimited one
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if hard > 0 else 10_240, hard))
    faults = {name: Fault(*fields) for name, fields in settings["faults"].items()}
    devices, password = settings["devices"], settings["password"]
    lab = Lab(settings["count"], devices=devices, faults=faults, password=password)
    hosts: dict[str, LabMachine] = {**lab.hosts, **lab.devices}
    listener = socket.socket(fileno=settings["listener"])
    orphaned = asyncio.to_thread(sys.stdin.read)
    asyncio.run(serve(listener, hosts, settings["host_key"], settings["authorized_keys"], orphaned))
    shutil.rmtree(settings["folder"], ignore_errors=True)  # the parent was killed before it could
