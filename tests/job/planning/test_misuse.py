"""Slips that would otherwise change a host in a dry run, or report work that was never done."""

import asyncio
import functools
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest

from hostloom import (
    Apply,
    AsyncioRunner,
    DryRun,
    Fleet,
    Host,
    Lab,
    OutsideChangeError,
    Ssh,
    ThreadedRunner,
    changes,
    config,
    verdict,
)
from tests.job.rig import fleet_of, job_of


def put_back(name: str) -> None: ...


def restart(name: str) -> None: ...


@changes(undo=put_back)
def push(name: str) -> None:
    [restart(each) for each in [name]]


def tidy(name: str) -> None:
    put_back(name)


@changes
def lazy(name: str) -> object:
    yield


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (tidy, "'tidy' calls 'put_back' itself"),
        (restart, "rename it _restart"),
        (put_back, "is an undo"),
        (lazy, "has a `yield`"),
    ],
)
def test_a_way_round_the_dry_run_is_refused(function, words):
    (line,) = job_of(fleet_of(1), push, function).validate()
    assert words in line


def _in_a_thread(function, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


@pytest.mark.parametrize("mode", [DryRun(), Apply()])
@pytest.mark.parametrize("call", [lambda change, name: change(name), _in_a_thread])
def test_a_change_that_another_node_calls_raises(call, mode):
    calls = []

    @changes
    def reload(name: str) -> None:
        calls.append(name)

    table = {"a": reload}

    def audit(name: str) -> None:
        call(table["a"], name)

    result = job_of(fleet_of(1), audit).execute(changes=mode)
    assert type(result.failures["h0"].error) is OutsideChangeError
    assert calls == []
    call(reload, "outside a job")
    assert calls == ["outside a job"]


@pytest.mark.parametrize("way", ["a new thread", "the change's pool", "a fleet", "the loop"])
@pytest.mark.parametrize("target", ["running", "not in the job"])
def test_a_checks_thread_cannot_call_a_change_while_another_host_is_changed(way, target):
    calls, is_changing, has_tried = [], threading.Event(), threading.Event()

    @changes
    def other(name: str) -> None:
        calls.append(name)

    @changes
    def deploy(name: str) -> None:
        calls.append(name)
        if name == "h1":
            pool.submit(is_changing.set)
            assert has_tried.wait(10)

    call = functools.partial(deploy if target == "running" else other, "by the check")

    def in_a_task():
        raise fleet_of(1).run(lambda task: call())["h0"].exception

    async def on_the_loop():
        call()

    ways = {
        "a new thread": lambda: _in_a_thread(call),
        "the change's pool": lambda: pool.submit(call).result(),
        "a fleet": lambda: _in_a_thread(in_a_task),
        "the loop": lambda: _in_a_thread(
            asyncio.run_coroutine_threadsafe, on_the_loop(), runs_on.get_loop()
        ).result(),
    }

    @verdict
    def check(name: str, deploy: None) -> bool:
        if name == "h0":
            assert is_changing.wait(10)
            try:
                ways[way]()
            finally:
                has_tried.set()
        return True

    runner = AsyncioRunner(2) if way == "the loop" else ThreadedRunner(2)
    job, mode = job_of(fleet_of(2, runner), deploy, check), Apply(batches=["100%"])
    with ThreadPoolExecutor(1) as pool, asyncio.Runner() as runs_on:
        if way == "the loop":
            result = runs_on.run(job.aexecute(changes=mode))
        else:
            result = job.execute(changes=mode)
    assert type(result.failures["h0"].error) is OutsideChangeError
    assert sorted(calls) == ["h0", "h1"]
    _in_a_thread(other, "after the job")


def test_a_change_may_call_one_that_the_job_does_not_run():
    calls = []

    @changes
    def inner(name: str) -> None:
        calls.append(name)

    @changes
    def outer(name: str) -> None:
        inner(name)
        _in_a_thread(copy_context().run, inner, name)

    job = job_of(fleet_of(1), inner, outer)
    assert job.execute(["outer"], changes=Apply()).ok
    assert calls == ["h0", "h0"]
    assert type(job.execute(changes=Apply()).failures["h0"].error) is OutsideChangeError
    assert len(calls) == 3


def test_a_connection_that_a_nodes_own_thread_opens_writes_only_in_a_change():
    def write(host):
        host.get_connection("ssh").put(b"new", "/tmp/file")

    def audit(host: Host) -> None:
        _in_a_thread(write, host)

    @changes
    def deploy(host: Host) -> None:
        _in_a_thread(write, host)

    with Lab(1) as lab:
        job, files = job_of(Fleet(lab.inventory()), audit, deploy), lab.hosts["host0001"].files
        assert type(job.execute(["audit"]).failures["host0001"].error) is OutsideChangeError
        assert "/tmp/file" not in files
        assert job.execute(["deploy"], changes=Apply()).ok
        assert files["/tmp/file"] == b"new"


def test_a_change_may_call_a_node_that_others_read():
    def after(restart: None) -> None: ...

    assert job_of(fleet_of(1), push, restart, after).validate() == []


def test_an_undo_may_call_a_later_change_but_not_be_one():
    log = []

    @changes
    def undrain(name: str, drain: None) -> None:
        log.append("undrain")

    def undo_drain(name: str) -> None:
        undrain(name, None)

    @changes(undo=undo_drain)
    def drain(name: str) -> None:
        raise OSError

    job_of(fleet_of(1), drain, undrain).execute(changes=Apply())
    assert log == ["undrain"]
    with pytest.raises(TypeError, match="undrain is a change"):
        changes(undo=undrain)


def test_variants_must_agree_on_being_a_change():
    @config.when(os="x")
    @changes
    def save__x(name: str) -> None: ...

    @config.when(os="y")
    def save__y(name: str) -> None: ...

    job = job_of(fleet_of({"a": {"os": "x"}, "b": {"os": "y"}}), save__x, save__y)
    assert "must all have @changes" in job.validate()[0]


async def forgets(ssh: Ssh) -> None:
    ssh.arun("id")


@changes
async def forgets_in_a_change(ssh: Ssh) -> None:
    ssh.arun("id")


def returns_it(ssh: Ssh) -> str:
    return ssh.arun("id")


def whole(ssh: Ssh) -> str:
    return ssh.run("id")


@pytest.mark.filterwarnings("ignore:coroutine")
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (forgets, "never awaited"),
        (forgets_in_a_change, "never awaited"),
        (returns_it, "never awaited"),
        (whole, "take its .stdout"),
    ],
)
def test_a_forgotten_await_or_stdout_fails_the_host(function, words):
    with Lab(1) as lab:
        result = job_of(Fleet(lab.inventory(), AsyncioRunner()), function).execute(changes=Apply())
    assert words in result.failures["host0001"].message
    assert all(states == {"host0001": "failed"} for states in result.changes.values())


