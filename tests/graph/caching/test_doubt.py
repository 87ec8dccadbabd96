"""What a node's own code doesn't show: installed packages, process settings, and texts."""

import decimal
import sqlite3
import subprocess
import sys
import time
import warnings

import pytest

from hostloom import MemoryCache, cache
from hostloom.graph.caching.code import packages
from hostloom.graph.caching.content.settings import settings
from hostloom.graph.caching.fingerprint import Fingerprinter

from .rig import Calls, cached, statuses


@pytest.fixture
def install(tmp_path, monkeypatch):
    """`install(source)` makes that the installed package `ledger_kit`."""
    package = tmp_path / "site-packages" / "ledger_kit"
    package.mkdir(parents=True)
    monkeypatch.syspath_prepend(package.parent)
    yield lambda source, name="__init__.py": (package / name).write_text(source)
    sys.modules.pop("ledger_kit", None)


def effect(function):
    traits = Fingerprinter().fingerprint(function, in_code=True).traits
    assert not traits.refusal
    return traits.effect


CLIENT = """
import dataclasses, sqlite3
def total(): return sqlite3.connect({path!r}).execute("select count(*) from t").fetchone()[0]
def made(): return lambda: total()
@dataclasses.dataclass
class Client:
    def total(self): return total()
"""


@pytest.mark.parametrize(
    "source",
    [
        "import ledger_kit\ndef rows() -> int: return ledger_kit.total()",
        "def rows() -> int:\n from ledger_kit import total\n return total()",
        "import ledger_kit\nC = ledger_kit.Client()\ndef rows() -> int: return C.total()",
        "import ledger_kit\n_ask = ledger_kit.made()\ndef rows() -> int: return _ask()",
        "import ledger_kit\nclass C(ledger_kit.Client): pass\n"
        "def rows() -> int: return C().total()",
        "import ledger_kit\nINPUTS = {'c': ledger_kit.Client()}\n"
        "def rows(c: object) -> int: return c.total()",
    ],
)
def test_a_client_that_no_list_names_is_asked_on_every_run(tmp_path, install, write, source):
    path = str(tmp_path / "books")
    install(CLIENT.format(path=path))
    module = write("books", source)
    driver, inputs = cached(module).build(), getattr(module, "INPUTS", {})
    database = sqlite3.connect(path, isolation_level=None)
    database.execute("create table t (n)")
    assert driver.execute(["rows"], inputs=inputs) == {"rows": 0}
    database.execute("insert into t values (1)")
    database.close()
    assert driver.execute(["rows"], inputs=inputs) == {"rows": 1}
    assert "ledger_kit" in driver.explain_cache(["rows"], inputs=inputs)["rows"].reason


def test_an_unknown_package_is_in_doubt_until_the_node_is_marked(install, write):
    install("def g(): return 1")
    module = write("user", "import ledger_kit\ndef f() -> int: return ledger_kit.g()")
    assert statuses(cached(module).build(), ["f"]) == {"f": "uncacheable"}
    assert statuses(cached(cache(module.f)).build(), ["f"]) == {"f": "miss"}


@pytest.mark.parametrize(
    ("imports", "expression", "in_doubt"),
    [
        ("from xml.etree import ElementTree as E", "E.parse(x)", True),
        ("import asyncio", "asyncio.get_running_loop().time()", True),
        ("import typing", "typing.get_type_hints(x)", True),
        ("", "x.to_json(x.name)", True),
        ("", "x.query(x.name)", True),
        ("", "x.query(f'a > {x}')", True),
        ("WHEN = 'today'", "x(WHEN)", True),
        ("", "x.query('a > 1', engine='python')", False),
        ("from xml.etree import ElementTree as E", "E.fromstring(x)", False),
        ("from asyncio import gather, sleep", "gather(sleep(0))", False),
        ("from hashlib import blake2b, md5, sha256", "blake2b(md5(sha256(x)))", False),
        ("from collections import Counter, abc, deque", "Counter(deque(abc.Set))", False),
        ("from operator import add\nfrom functools import reduce", "reduce(add, x)", False),
        ("from decimal import Decimal\nfrom struct import pack", "pack(Decimal(x))", False),
    ],
)
def test_the_standard_library_is_trusted_by_name(write, imports, expression, in_doubt):
    module = write("standard", f"{imports}\ndef f(x): return {expression}")
    assert bool(effect(module.f)) is in_doubt


def test_an_input_that_pandas_would_read_as_the_clock_is_not_cached():
    def day(when: str) -> str:
        return when

    driver = cached(day).build()
    assert statuses(driver, ["day"], inputs={"when": "today"}) == {"day": "uncacheable"}
    assert statuses(driver, ["day"], inputs={"when": "2030-01-01"}) == {"day": "miss"}


def test_a_constant_named_inside_a_query_counts(write):
    pandas = pytest.importorskip("pandas")
    source = "LIMIT = {}\ndef busy(ports: object) -> int: return len(ports.query('load > @LIMIT'))"
    store, inputs = MemoryCache(), {"ports": pandas.DataFrame({"load": [1, 2, 3]})}
    for limit, status, count in ((1, "miss", 2), (1, "hit", 2), (2, "miss", 1)):
        driver = cached(write("ports", source.format(limit)), store=store).build()
        assert statuses(driver, ["busy"], inputs=inputs) == {"busy": status}
        assert driver.execute(["busy"], inputs=inputs) == {"busy": count}


def test_the_decimal_context_counts(build):
    def third() -> str:
        return str(decimal.Decimal(1) / 3)

    driver = build(cached(third))
    for digits in (2, 4):
        with decimal.localcontext(prec=digits):
            assert driver.execute(["third"]) == {"third": "0." + "3" * digits}


