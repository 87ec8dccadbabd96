"""Each report's CPU time and peak memory at 100,000 hosts, against ten times those at 10,000."""

import csv
import gc
import io
import json
import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import replace
from xml.etree import ElementTree

from benchmarks.harness import Row
from hostloom.job.result import JobResult, Wave
from tests.report.results import DIFF, audit_of, failure, result_of, written

SMALL, LARGE = 10_000, 100_000
LINEAR = 1.5  # a heap ten times the size misses the processor's caches more often


def all_different(count: int) -> JobResult:
    """Nothing groups: each host has a diff, a wave, and every other one an error, of its own."""
    hosts = [f"web-{number}" for number in range(count)]
    given = {host: {"diff": f"{DIFF}+key {n * 7919}\n"} for n, host in enumerate(hosts)}
    failures = {host: failure(f"pid {n * 7919} died") for n, host in enumerate(hosts) if n % 2}
    return replace(
        result_of(hosts, failures=failures, withheld={"push": given}),
        changes={"push": {host: "failed" if host in failures else "changed" for host in hosts}},
        waves=[Wave(n, (host,), (host,) * (host in failures)) for n, host in enumerate(hosts, 1)],
    )


def page_hosts(text: str) -> int:
    data = text.partition('type="application/json">')[2].partition("</script>")[0]
    return len(json.loads(data)["columns"][0]["cells"])


# How many hosts a reader of each format finds in it.
READERS: dict[str, Callable[[str], int]] = {
    "table": lambda text: int(text.splitlines()[-1].split()[0].replace(",", "")),
    "json": lambda text: json.loads(text)["totals"]["hosts"],
    "csv": lambda text: sum(1 for _ in csv.DictReader(io.StringIO(text))),
    "junit": lambda text: len(ElementTree.fromstring(text)[1]),
    "html": page_hosts,
}


def seconds(form: str, result: JobResult) -> float:
    gc.collect()
    began = time.process_time()
    written(form, result)
    return time.process_time() - began


def kilobytes(form: str, result: JobResult) -> float:
    """The peak, with the text itself, which is then checked."""
    tracemalloc.start()
    text = written(form, result)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    if READERS[form](text) != len(result.hosts):
        raise AssertionError(f"the {form} report lost hosts")
    return peak / 1000


def rows() -> Iterator[Row]:
    floor = f"10 x {SMALL:,} hosts"
    for name, shape in (("an audit", audit_of), ("all hosts different", all_different)):
        # One size at a time, or the garbage collector would walk the large result for the small.
        found = {}
        for count in (SMALL, LARGE):
            result = shape(count)
            for form in READERS:
                best = min(seconds(form, result) for _ in range(3 if count == SMALL else 2))
                found[form, count] = best, kilobytes(form, result)
        for form in READERS:
            for at, (what, unit) in enumerate((("CPU", "s"), ("memory", "kB"))):
                large, small = found[form, LARGE][at], found[form, SMALL][at]
                work = f"{form}, {name}, {LARGE:,} hosts: {what}"
                yield Row(work, large, floor, small * LARGE / SMALL, within=LINEAR, unit=unit)
