"""When a result may be reused, and what `explain_cache` says when it may not."""

import dataclasses
import decimal
import ipaddress
import os
import threading
import time
from pathlib import Path

import pytest

from hostloom import Builder, DiskCache, MemoryCache, cache, extract_fields

from .rig import Calls, Shelf, cached, statuses
from .test_fingerprint import Port


def shown(given: object) -> str:
    return repr(given)


def reason(driver, name, **inputs):
    status, said = driver.explain_cache([name], inputs=inputs)[name]
    assert status == "uncacheable"
    return said


def test_inputs_that_look_alike_get_their_own_results():
    leaves = [*map(ipaddress.ip_address, ("10.0.0.1", "10.0.0.2")), Path("a"), Path("b")]
    leaves += [decimal.Decimal("1.0"), decimal.Decimal("1.00"), Port(22), Port(23)]
    values = [{"ip": leaf} for leaf in leaves]
    values += [1, "1", b"1", True, 1.0, [], {}, {"a": 1, "b": 2}, {"b": 2, "a": 1}]
    calls = Calls()
    driver = cached(shown, calls=calls).build()
    for given in values * 2:
        assert driver.execute(["shown"], inputs={"given": given})["shown"] == repr(given)
    assert len(calls.take()) == len(values)


def test_a_renamed_column_and_a_reshaped_array_get_their_own_results():
    pd, np = pytest.importorskip("pandas"), pytest.importorskip("numpy")
    values = [
        pd.DataFrame({"a": [1]}),
        pd.DataFrame({"b": [1]}),
        np.zeros((2, 3)),
        np.zeros((3, 2)),
    ]
    calls = Calls()
    driver = cached(shown, calls=calls).build()
    for given in values * 2:
        assert driver.execute(["shown"], inputs={"given": given})["shown"] == repr(given)
    assert len(calls.take()) == len(values)


def test_a_helper_or_constant_replaced_between_runs_is_a_miss(write):
    source = "MTU = 1500\ndef _header(): return 20\ndef payload() -> int: return MTU - _header()"
    module = write("sizes", source)
    driver = cached(module).build()
    assert driver.execute(["payload"]) == {"payload": 1480}
    module.MTU = 9000
    assert driver.execute(["payload"]) == {"payload": 8980}
    module._header = lambda: 40
    assert driver.execute(["payload"]) == {"payload": 8960}


@cache()
def banner(path: object) -> str:
    return Path(path).read_text()


