"""A job on lab hosts of which one in ten is faulty, with fewer descriptors than workers.

    python -m benchmarks.soak [HOSTS] [--descriptors N] [--deadline SECONDS] [--runner NAME]

Prints its figures as JSON. Fails if a host has the wrong status, or if anything is left behind.
"""

import argparse
import gc
import itertools
import json
import resource
import sys
import threading
import time

import asyncssh
import psutil

from benchmarks.ssh_clients import peak_megabytes
from hostloom import (
    AsyncioRunner,
    Builder,
    Fault,
    Fleet,
    Job,
    LabProcess,
    RunOptions,
    Ssh,
    ThreadedRunner,
)

STATUSES = {"slow": None, "hung": "timed_out", "refusing": "failed", "dropping": "failed"}


def name_on_a_thread(ssh: Ssh) -> str:
    ssh.run("uptime")
    return ssh.run("hostname").stdout.strip()


async def name_on_the_loop(ssh: Ssh) -> str:
    await ssh.arun("uptime")
    return (await ssh.arun("hostname")).stdout.strip()


RUNNERS = {
    "asyncio": (AsyncioRunner, name_on_the_loop),
    "threaded": (ThreadedRunner, name_on_a_thread),
}


def held():
    gc.collect()
    connections = (each for each in gc.get_objects() if type(each) is asyncssh.SSHClientConnection)
    # The loop that carries connections, and its small pool, last as long as the process.
    threads = {each for each in threading.enumerate() if not each.name.startswith("hostloom-ssh")}
    return {
        "sockets": len(psutil.Process().net_connections("tcp")),
        "descriptors": psutil.Process().num_fds(),
        "threads": len(threads),
        "connections": sum(1 for _ in connections),
    }


def soak(hosts, descriptors, deadline, runner):
    names = [f"host{number:04}" for number in range(1, hosts + 1)]
    kinds = dict(zip(names[9::10], itertools.cycle(STATUSES)))
    faults = {name: Fault(kind, on="uptime") for name, kind in kinds.items()}
    make_runner, node = RUNNERS[runner]
    with LabProcess(hosts, faults=faults) as lab:
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, hard))
        builder, output = Builder().with_functions(node), node.__name__
        fleet = Fleet(lab.inventory(), make_runner(descriptors + descriptors // 4))
        Job(builder, fleet.filter(name=names[0])).execute([output])  # starts what lasts for good
        before = held()

        began, cpu = time.monotonic(), time.process_time()
        result = Job(builder, fleet).execute([output], run_options=RunOptions(timeout=deadline))
        figures = {"seconds": time.monotonic() - began, "cpu": time.process_time() - cpu}

        expected = {name: STATUSES[kind] for name, kind in kinds.items() if STATUSES[kind]}
        wrong = {
            name: result.failures.get(name)
            for name in names
            if getattr(result.failures.get(name), "status", None) != expected.get(name)
            or result[output].get(name) != (None if name in expected else name)
        }
        if wrong:
            sys.exit(f"{len(wrong)} hosts ended wrongly, such as {list(wrong.items())[:3]}")
        # A thread that is past its deadline ends at its next checkpoint, after the run has.
        patience = time.monotonic() + 10
        while any((after := held())[what] > count for what, count in before.items()):
            if time.monotonic() > patience:
                sys.exit(f"before the run there were {before}, and after it {after}")
            time.sleep(0.1)
    return {**figures, "failures": len(result.failures), "megabytes": peak_megabytes()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hosts", type=int, nargs="?", default=5000)
    parser.add_argument("--descriptors", type=int, default=1024)
    parser.add_argument("--deadline", type=float, default=45)
    parser.add_argument("--runner", choices=RUNNERS, default="asyncio")
    print(json.dumps(soak(**vars(parser.parse_args()))))
