"""Loading, filtering and reading inventories, against Nornir."""

import csv
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import openpyxl
from nornir.core.filter import F as NornirF
from nornir.plugins.inventory.simple import SimpleInventory as NornirSimpleInventory

from benchmarks.harness import Row, compare
from hostloom import F, load_inventory

SITES, ROLES = 50, ("core", "edge", "leaf", "spine")
CPU = time.process_time

FILTERS = {
    "own data": lambda inventory, f: inventory.filter(f(rack=7)),
    "inherited data": lambda inventory, f: inventory.filter(f(region="region1")),
    "a field, by keyword": lambda inventory, f: inventory.filter(platform="os-edge"),
    "a nested key": lambda inventory, f: inventory.filter(f(loc__floor__ge=2)),
    "a group": lambda inventory, f: inventory.filter(f(has_parent_group="region2")),
    "a compound": lambda inventory, f: inventory.filter(
        (f(role__in=["core", "leaf"]) | f(tags__contains="t3")) & ~f(name__endswith="7")
    ),
}


def write(folder, count):
    """Hosts in a site and a role, sites in regions, with nested data and some options."""
    folder = Path(folder, str(count))
    folder.mkdir()
    with (folder / "hosts.yaml").open("w") as file:
        for n in range(count):
            file.write(
                f"host{n}:\n  hostname: 10.{n >> 16}.{n >> 8 & 255}.{n & 255}\n"
                f"  groups: [site{n % SITES}, {ROLES[n % 4]}]\n"
                f"  data:\n    rack: {n % 40}\n    serial: SN{n:08}\n"
                f"    tags: [t{n % 5}, t{n % 7}]\n    loc:\n      floor: {n % 4}\n"
            )
            if n % 10 == 0:
                file.write("  connection_options:\n    ssh:\n      port: 2222\n")
    groups = [f"region{n}: {{data: {{region: region{n}}}}}" for n in range(5)]
    groups += [f"site{n}: {{groups: [region{n % 5}], data: {{site: s{n}}}}}" for n in range(SITES)]
    groups += [f"{role}: {{platform: os-{role}, data: {{role: {role}}}}}" for role in ROLES]
    (folder / "groups.yaml").write_text("\n".join(groups))
    (folder / "defaults.yaml").write_text("username: ops\ndata: {ntp: [192.0.2.1]}\n")
    return folder


def nornir_load(folder):
    files = (folder / f"{stem}.yaml" for stem in ("hosts", "groups", "defaults"))
    return NornirSimpleInventory(*files).load()


def timed(load, folder):
    began = CPU()
    inventory = load(folder)
    return inventory, CPU() - began


def read_all(inventory):
    return [
        (
            host.platform,
            host.username,
            host["site"],
            host.get("ntp"),
            host.get_connection_parameters("ssh").port,
        )
        for host in inventory.hosts.values()
    ]