@pytest.mark.parametrize("kind", [str, Path, os.path.basename])
def test_a_file_counts_with_its_content_whatever_its_stamps(tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    path, calls = tmp_path / "motd", Calls()
    driver = cached(banner, calls=calls).build()
    for text in ("one", "two", "one"):
        path.write_text(text)
        os.utime(path, (1, 1))
        assert driver.execute(["banner"], inputs={"path": kind(path)}) == {"banner": text}
    assert len(calls.take()) == 2


def test_a_file_named_by_a_hit_or_by_a_literal_counts_too(tmp_path, monkeypatch):
    def path() -> str:
        return "mo" + "td".lower()

    @cache()
    def fixed() -> str:
        return Path("banner.txt").read_text()

    monkeypatch.chdir(tmp_path)
    driver = cached(path, banner, fixed).build()
    for text in ("one", "two"):
        for name in ("motd", "banner.txt"):
            Path(name).write_text(text)
        assert driver.execute(["banner", "fixed"]) == {"banner": text, "fixed": text}


def test_a_file_named_among_many_records_counts(tmp_path):
    @cache()
    def given(ports: list) -> str:
        return Path(ports[-1]["file"]).read_text()

    path, driver = tmp_path / "motd", cached(given).build()
    ports = [*({"file": f"none{n}"} for n in range(99)), {"file": str(path)}]
    for text in ("one", "two"):
        path.write_text(text)
        assert driver.execute(["given"], inputs={"ports": ports}) == {"given": text}


def test_a_fields_name_is_not_taken_for_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    driver, inputs = cached(shown).build(), {"given": Port(22)}
    driver.execute(["shown"], inputs=inputs)
    Path("number").mkdir()
    assert statuses(driver, ["shown"], inputs=inputs) == {"shown": "hit"}


def test_a_folder_counts_with_its_files_but_not_with_the_cache_inside_it(tmp_path):
    @cache()
    def configs(folder: Path) -> list:
        return [path.read_text() for path in sorted(folder.rglob("*.cfg"))]

    calls = Calls()
    driver = cached(configs, store=DiskCache(tmp_path / "store"), calls=calls).build()
    (tmp_path / "site").mkdir()
    for text in ("a", "a", "b"):
        (tmp_path / "site/r1.cfg").write_text(text)
        assert driver.execute(["configs"], inputs={"folder": tmp_path}) == {"configs": [text]}
    assert len(calls.take()) == 2


def test_a_result_that_names_a_file_is_a_miss_once_the_file_is_gone(tmp_path, monkeypatch):
    @cache()
    def exported(number: int) -> Path:
        path = Path(f"export{number}")
        path.write_text("rows")
        return path

    monkeypatch.chdir(tmp_path)
    driver = cached(exported).build()
    path = driver.execute(["exported"], inputs={"number": 1})["exported"]
    assert statuses(driver, ["exported"], inputs={"number": 1}) == {"exported": "hit"}
    path.unlink()
    assert driver.execute(["exported"], inputs={"number": 1})["exported"].exists()


def test_a_result_is_not_stored_if_its_file_changed_meanwhile(tmp_path):
    path = tmp_path / "motd"
    path.write_text("one")

    def meddler(node, call, inputs):
        path.write_text("two")
        return call()

    builder = cached(banner)
    builder.with_node_wrappers(meddler).build().execute(["banner"], inputs={"path": path})
    path.write_text("one")
    assert builder.build().execute(["banner"], inputs={"path": path}) == {"banner": "one"}


def test_a_path_to_a_pipe_is_never_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "pipe" in reason(cached(banner).build(), "banner", path=tmp_path / "pipe")
    assert cached(shown).build().execute(["shown"], inputs={"given": tmp_path / "pipe"})


def test_a_node_that_reaches_outside_always_runs_and_keys_its_readers_by_its_result(
    build, monkeypatch
):
    def given() -> str:
        return os.environ["SITE"]

    calls = Calls()
    driver = build(cached(given, shown, calls=calls))
    for site, ran in (("a", ["given", "shown"]), ("a", ["given"]), ("b", ["given", "shown"])):
        monkeypatch.setenv("SITE", site)
        assert (driver.execute(["shown"])["shown"], calls.take()) == (repr(site), ran)
    assert reason(driver, "given") == "its code reaches the environment (os.environ)"
    assert statuses(driver, ["shown"]) == {"given": "uncacheable", "shown": "unknown"}


def test_a_function_passed_in_counts_with_its_code_and_with_what_it_reaches():
    def applied(rule: object) -> object:
        return rule()

    driver = cached(applied).build()
    for rule in (lambda: 1, lambda: 2):
        assert driver.execute(["applied"], inputs={"rule": rule}) == {"applied": rule()}
    assert "the clock" in reason(driver, "applied", rule=time.time)


@pytest.mark.parametrize(
    ("decorator", "again"),
    [
        (cache, []),
        (cache(), []),
        (cache(version=2), ["given"]),
        (cache(behavior="default", version=2), []),
        (cache(behavior="recompute"), ["given"]),
        (cache(behavior="disable"), ["given", "shown"]),
    ],
)
def test_each_behavior(build, decorator, again):
    @decorator
    def given() -> bool:
        return time.time() > 0

    calls = Calls()
    driver = build(cached(given, shown, calls=calls))
    driver.execute(["shown"])
    calls.take()
    assert (driver.execute(["shown"]), calls.take()) == ({"shown": "True"}, again)


def test_nothing_of_a_disabled_node_or_its_readers_is_stored():
    @cache(behavior="disable")
    @extract_fields({"given": str})
    def login() -> dict:
        return {"given": "hunter2"}

    store = Shelf()
    driver = cached(login, shown, store=store).build()
    assert driver.execute(["shown"]) == {"shown": "'hunter2'"}
    assert not store.entries
    assert reason(driver, "shown") == "'given' comes from a node marked \"disable\""


def test_an_ignored_parameter_is_left_out_of_the_key_and_a_version_is_added():
    def made(version):
        @cache(ignore=("lock",), version=version)
        def doubled(number: int, lock: object) -> int:
            return number * 2

        return doubled

    store, calls = MemoryCache(), Calls()
    for version, number, ran in ((1, 1, 1), (1, 1, 0), (1, 2, 1), (2, 1, 1), ("1", 1, 1)):
        driver = cached(made(version), store=store, calls=calls).build()
        inputs = {"number": number, "lock": threading.Lock()}
        assert driver.execute(["doubled"], inputs=inputs) == {"doubled": number * 2}
        assert len(calls.take()) == ran


def test_a_mistake_in_the_decorator_is_named():
    with pytest.raises(ValueError, match="did you mean 'recompute'"):
        cache(behavior="recomptue")
    with pytest.raises(ValueError, match=r"no parameter 'givn' \(did you mean 'given'"):
        cache(ignore=("givn",))(shown)
    with pytest.raises(TypeError, match="keywords only"):
        cache("disable")
    with pytest.raises(TypeError, match="version"):
        cache(version=1.5)


def test_a_node_that_changes_its_argument_always_runs_and_later_nodes_see_the_change(build):
    def pool() -> list:
        return [1, 2, 3]

    def taken(pool: list) -> int:
        return pool.pop()

    def left(pool: list, taken: int) -> int:
        return len(pool)

    driver = build(cached(pool, taken, left))
    for _ in range(3):
        assert driver.execute(["left", "pool"]) == {"left": 2, "pool": [1, 2]}
    assert reason(driver, "taken") == "its argument 'pool' changed as it ran"


def test_a_change_made_through_another_value_is_seen():
    def a_count(vlans: list) -> int:
        return len(vlans)

    def b_dropped(site: dict, drop: bool) -> None:
        if drop:
            site["vlans"].pop()

    def c_count(vlans: list) -> int:
        return len(vlans)

    driver = cached(a_count, b_dropped, c_count).build()
    for drop in (False, True, False):
        inputs = {"vlans": (vlans := [1, 2]), "site": {"vlans": vlans}, "drop": drop}
        results = driver.execute(["a_count", "b_dropped", "c_count"], inputs=inputs)
        assert (results["a_count"], results["c_count"]) == (2, 2 - drop)


def test_changing_a_result_afterwards_changes_no_entry():
    def pool() -> list:
        return [1]

    driver = cached(pool).build()
    for _ in range(3):
        (result,) = driver.execute(["pool"]).values()
        assert result == [1]
        result.append(2)


STATEFUL = {
    "a counter": "n = 0\ndef last() -> int:\n global n\n n += 1\n return n",
    "a list that is drained": "L = [3, 2, 1]\ndef last() -> int: return L.pop()",
    "an object": "class A: n = 0\nS = A()\ndef last() -> int:\n S.n += 1\n return S.n",
    "a list that another node reads": "L = []\ndef first() -> None: L.append(1)\n"
    "def last(first: None) -> int: return len(L)",
    "a list read beside something unknown": "import itertools\nC, L = itertools.count(), []\n"
    "def first() -> None: L.append(1)\ndef last(first: None) -> int:\n next(C)\n return len(L)",
}


@pytest.mark.parametrize("source", STATEFUL.values(), ids=STATEFUL)
def test_nodes_that_keep_state_give_what_they_would_without_a_cache(write, source):
    store = MemoryCache()
    for _ in range(2):  # as two processes would, each starting from the same state
        driver = cached(write("stateful", source), store=store).build()
        assert [driver.execute(["last"])["last"] for _ in range(3)] == [1, 2, 3]


def test_a_write_that_only_another_request_reads_is_not_skipped(write):
    driver = cached(
        write(
            "stateful", "L = []\ndef add() -> None: L.append(1)\ndef size() -> int: return len(L)"
        )
    ).build()
    for size in (1, 2):
        driver.execute(["add"])
        assert driver.execute(["size"]) == {"size": size}


@dataclasses.dataclass
class Forgetful:
    number: int = 0

    def __reduce__(self):
        return Forgetful, ()


class Handle:
    __cache_store__ = False

    def __cache_key__(self):
        return 1


@pytest.mark.parametrize(
    ("make", "said", "reader"),
    [
        ("[threading.Lock()]", "its result holds a value of type _thread.lock at [0]", 2),
        ("lambda: 1", "its result can't be pickled", 1),
        ("Forgetful(1)", "its result is not the same once it is unpickled", 1),
        ("Handle()", "its result holds an object that is never stored", 1),
    ],
)
def test_a_result_that_cannot_be_stored_is_computed_each_time(write, make, said, reader):
    source = f"""
        import threading
        from {__name__} import Forgetful, Handle
        def made() -> object: return {make}
        def read(made: object) -> bool: return bool(made)
    """
    calls = Calls()
    driver = cached(write("making", source), calls=calls).build()
    assert [driver.execute(["read"])["read"] for _ in range(2)] == [True, True]
    assert calls.take() == ["made"] * 2 + ["read"] * reader
    assert reason(driver, "made").startswith(said)


def test_explaining_names_the_part_without_a_fingerprint():
    given = {"peers": [threading.Event()]}
    said = reason(cached(shown).build(), "shown", given=given)
    assert said == "'given' holds a value of type threading.Event at ['peers'][0]"


def test_explaining_runs_nothing_and_stores_nothing(build):
    def given(number: int) -> int:
        return number + 1

    store, calls = Shelf(), Calls()
    driver, request = (
        build(cached(given, shown, store=store, calls=calls)),
        {"inputs": {"number": 1}},
    )
    assert statuses(driver, ["shown"], **request) == {"given": "miss", "shown": "unknown"}
    assert not calls.take() and not store.entries
    driver.execute(["given"], **request)
    assert statuses(driver, ["shown"], **request) == {"given": "hit", "shown": "miss"}
    assert statuses(driver, ["shown"], overrides={"given": 2}) == {"shown": "miss"}


def test_explaining_refuses_what_a_run_would_and_a_driver_without_a_cache():
    with pytest.raises(ValueError, match="missing inputs: 'given'"):
        cached(shown).build().explain_cache(["shown"])
    with pytest.raises(ValueError, match="with_cache"):
        Builder().with_functions(shown).build().explain_cache(["shown"], inputs={"given": 1})
