"""Scopes, gathers, failures, verdicts and connections, on every runner."""

import asyncio
import random
import threading
from dataclasses import dataclass
from typing import Annotated

import pytest

from hostloom import (
    AsyncioRunner,
    Builder,
    ByHost,
    Connection,
    Finding,
    Hook,
    Host,
    Job,
    MemoryCache,
    cache,
    config,
    retry,
    verdict,
)
from tests.job.rig import WAIT, counting_plugin, fleet_of, job_of, statuses


def doubled(number: int) -> int:
    return number * 2


def total(doubled: ByHost[int]) -> int:
    return sum(doubled.values())


def share(doubled: int, total: int) -> float:
    return doubled / total


def test_a_gather_makes_a_stage_and_its_readers_run_per_host(runner):
    result = job_of(fleet_of(3, runner()), doubled, total, share).execute(["share", "total"])
    assert result.ok
    assert dict(result) == {"share": {"h0": 0, "h1": 2 / 6, "h2": 4 / 6}, "total": 6}


def test_outputs_default_to_the_ends(runner):
    assert list(job_of(fleet_of(2, runner()), doubled, total, share).execute()) == ["share"]


def test_a_node_that_reads_no_host_runs_once(runner):
    calls = []

    def base(step: int = 10) -> int:
        calls.append(step)
        return step

    def shifted(base: int, number: int) -> int:
        return base + number

    result = job_of(fleet_of(3, runner()), base, shifted).execute(["base", "shifted"])
    assert (result["base"], result["shifted"], calls) == (10, {"h0": 10, "h1": 11, "h2": 12}, [10])


def test_an_input_that_one_host_supplies_makes_its_reader_per_host(runner):
    def limit(most: int = 5) -> int:
        return most

    result = job_of(fleet_of({"a": {"most": 9}, "b": {}}, runner()), limit).execute()
    assert result["limit"] == {"a": 9, "b": 5}


def test_without_a_fleet_every_node_is_shared():
    async def awaited(doubled: int) -> int:
        return doubled + 1

    assert dict(job_of(None, doubled).execute(inputs={"number": 2})) == {"doubled": 4}
    assert job_of(None, doubled, awaited).execute(inputs={"number": 2})["awaited"] == 5


def test_an_override_replaces_a_node_on_every_host(runner):
    job = job_of(fleet_of(3, runner()), doubled, total, share)
    assert job.execute(["total"], overrides={"doubled": 5})["total"] == 15
    assert job.execute(["share"], overrides={"total": 2})["share"] == {"h0": 0, "h1": 1, "h2": 2}


def test_a_failed_host_keeps_its_outputs_and_leaves_later_stages(runner):
    def inverse(doubled: int) -> float:
        return 1 / doubled

    def seen(inverse: ByHost[float]) -> tuple:
        return list(inverse), {host: one.node for host, one in inverse.failures.items()}

    def late(seen: tuple, name: str) -> str:
        return name

    fleet = fleet_of(3, runner())
    result = job_of(fleet, doubled, inverse, seen, late).execute(["doubled", "seen", "late"])
    failure = result.failures["h0"]
    assert (failure.status, failure.node, result.ok) == ("failed", "inverse", False)
    assert isinstance(failure.error, ZeroDivisionError)
    assert "1 / doubled" in failure.traceback
    assert "hostloom/job" not in failure.traceback
    assert result["doubled"] == {"h0": 0, "h1": 2, "h2": 4}
    assert result["seen"] == (["h1", "h2"], {"h0": "inverse"})
    assert list(result["late"]) == ["h1", "h2"]
    assert not fleet.data.failed_hosts


def test_the_fleets_failed_hosts_and_raise_on_error_are_ignored(runner):
    def inverse(number: int) -> float:
        return 1 / number

    fleet = fleet_of(2, runner())
    fleet.data.failed_hosts.add("h1")
    fleet.config.core.raise_on_error = True
    assert job_of(fleet, inverse).execute()["inverse"] == {"h1": 1}


def test_no_gather_runs_when_no_host_is_left(runner):
    def doubled(number: int) -> int:
        raise OSError("down")

    result = job_of(fleet_of(2, runner()), doubled, total).execute()
    assert (dict(result), result.stopped) == ({}, "no host is left")


def test_a_shared_nodes_error_is_raised_with_the_result_so_far(runner):
    def total(doubled: ByHost[int]) -> int:
        raise KeyError("lost")

    with pytest.raises(KeyError) as caught:
        job_of(fleet_of(2, runner()), doubled, total, share).execute(["doubled", "share"])
    result = caught.value.result
    assert result["doubled"] == {"h0": 0, "h1": 2}
    assert result.shared_failure.node == "total"
    assert statuses(result) == {"h0": "cancelled", "h1": "cancelled"}