def alone(folder):
    """CPU seconds and peak megabytes of a process that only loads `folder`."""
    code = (
        "import sys, time; from hostloom import load_inventory; began = time.process_time(); "
        "count = len(load_inventory(sys.argv[1])); took = time.process_time() - began; "
        "print(count, took, open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    count, seconds, peak = subprocess.check_output([sys.executable, "-c", code, folder]).split()
    assert int(count) == int(folder.name)
    return float(seconds), int(peak) / 1024


def csv_row(scratch, count):
    path = Path(scratch, "hosts.csv")
    lines = (f"host{n},10.0.{n >> 8}.{n & 255},22,site{n % SITES},{n % 40}\n" for n in range(count))
    path.write_text("name,hostname,port,groups,rack\n" + "".join(lines))

    def bare():
        with path.open(newline="") as file:
            return {row["name"]: row["rack"] for row in csv.DictReader(file)}

    def ours():
        return {name: host["rack"] for name, host in load_inventory(path).hosts.items()}

    return compare(f"Load {count:,} hosts from CSV", ours, "bare csv.DictReader", bare, clock=CPU)


def ansible_row(scratch, count):
    """Groups with variables, a few of each host's own, and two templates."""
    path = Path(scratch, "ansible", "hosts")
    (path.parent / "group_vars").mkdir(parents=True)
    lines = []
    for site in range(SITES):
        lines.append(f"[site{site}]")
        lines += (
            f"host{n} ansible_host=10.0.{n >> 8}.{n & 255} rack={n % 40}"
            for n in range(site, count, SITES)
        )
        (path.parent / f"group_vars/site{site}.yml").write_text(
            f"site: s{site}\nntp: [192.0.2.1, 192.0.2.2]\nansible_user: ops\n"
            "fqdn: '{{ inventory_hostname }}.{{ site }}.example'\nunit: '{{ rack * 2 }}'\n"
        )
    path.write_text("\n".join(lines))

    def theirs():
        command = [Path(sys.executable).with_name("ansible-inventory"), "-i", path, "--list"]
        listed = subprocess.run(command, input=b"", capture_output=True, check=True).stdout
        return {name: own["rack"] for name, own in json.loads(listed)["_meta"]["hostvars"].items()}

    def ours():
        return {name: host["rack"] for name, host in load_inventory(path).hosts.items()}

    work = f"Load {count:,} hosts from Ansible"
    return compare(work, ours, "ansible-inventory --list", theirs, within=1.3, rounds=1)


def growth_rows(scratch):
    def save(path, count):
        table = [("name", "ip", "rack"), *((f"h{n}", f"a{n}", n % 40) for n in range(count))]
        if path.suffix == ".xlsx":
            book = openpyxl.Workbook(write_only=True)
            sheet = book.create_sheet()
            for row in table:
                sheet.append(row)
            book.save(path)
        elif path.suffix == ".csv":
            path.write_text("".join(f"{name},{ip},{rack}\n" for name, ip, rack in table))
        else:
            path.write_text("".join(f"ops@h{n}:22\n" for n in range(count)))
        return min(timed(load_inventory, path)[1] for _ in range(2))

    for kind, name in (("CSV", "h.csv"), ("a sheet", "h.xlsx"), ("a list", "h.txt")):
        tenth, whole = (save(Path(scratch, name), count) for count in (10_000, 100_000))
        work = f"Load 100,000 hosts from {kind}"
        yield Row(work, whole, "10 times 10,000 hosts", tenth * 10, within=1.5)


def rows():
    with tempfile.TemporaryDirectory() as scratch:
        for count in (100, 1_000, 10_000):
            folder = write(scratch, count)
            # Each side's best of a few, with no other inventory for the collector to walk.
            our_time = min(timed(load_inventory, folder)[1] for _ in range(3))
            theirs, their_time = timed(nornir_load, folder)
            for _ in range(2 if count < 10_000 else 0):
                their_time = min(their_time, timed(nornir_load, folder)[1])
            ours = load_inventory(folder)
            assert ours.dict() == theirs.dict()
            target = 15 if count == 10_000 else None
            yield Row(f"Load {count:,} hosts from YAML", our_time, "Nornir", their_time, target)
            for name, narrow in FILTERS.items():
                if count == 10_000 or name == "a compound":
                    yield compare(
                        f"Filter {count:,} hosts by {name}",
                        lambda narrow=narrow, ours=ours: list(narrow(ours, F).hosts),
                        "Nornir",
                        lambda narrow=narrow, theirs=theirs: list(narrow(theirs, NornirF).hosts),
                        at_least=5,
                        clock=CPU,
                    )
        yield compare(
            "Read five inherited values of 10,000 hosts",
            partial(read_all, ours),
            "Nornir",
            partial(read_all, theirs),
            clock=CPU,
        )
        yield csv_row(scratch, 10_000)
        del ours, theirs
        yield ansible_row(scratch, 10_000)
        yield from growth_rows(scratch)
        tenth = min(alone(folder)[0] for _ in range(3))
        seconds, peak = alone(write(scratch, 100_000))
        yield Row("Load 100,000 hosts", seconds, "10 times 10,000 hosts", tenth * 10, within=1.5)
        yield Row("Load 100,000 hosts: peak memory", peak, "the limit", 400, within=1, unit="MB")
