"""Runs through the cache, on each kind of driver."""

import asyncio
import copy
import errno
import importlib
import os
import pickle
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from hostloom import (
    DiskCache,
    Hook,
    MemoryCache,
    OutputCheckError,
    cache,
    check_output,
    extract_fields,
    group,
    inject,
    parameterize,
    pipe_output,
    source,
    step,
    value,
)
from hostloom.graph.caching.fingerprint import Fingerprinter

from .rig import Calls, Shelf, cached, statuses


def octets(bits: int) -> int:
    return bits // 8


def frames(octets: int, mtu: int = 1500) -> int:
    return -(-octets // mtu)


def summary(frames: int, octets: int) -> str:
    return f"{octets} in {frames}"


LINK = octets, frames, summary


def test_a_rerun_calls_only_the_nodes_whose_arguments_differ(build):
    calls = Calls()
    driver = build(cached(*LINK, calls=calls))

    def run(**inputs):
        return driver.execute(["summary"], inputs=inputs)["summary"], calls.take()

    assert run(bits=16_000) == ("2000 in 2", ["frames", "octets", "summary"])
    assert run(bits=16_000) == ("2000 in 2", [])
    assert run(bits=16_000, mtu=9000) == ("2000 in 1", ["frames", "summary"])
    assert run(bits=16_001) == ("2000 in 2", ["octets"])


def test_an_override_is_keyed_by_content_and_never_stored_as_the_nodes_result(build):
    driver = build(cached(*LINK))
    assert driver.execute(["frames"], inputs={"bits": 8}, overrides={"octets": 3001})["frames"] == 3
    assert driver.execute(["frames", "bits"], inputs={"bits": 8}) == {"frames": 1, "bits": 8}


def test_a_prepared_plan_goes_through_the_cache():
    calls = Calls()
    plan = cached(*LINK, calls=calls).build().prepare(["frames"], inputs={"bits": 0})
    assert [plan.run(inputs={"bits": bits})["frames"] for bits in (8, 80_000, 8)] == [1, 7, 1]
    assert calls.take() == ["frames", "frames", "octets", "octets"]


def test_a_failure_is_not_stored_and_names_its_node(build):
    calls = Calls()
    driver = build(cached(*LINK, calls=calls))
    for _ in range(2):
        with pytest.raises(ZeroDivisionError) as raised:
            driver.execute(["summary"], inputs={"bits": 8, "mtu": 0})
        assert raised.value.__notes__ == ["in node 'frames'"]
    assert calls.take() == ["frames", "frames", "octets"]


def capture(seed: int) -> bytes:
    return bytes([seed]) * 100_000


def decoded(capture: bytes) -> bytes:
    return capture.upper() + b"!"


def length(decoded: bytes, extra: int = 0) -> int:
    return len(decoded) + extra


def test_a_run_loads_only_the_hits_nearest_its_outputs(build):
    store = Shelf()
    driver = build(cached(capture, decoded, length, store=store))

    def large_reads(**inputs):
        store.read.clear()
        driver.execute(["length"], inputs={"seed": 1, **inputs})
        return sum(size > 100_000 for size in store.read)

    assert [large_reads(), large_reads(), large_reads(extra=1)] == [0, 0, 1]


def test_hits_that_are_lost_are_computed_when_needed_and_stored_again(build):
    store, calls = Shelf(), Calls()
    driver = build(cached(capture, decoded, length, store=store, calls=calls))
    driver.execute(["length"], inputs={"seed": 1})
    calls.take()
    store.lose_large_entries()
    assert driver.execute(["length"], inputs={"seed": 1, "extra": 1}) == {"length": 100_002}
    assert calls.take() == ["capture", "decoded", "length"]
    assert len(driver.execute(["decoded"], inputs={"seed": 1})["decoded"]) == 100_001
    assert calls.take() == []


def test_a_long_chain_of_lost_hits_is_no_limit(write):
    lines = [f"def n{i + 1}(n{i}: bytes) -> bytes: return n{i}[1:] + b'a'" for i in range(1200)]
    store = Shelf()
    driver = cached(write("chain", "\n".join(lines)), store=store).build()
    driver.execute(["n1200"], inputs={"n0": bytes(20_000)})
    store.lose_large_entries()
    assert driver.execute(["n1200"], inputs={"n0": bytes(20_000)})["n1200"].count(b"a") == 1200


def test_a_lost_hit_is_never_computed_from_arguments_that_have_since_changed():
    def a_dump(vlans: list) -> str:
        return repr(vlans) * 10_000

    def b_pruned(vlans: list) -> int:
        return vlans.pop()

    @cache(behavior="recompute")
    def c_head(a_dump: str, b_pruned: int) -> str:
        return a_dump[:6]

    store = Shelf()
    driver = cached(a_dump, b_pruned, c_head, store=store).build()
    assert driver.execute(["c_head"], inputs={"vlans": [1, 2]}) == {"c_head": "[1, 2]"}
    store.lose_large_entries()
    with pytest.raises(RuntimeError, match="needed 'a_dump' again"):
        driver.execute(["c_head"], inputs={"vlans": [1, 2]})
    assert driver.execute(["c_head"], inputs={"vlans": [1, 2]}) == {"c_head": "[1, 2]"}


@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: b"\xff" + data, str])
def test_what_a_store_gives_back_damaged_is_a_miss(damage):
    store = Shelf()
    driver = cached(capture, decoded, length, store=store).build()
    first = driver.execute(["length", "capture"], inputs={"seed": 1})
    store.entries = {key: damage(data) for key, data in store.entries.items()}
    assert driver.execute(["length", "capture"], inputs={"seed": 1}) == first