def test_a_gather_is_read_only_and_in_inventory_order(concurrent):
    last_done = threading.Event()

    def doubled(number: int) -> int:
        last_done.set() if number == 2 else last_done.wait(WAIT)
        return number

    def order(doubled: ByHost[int]) -> list[str]:
        with pytest.raises(TypeError):
            doubled["h0"] = 1
        return list(doubled)

    assert job_of(fleet_of(3, concurrent()), doubled, order).execute()["order"] == [
        "h0",
        "h1",
        "h2",
    ]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [(False, None), ("too old", "too old"), ("", None), (1, "returned 1, and only True passes")],
)
def test_only_true_passes_a_verdict_and_readers_get_a_bool(runner, answer, reason):
    @verdict
    def fine(number: int) -> bool | str:
        return True if number else answer

    def seen(fine: bool) -> str:
        return repr(fine)

    result = job_of(fleet_of(2, runner()), fine, seen).execute(["fine", "seen"])
    assert dict(result) == {
        "fine": {"h0": False, "h1": True},
        "seen": {"h0": "False", "h1": "True"},
    }
    assert (result.findings, result.failures, result.ok) == (
        [Finding("fine", "h0", reason)],
        {},
        False,
    )


def test_a_hosts_nodes_run_one_at_a_time_by_name():
    order = []

    async def second(name: str) -> None:
        order.append("second")

    async def first(name: str) -> None:
        await asyncio.sleep(0)
        order.append("first")

    def third(name: str) -> None:
        order.append("third")

    job_of(fleet_of(1, AsyncioRunner()), third, second, first).execute()
    assert order == ["first", "second", "third"]


def test_sync_nodes_on_the_loop_share_num_workers_threads():
    def thread(name: str) -> int:
        return threading.get_ident()

    before = threading.active_count()
    used = set(job_of(fleet_of(60, AsyncioRunner(3)), thread).execute()["thread"].values())
    assert len(used) <= 3
    assert threading.get_ident() not in used
    assert threading.active_count() <= before


def test_a_connection_opens_when_first_needed_and_closes_with_the_stage(runner):
    plugin, log = counting_plugin()
    link = Annotated[object, Connection(plugin)]

    def early(name: str) -> None:
        log.append("early")

    def one(link: link, early: None) -> int:
        log.append("one")
        return 1

    def two(link: link, one: int) -> int:
        return one

    def count(two: ByHost[int]) -> int:
        log.append("gather")
        return len(two)

    def last(link: link, count: int) -> None:
        raise OSError

    job_of(fleet_of(1, runner()), early, one, two, count, last).execute()
    assert log == ["early", "open", "one", "close", "gather", "open", "close"]


def test_a_host_parameter_gets_the_host(runner):
    def own(device: Host) -> str:
        return device.name

    assert job_of(fleet_of(2, runner()), own).execute()["own"] == {"h0": "h0", "h1": "h1"}


def test_a_node_that_alters_inventory_data_alters_only_its_own_copy(runner):
    servers = ["a"]

    def grown(servers: list[str], name: str) -> list[str]:
        servers.append(name)
        return servers

    fleet = fleet_of({"x": {"servers": servers}, "y": {"servers": servers}}, runner())
    assert job_of(fleet, grown).execute()["grown"] == {"x": ["a", "x"], "y": ["a", "y"]}
    assert servers == ["a"]


def test_a_frozen_record_that_holds_a_list_is_copied_too(runner):
    @dataclass(frozen=True)
    class Pool:
        servers: list[str]

    def grown(pool: Pool, name: str) -> list[str]:
        pool.servers.append(name)
        return pool.servers

    shared = {"pool": {"servers": []}}
    fleet = fleet_of({"x": shared, "y": shared}, runner())
    assert job_of(fleet, grown).execute()["grown"] == {"x": ["x"], "y": ["y"]}


def test_each_host_gets_its_own_variant(runner):
    @config.when(os="junos")
    def version__junos(number: int) -> str:
        return f"j{number}"

    @config.when(os="eos")
    def version__eos() -> str:
        return "e"

    def versions(version: ByHost[str]) -> list[str]:
        return list(version.values())

    fleet = fleet_of({"a": {"os": "junos", "number": 1}, "b": {"os": "eos"}}, runner())
    builder = Builder().with_functions(version__junos, version__eos, versions)
    assert Job(builder, fleet).execute()["versions"] == ["j1", "e"]
    assert Job(builder.with_config({"os": "eos"}), fleet).execute(["version"])["version"] == "e"