def test_sound_uses_of_coroutines_and_generators_pass():
    async def started(ssh: Ssh) -> asyncio.Task:
        ssh.arun("id").close()
        return asyncio.create_task(ssh.arun("hostname"))

    async def then(started: asyncio.Task) -> str:
        return (await started).stdout

    def lines(ssh: Ssh) -> Iterator[str]:
        yield ssh.run("hostname").stdout

    def listed(lines: Iterator[str]) -> list[str]:
        return list(lines)

    with Lab(1) as lab:
        result = job_of(
            Fleet(lab.inventory(), AsyncioRunner()), started, then, lines, listed
        ).execute()
    assert dict(result) == {
        "listed": {"host0001": ["host0001\n"]},
        "then": {"host0001": "host0001\n"},
    }


@pytest.mark.filterwarnings("ignore:coroutine")
def test_what_a_failed_change_left_unawaited_does_not_fail_its_undo():
    @changes(undo=put_back)
    async def steps(ssh: Ssh) -> None:
        for step in [ssh.arun("false"), ssh.arun("id")]:
            await step

    with Lab(1) as lab:
        result = job_of(Fleet(lab.inventory(), AsyncioRunner()), steps).execute(changes=Apply())
    assert result.failures["host0001"].status == "rolled_back"


def test_an_async_undo_that_a_decorator_hides_does_not_count_as_done():
    async def undo(name: str) -> None: ...

    @changes(undo=functools.wraps(undo)(lambda name: undo(name)))
    def change(name: str) -> None: ...

    @verdict()
    def never(change: None) -> bool:
        return False

    result = job_of(fleet_of(1), change, never).execute(changes=Apply())
    assert result.failures["h0"].status == "unknown"


def test_two_hosts_cannot_fetch_to_one_file(tmp_path):
    def copy(ssh: Ssh) -> None:
        ssh.get("/etc/hostname", tmp_path / "copy")

    with Lab(2) as lab:
        assert len(job_of(Fleet(lab.inventory()), copy).execute().failures) == 1