def test_a_full_disk_does_not_fail_the_run(build):
    class Full(Shelf):
        def set(self, key, value):
            raise OSError(errno.ENOSPC, "No space left on device")

    assert build(cached(*LINK, store=Full())).execute(["frames"], inputs={"bits": 8})["frames"] == 1


def test_a_computed_value_is_freed_after_its_last_reader():
    alive = []

    def peers() -> set:
        return {1}

    def counted(peers: set) -> int:
        alive.append(weakref.ref(peers))
        return len(peers)

    class Probe(Calls):
        def __call__(self, node, call, inputs):
            return alive[0]() is None if node.name == "freed" else call()

    def freed(counted: int) -> bool: ...

    assert cached(peers, counted, freed, calls=Probe()).build().execute(["freed"])["freed"]


@pytest.mark.parametrize("sync_nodes", ["thread", "inline"])
def test_async_nodes_are_cached_and_still_await_together(sync_nodes):
    arrived = []

    @cache(ignore=("barrier",))
    @parameterize(left={"side": value("l")}, right={"side": value("r")})
    async def half(side: str, barrier: asyncio.Barrier) -> str:
        arrived.append(side)
        await barrier.wait()
        return side

    def both(left: str, right: str) -> str:
        return left + right

    driver = cached(half, both).build_async(sync_nodes=sync_nodes)
    for parties in (2, 1):
        run = driver.execute(["both"], inputs={"barrier": asyncio.Barrier(parties)})
        assert asyncio.run(run) == {"both": "lr"}
    # On threads, one half may see the other's change to `arrived` as it is stored, and run again.
    assert sorted(arrived) == ["l", "r"] or (sync_nodes == "thread" and len(arrived) == 3)


@pytest.mark.parametrize("sync_nodes", ["thread", "inline"])
def test_a_plain_node_gets_the_lost_result_of_an_async_one(sync_nodes):
    async def decoded(seed: int) -> bytes:
        return bytes(50_000)

    store = Shelf()
    driver = cached(decoded, length, store=store).build_async(sync_nodes=sync_nodes)
    asyncio.run(driver.execute(["length"], inputs={"seed": 1}))
    store.lose_large_entries()
    again = driver.execute(["length"], inputs={"seed": 1, "extra": 1})
    assert asyncio.run(again) == {"length": 50_001}


def test_the_async_driver_keeps_the_store_off_its_loop():
    threads = set()

    class Watched(Shelf):
        def get(self, key):
            threads.add(threading.current_thread())

        def set(self, key, value):
            self.get(key)

    driver = cached(*LINK, store=Watched()).build_async()
    asyncio.run(driver.execute(["summary"], inputs={"bits": 8}))
    assert threads and threading.current_thread() not in threads


def test_hooks_see_each_nodes_status_arguments_and_result(build):
    seen = []

    class Log(Hook):
        def before_node(self, event):
            seen.append(event.cache)

        def after_node(self, event):
            seen.append((event.node.name, event.cache, dict(event.inputs), event.result))

    @cache(behavior="recompute")
    def bits() -> int:
        return 8

    driver = build(cached(bits, octets, frames).with_hooks(Log()))
    for status in ("miss", "hit"):
        seen.clear()
        driver.execute(["frames"])
        assert seen == [
            *("uncacheable", ("bits", "uncacheable", {}, 8)),
            *(status, ("octets", status, {"bits": 8}, 1)),
            *(status, ("frames", status, {"octets": 1}, 1)),
        ]


def test_what_a_wrapper_returns_is_stored_and_wrappers_are_no_part_of_the_key():
    builder = cached(octets)
    wrapped = builder.with_node_wrappers(lambda node, call, inputs: call() + 100)
    for each in (wrapped, builder):
        assert each.build().execute(["octets"], inputs={"bits": 8}) == {"octets": 101}


def test_a_hit_is_never_a_way_past_a_check():
    def checked(limit):
        @check_output(range=(0, limit))
        def loss() -> float:
            return 7

        return loss

    store = MemoryCache()
    lenient = cached(checked(10), store=store)
    assert lenient.build().execute(["loss"]) == {"loss": 7}
    assert statuses(lenient.build(), ["loss"]) == {"loss": "hit"}
    for strict in (cached(checked(5), store=store), lenient.with_output_type_checks()):
        with pytest.raises(OutputCheckError):
            strict.build().execute(["loss"])