def test_a_cell_of_text_finds_the_variant_for_its_number():
    @config.when(tier=1)
    def size__top() -> str:
        return "large"

    @config.when_not(tier=1)
    def size__rest() -> str:
        return "small"

    result = job_of(
        fleet_of({"a": {"tier": "1"}, "b": {"tier": "2"}}), size__top, size__rest
    ).execute()
    assert result["size"] == {"a": "large", "b": "small"}


def test_hooks_wrappers_and_retries_see_each_hosts_nodes(runner):
    seen, tries = [], []

    class Log(Hook):
        def before_run(self, event):
            seen.append("start")

        def after_node(self, event):
            seen.append(event.node.name)

        def after_run(self, event):
            seen.append(event.results)

    @retry(attempts=2, wait=0)
    def doubled(number: int) -> int:
        tries.append(number)
        if tries.count(number) == 1:
            raise OSError
        return number * 2

    builder = Builder().with_functions(doubled, total).with_hooks(Log())
    builder = builder.with_node_wrappers(lambda node, call, inputs: call() + 1)
    Job(builder, fleet_of(2, runner())).execute()
    assert seen == ["start", "doubled", "doubled", "total", {"total": 5}]


def test_only_marked_nodes_without_a_connection_are_cached(runner):
    plugin, _ = counting_plugin()

    def unmarked(number: int) -> int:
        return number

    @cache()
    def marked(number: int) -> int:
        return number

    @cache()
    def connected(link: Annotated[object, Connection(plugin)]) -> int:
        return 1

    @cache()
    @verdict
    def judged(number: int) -> bool:
        return True

    called = []

    def watch(node, call, inputs):
        called.append(node.name)
        return call()

    builder = Builder().with_functions(unmarked, marked, connected, judged)
    job = Job(builder.with_cache(MemoryCache()).with_node_wrappers(watch), fleet_of(2, runner()))
    first = dict(job.execute())
    called.clear()
    assert dict(job.execute()) == first
    assert set(called) == {"unmarked", "connected", "judged"}


def test_a_short_password_stays_out_of_the_cache_even_within_a_word():
    calls = []

    @cache()
    def line(number: int) -> str:
        calls.append(number)
        return "userxpw1x"

    builder = Builder().with_functions(line).with_cache(MemoryCache())
    job = Job(builder, fleet_of(1, password="pw1"))
    assert job.execute().ok and job.execute().ok
    assert calls == [0, 0]


def test_each_node_that_started_has_its_time_in_any_stage(runner):
    def slow(number: int) -> int:
        threading.Event().wait(0.02)
        return number

    def total(slow: ByHost[int]) -> int:
        return sum(slow.values())

    def share(total: int, number: int) -> float:
        return total / number

    def doubled(share: float) -> float:
        return 2 * share

    times = job_of(fleet_of(2, runner()), slow, total, share, doubled).execute().times
    assert {host: list(own) for host, own in times.items()} == {
        None: ["total"],
        "h0": ["slow", "share"],
        "h1": ["slow", "share", "doubled"],
    }
    assert times["h1"]["slow"] >= 0.02


@pytest.mark.parametrize("seed", range(25))
def test_a_random_job_gives_what_evaluating_it_by_hand_gives(runner, seed):
    chance = random.Random(seed)
    hosts = {f"h{number}": number + 1 for number in range(4)}
    expected, per_host = {"number": hosts, "base": 7}, {"number"}
    scope = {"ByHost": ByHost}
    for index in range(chance.randint(2, 10)):
        name = f"n{chance.randrange(100)}_{index}"
        reads = chance.sample(sorted(expected), chance.randint(1, 2))
        gathered = {read for read in reads if read in per_host and chance.random() < 0.4}
        params = ", ".join(f"{r}: {'ByHost[int]' if r in gathered else 'int'}" for r in reads)
        body = " + ".join(f"sum({r}.values())" if r in gathered else r for r in reads)
        exec(f"def {name}({params}) -> int:\n    return {body} + {index}", scope)
        own = [read for read in reads if read in per_host - gathered]
        common = index + sum(sum(expected[read].values()) for read in gathered)
        common += sum(expected[read] for read in reads if read not in per_host)
        expected[name] = (
            {h: common + sum(expected[r][h] for r in own) for h in hosts} if own else common
        )
        per_host |= {name} if own else set()
    functions = [scope[name] for name in expected if name in scope]
    outputs = chance.sample([f.__name__ for f in functions], 2)
    fleet = fleet_of({name: {"number": number} for name, number in hosts.items()}, runner())
    uses_base = any("base" in f.__annotations__ for f in functions)
    result = job_of(fleet, *functions).execute(outputs, inputs={"base": 7} if uses_base else {})
    assert dict(result) == {name: expected[name] for name in outputs}
