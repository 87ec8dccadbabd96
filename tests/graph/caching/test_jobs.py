"""The cache in a job, on each runner."""

from typing import Annotated

import pytest

pytest.importorskip("pydantic")
pytest.importorskip("asyncssh")

from pydantic import SecretStr

from hostloom import ByHost, Connection, DiskCache, Hook, Host, Job, cache, verdict
from tests.job.rig import RUNNERS, counting_plugin, fleet_of

from .rig import Calls, cached


@pytest.fixture(params=list(RUNNERS))
def runner(request):
    return RUNNERS[request.param]()


def test_only_marked_nodes_are_cached_and_never_a_verdict_or_one_with_a_connection(runner):
    plugin, _ = counting_plugin()

    @cache
    def vlan(number: int) -> int:
        return number + 100

    def unmarked(vlan: int) -> int:
        return vlan

    @cache
    def asked(unmarked: int, link: Annotated[object, Connection(plugin)]) -> int:
        return unmarked

    @cache
    def dialled(host: Host, asked: int) -> int:
        host.get_connection(plugin, None)
        return asked

    @verdict
    @cache
    def fine(dialled: int) -> bool:
        return True

    calls = Calls()
    job = Job(cached(vlan, unmarked, asked, dialled, fine, calls=calls), fleet_of(1, runner))
    for first in (["vlan"], []):
        result = job.execute(["dialled", "fine"])
        assert result.ok and result["dialled"] == {"h0": 100}
        assert calls.take() == ["asked", "dialled", "fine", "unmarked", *first]


def test_a_host_is_keyed_by_its_content(runner):
    @cache
    def label(host: Host) -> str:
        return f"{host.name} {host['number']} {host.get('site')}"

    calls, fleet = Calls(), fleet_of(2, runner)
    job = Job(cached(label, calls=calls), fleet)

    def run():
        return list(job.execute(["label"])["label"].values()), len(calls.take())

    assert [run(), run()] == [(["h0 0 None", "h1 1 None"], ran) for ran in (2, 0)]
    fleet.inventory.hosts["h1"].data["number"] = 7
    assert run() == (["h0 0 None", "h1 7 None"], 1)
    fleet.inventory.hosts["h0"].defaults.data["site"] = "ams"
    assert run()[0][0] == "h0 0 ams"


def test_a_gather_is_keyed_by_its_values_and_runs_when_a_host_has_failed(runner):
    def share(number: int) -> int:
        return 12 // (number + 1)

    @cache
    def total(share: ByHost[int]) -> tuple:
        return sum(share.values()), list(share.failures)

    calls, fleet = Calls(), fleet_of(2, runner)
    job = Job(cached(share, total, calls=calls), fleet)

    def run(number):
        fleet.inventory.hosts["h1"].data["number"] = number
        return job.execute(["total"])["total"], "total" in calls.take()

    assert [run(1), run(1), run(2)] == [((18, []), True), ((18, []), False), ((16, []), True)]
    assert [run(-1), run(-1)] == [((12, ["h1"]), True)] * 2


def test_an_async_node_is_cached_and_hooks_see_it():
    seen = []

    class Log(Hook):
        def after_node(self, event):
            seen.append((event.cache, event.result))

    @cache
    async def vlan(number: int) -> int:
        return number + 100

    job = Job(cached(vlan).with_hooks(Log()), fleet_of(1, RUNNERS["asyncio"]()))
    assert [job.execute(["vlan"])["vlan"] for _ in range(2)] == [{"h0": 100}] * 2
    assert seen == [("miss", 100), ("hit", 100)]


@pytest.mark.parametrize("secret", ["hunter2", "pä'ss\\wörd"])
def test_no_credential_reaches_the_disk(runner, tmp_path, secret):
    @cache
    def itself(host: Host) -> list:
        return [host]

    @cache
    def url(host: Host) -> str:
        return f"ftp://admin:{host.password}@{host.name}" + " " * 20_000

    @cache
    def urls(url: ByHost[str]) -> list:
        return [text.strip() for text in url.values()]

    @cache
    def revealed(token: SecretStr) -> str:
        return token.get_secret_value()

    @cache
    def header(revealed: str) -> bytes:
        return f"Bearer {revealed}".encode()

    @cache
    def harmless(host: Host) -> str:
        return f"name of {host.name}"

    functions = itself, url, urls, revealed, header, harmless
    fleet = fleet_of({"r1": {"token": secret[::-1]}}, runner, password=secret)
    job = Job(cached(*functions, store=DiskCache(tmp_path / "store")), fleet)
    for _ in range(2):
        result = job.execute(["itself", "urls", "header", "harmless"])
        assert result["urls"] == [f"ftp://admin:{secret}@r1"]
    stored = b"".join(path.read_bytes() for path in (tmp_path / "store").iterdir())
    assert b"name of r1" in stored
    assert secret.encode() not in stored and secret[::-1].encode() not in stored