def test_the_time_zone_counts(write):
    source = (
        "from datetime import datetime\ndef hour() -> int: return datetime.fromtimestamp(0).hour"
    )
    driver = cached(write("zoned", source)).build()
    try:
        for zone, hour in (("UTC0", 0), ("JST-9", 9)):
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("TZ", zone)
                time.tzset()
                assert driver.execute(["hour"]) == {"hour": hour}
    finally:
        time.tzset()


def test_options_of_pandas_and_numpy_count_and_a_node_that_sets_one_runs(write):
    pandas, numpy = pytest.importorskip("pandas"), pytest.importorskip("numpy")
    source = """
        import numpy as np, pandas as pd
        def shown() -> str: return pd.Series([1 / 3]).to_string() + str(np.array([2 / 3]))
        def rounded() -> None: pd.set_option("display.precision", 1)
    """
    driver = cached(module := write("shown", source)).build()
    for ours, theirs in ((2, 2), (3, 2), (3, 3)):
        with pandas.option_context("display.precision", ours), numpy.printoptions(precision=theirs):
            assert driver.execute(["shown"]) == {"shown": module.shown()}
            assert statuses(driver, ["shown"]) == {"shown": "hit"}
    for _ in range(2):
        with pandas.option_context("display.precision", 5):
            driver.execute(["rounded"])
            assert pandas.get_option("display.precision") == 1


def test_importing_a_library_changes_no_key():
    pytest.importorskip("pandas")
    script = (
        "from hostloom.graph.caching.content.settings import settings\n"
        "before = settings()\nimport decimal, numpy, pandas\nassert settings() == before"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.filterwarnings("ignore:registration of accessor")
def test_an_edit_to_a_pandas_accessor_is_a_miss(write):
    pandas = pytest.importorskip("pandas")
    source = """
        import pandas as pd
        @pd.api.extensions.register_series_accessor("link")
        class Link:
            def __init__(self, series): pass
            def lanes(self): return {}
        def lanes() -> int: return pd.Series([1]).link.lanes()
    """
    store = MemoryCache()
    try:
        for count in (1, 4):
            driver = cached(write("lanes", source.format(count)), store=store).build()
            assert driver.execute(["lanes"]) == {"lanes": count}
    finally:
        del pandas.Series.link
        pandas.Series._accessors.discard("link")


def test_a_hit_of_a_node_that_returned_its_argument_is_that_object(build):
    def table() -> list:
        return [1]

    def vetted(table: list) -> list:
        return table

    def grown(vetted: list) -> None:
        vetted.append(2)

    def size(table: list, grown: None) -> int:
        return len(table)

    calls = Calls()
    driver = build(cached(table, vetted, grown, size, calls=calls))
    assert driver.execute(["size"]) == {"size": 2}
    calls.take()
    assert driver.execute(["size"]) == {"size": 2}
    assert calls.take() == ["grown"]
    both = driver.execute(["table", "vetted"])
    assert both["table"] is both["vetted"]


def test_a_function_of_the_users_in_place_of_a_librarys_counts(write, monkeypatch):
    module = write("patched", "import textwrap\ndef tidy() -> str: return textwrap.shorten('a', 9)")
    driver = cached(module).build()
    assert driver.execute(["tidy"]) == {"tidy": "a"}
    monkeypatch.setattr("textwrap.shorten", lambda text, width: "b")
    assert driver.execute(["tidy"]) == {"tidy": "b"}


def test_a_new_version_of_a_packages_dependency_counts(tmp_path, monkeypatch):
    def release(version):
        for name, more in (("kit", "1\nRequires-Dist: base>=1"), ("base", version)):
            (folder := tmp_path / f"{name}-1.dist-info").mkdir(exist_ok=True)
            (folder / "METADATA").write_text(f"Name: {name}\nVersion: {more}")
        monkeypatch.syspath_prepend(tmp_path)
        packages._installed.cache_clear()
        packages._distribution.cache_clear()
        return packages._installed("kit")

    assert release("1") == release("1") != release("2")


def test_options_of_scikit_learn_and_polars_count():
    sklearn, polars = pytest.importorskip("sklearn"), pytest.importorskip("polars")
    usual = settings()
    for changed in (sklearn.config_context(transform_output="pandas"), polars.Config()):
        with changed as config:
            if config:
                config.set_tbl_rows(1)
            assert settings() != usual
    assert settings() == usual


def test_a_clock_under_another_name_is_still_the_clock(write):
    module = write("aliased", "import datetime\nNOW = datetime.datetime.now\ndef f(): return NOW()")
    assert effect(module.f) == "the clock (.now)"


def test_an_error_from_outside_is_not_kept_as_an_absence(write, monkeypatch):
    source = """
        import os
        from hostloom import absent_on, cache
        @cache()
        @absent_on(KeyError)
        def site() -> str: return os.environ["HOSTLOOM_SITE"]
        def shown(site: str = "none") -> str: return site
    """
    driver = cached(write("flaky", source)).build()
    assert driver.execute(["shown"]) == {"shown": "none"}
    monkeypatch.setenv("HOSTLOOM_SITE", "ams")
    assert driver.execute(["shown"]) == {"shown": "ams"}


def test_a_hit_is_no_way_past_a_warning_that_has_become_an_error(write):
    driver = cached(
        write("warned", "import warnings\ndef f() -> None: warnings.warn('old')")
    ).build()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        driver.execute(["f"])
        warnings.simplefilter("error")
        with pytest.raises(UserWarning):
            driver.execute(["f"])