def test_rows_groups_pipes_and_fields_are_cached_by_what_they_bind(build):
    def scaled(value: int, by: int) -> int:
        return value * by

    def functions(rate, by, extra):
        @parameterize(fast={"rate": value(rate)}, slow={"rate": value(1)})
        def speed(rate: int) -> int:
            return rate

        @extract_fields({"total": int, "count": int})
        @inject(parts=group(source("fast"), source("slow"), value(extra)))
        def totals(parts: list[int]) -> dict:
            return {"total": sum(parts), "count": len(parts)}

        @pipe_output(step(scaled, by=by))
        @cache(ignore=("value",))
        def load(total: int, count: int, value: int = 0) -> int:
            return total + count

        return speed, totals, load

    store, calls = MemoryCache(), Calls()

    def run(*bound):
        driver = build(cached(*functions(*bound), store=store, calls=calls))
        return driver.execute(["load"])["load"], len(calls.take())

    answers = [run(10, 2, 0), run(10, 2, 0), run(20, 2, 0), run(10, 3, 0), run(10, 2, 1)]
    assert answers == [(28, 5), (28, 0), (48, 4), (42, 1), (30, 3)]


def test_threads_share_a_cached_driver(tmp_path):
    driver = cached(*LINK, store=DiskCache(tmp_path / "store", max_bytes=4000)).build()

    def run(number):
        return driver.execute(["summary"], inputs={"bits": number % 20 * 8 + 8})["summary"]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(run, range(300))) == [f"{n % 20 + 1} in 1" for n in range(300)]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copied_driver_shares_a_folder_and_not_a_memory(clone, tmp_path):
    for store, status in ((DiskCache(tmp_path / "store"), "hit"), (MemoryCache(), "miss")):
        driver = cached(octets, store=store).build()
        driver.execute(["octets"], inputs={"bits": 8})
        assert statuses(clone(driver), ["octets"], inputs={"bits": 8}) == {"octets": status}


ROUTES = """
    import dataclasses, enum, ipaddress
    class Kind(enum.Enum): STATIC = 1
    @dataclasses.dataclass(frozen=True)
    class Route:
        to: object
        kind: Kind = Kind.STATIC
    def routes(nets: list) -> list: return [Route(ipaddress.ip_network(n)) for n in sorted(nets)]
    def size(routes: list) -> int: return sum(r.to.num_addresses for r in routes) + {}
    def said(size: int) -> str: return f"{{size}} addresses"
"""
NETS = {"nets": ["10.0.0.0/30", "10.0.1.0/31", "10.0.2.0/32"]}


def test_a_rebuilt_driver_misses_on_the_edited_node_and_the_old_one_keeps_its_results(write):
    calls = Calls()
    module = write("routing", ROUTES.format(0))
    old = cached(module, calls=calls).build()
    assert old.execute(["said"], inputs=NETS) == {"said": "7 addresses"}
    calls.take()
    write("next", ROUTES.format(100), load=False)
    os.replace(write.folder / "next.py", module.__file__)
    importlib.reload(module)
    assert old.rebuild().execute(["said"], inputs=NETS) == {"said": "107 addresses"}
    assert calls.take() == ["said", "size"]
    assert old.execute(["said"], inputs=NETS) == {"said": "7 addresses"}


def test_another_process_hits_what_this_one_stored(write, tmp_path):
    driver = cached(write("routing", ROUTES.format(0)), store=DiskCache(tmp_path / "store")).build()
    driver.execute(["said"], inputs=NETS)
    script = (
        "import pickle, sys\n"
        "driver, inputs = pickle.load(sys.stdin.buffer)\n"
        "print(*(one.status for one in driver.explain_cache(['said'], inputs=inputs).values()))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script], input=pickle.dumps((driver, NETS)), cwd=write.folder
    )
    assert printed.split() == [b"hit"] * 3


def test_a_result_is_not_read_again_for_each_of_its_fields(monkeypatch):
    names = [f"port{number}" for number in range(50)]

    @extract_fields(dict.fromkeys(names, int))
    def speeds() -> dict:
        return dict.fromkeys(names, 10)

    read, fingerprint = [], Fingerprinter.fingerprint

    def noting(reader, value, **options):
        read.append(type(value))
        return fingerprint(reader, value, **options)

    monkeypatch.setattr(Fingerprinter, "fingerprint", noting)
    assert cached(speeds).build().execute(names) == speeds()
    assert read.count(dict) == 1


def test_a_field_that_a_running_node_has_altered_is_not_stored():
    @extract_fields({"mtu": int})
    async def port() -> dict:
        return {"mtu": 1500}

    async def jumbo(port: dict) -> None:
        port["mtu"] = 9000
        await asyncio.sleep(0)

    store = MemoryCache()
    both = cached(port, jumbo, store=store).build_async(sync_nodes="inline")
    assert asyncio.run(both.execute(["jumbo", "mtu"]))["mtu"] == 9000
    alone = cached(port, store=store).build_async(sync_nodes="inline")
    assert asyncio.run(alone.execute(["mtu"])) == {"mtu": 1500}
