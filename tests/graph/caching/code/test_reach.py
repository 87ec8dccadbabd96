"""What a code version follows, and what code is seen to reach."""

import sys

import pytest

from hostloom.graph.caching.code import packages
from hostloom.graph.caching.fingerprint import Fingerprinter

HEAD = "import abc, contextlib, dataclasses, enum, functools, logging, re, threading, typing\n"


def version(function):
    found = Fingerprinter().fingerprint(function, in_code=True)
    assert not found.traits.refusal
    return found


# In each, the result of f() depends on the number that stands for N.
EDITS = {
    "body": "def f(): return N",
    "nested function": "def f(): return [(lambda: N)() for _ in 'a']",
    "nested class": "def f():\n class A:\n  x = N\n return A.x",
    "constant": "K = N\ndef f(): return K",
    "constant in a comprehension": "K = {'a': [N]}\ndef f(): return [K[k] for k in 'a']",
    "default": "def f(a=N): return a",
    "keyword default": "def g(*, a=N): return a\ndef f(): return g()",
    "mutual recursion": "def g(n): return h(n)\ndef h(n): return g(0) if n else N\nf = g",
    "closure": "def make(k): return lambda: k\nf = make(N)",
    "table of functions": "T = {'a': lambda: N}\ndef f(): return T['a']()",
    "function attribute": "def g(): pass\ng.k = N\ndef f(): return g.k",
    "class attribute": "class A: k = N\ndef f(): return A.k",
    "inherited method": "class A:\n def m(s): return N\nclass B(A): pass\ndef f(): return B().m()",
    "property": "class A:\n @property\n def m(s): return N\ndef f(): return A().m",
    "class method": "class A(abc.ABC):\n @classmethod\n def m(c): return N\ndef f(): return A.m()",
    "metaclass": "class M(type): k = N\nclass A(metaclass=M): pass\ndef f(): return A.k",
    "instance": "class A: pass\na = A()\na.k = N\ndef f(): return a.k",
    "field": "@dataclasses.dataclass(frozen=True)\nclass A:\n k: int = N\ndef f(): return A().k",
    "named tuple": "class A(typing.NamedTuple):\n k: int = N\ndef f(): return A().k",
    "generic": "class A(typing.Generic[typing.AnyStr]): k = N\ndef f(): return A.k",
    "enum": "class A(enum.Enum): K = N\ndef f(): return A.K.value",
    "decorator": "def d(g):\n @functools.wraps(g)\n def w(): return g() + N\n return w\n"
    "@d\ndef f(): return 0",
    "lru_cache": "@functools.cache\ndef g(): return N\ndef f(): return g()",
    "contextmanager": "@contextlib.contextmanager\ndef g(): yield N\n"
    "def f():\n with g() as k: return k",
    "singledispatch": "@functools.singledispatch\ndef g(x): pass\n"
    "g.register(int, lambda x: N)\ndef f(): return g(1)",
    "partial": "g = functools.partial(max, N)\ndef f(): return g(0)",
    "pattern": "P = re.compile('N')\ndef f(): return P.pattern",
    "beside a logger, a lock and a sentinel": "L, M, S = logging.getLogger(), threading.Lock(), "
    "object()\ndef f(a=S):\n with M: L.debug('x')\n return N",
    "struct": "import struct\nS = struct.Struct('Ns')\ndef f(): return S.size",
    "set literal": "def f(a='x'): return a in {'x', 'y', 'N'}",
}


@pytest.mark.parametrize("source", EDITS.values(), ids=EDITS)
def test_an_edit_changes_the_version_and_a_comment_does_not(write, source):
    def edited(number, above=""):
        text = source.replace("Named", "@@").replace("N", number).replace("@@", "Named")
        return version(write("edited", HEAD + above + text).f)

    first = edited("1")
    assert first.traits.effect == ""
    assert edited("1", above="# moved\n\ndef unused(): return 5\n").digest == first.digest
    assert edited("2").digest != first.digest


def test_a_pydantic_model_counts_with_its_validators_and_not_with_its_address(write):
    pytest.importorskip("pydantic")
    source = """
        import pydantic
        class Port(pydantic.BaseModel):
            mtu: int = pydantic.Field(1500, gt={})
            @pydantic.field_validator("mtu")
            @classmethod
            def padded(cls, mtu): return mtu + {}
        def f(): return Port(mtu=1).mtu
    """
    edits = (0, 0), (0, 0), (0, 1), (1, 0)
    modules = [write("ports", source.format(*edit)) for edit in edits]
    first, again, *others = (version(module.f).digest for module in modules)
    assert first == again and len({first, *others}) == 3


def test_swapping_two_closures_of_one_function_changes_the_version(write):
    source = "def make(k): return lambda: k\n{} = make(1), make(2)\ndef f(): return a() - b()"
    assert len({version(write("swap", source.format(n)).f).digest for n in ("a, b", "b, a")}) == 2


IMPORTS = [
    "import kit.tools\ndef f(): return kit.tools.g()",
    "from kit.tools import g\ndef f(): return g()",
    "def f():\n import kit.tools\n return kit.tools.g()",
    "def f():\n import kit.tools as t\n return [t.g() for _ in 'a']",
    "def f():\n from kit import tools\n return tools.g()",
    "def f():\n from .tools import other, g\n return (lambda: g())()",
    "def f():\n try:\n  from no_such_speedup import g\n except ImportError:\n"
    "  from kit.tools import g\n return g()",
]


@pytest.mark.parametrize("source", IMPORTS)
def test_a_helper_in_another_module_is_followed_but_not_its_neighbours(write, source):
    def edited(used, unused):
        write("kit.__init__", "")
        tools = f"import os\ndef g(): return {used}\ndef other(): return os.getpid() + {unused}"
        write("kit.tools", tools, load=False)
        return version(write("kit.nodes", source).f)

    first = edited(1, 1)
    assert first.traits.effect == ""
    assert edited(1, 2).digest == first.digest != edited(2, 1).digest


def test_a_module_passed_around_whole_counts_whole(write):
    def edited(number):
        write("rules", f"def g(): return {number}")
        return version(write("picker", "import rules\ndef f(n): return getattr(rules, n)()").f)

    assert edited(1).digest == edited(1).digest != edited(2).digest


def test_an_installed_package_counts_by_its_release_and_is_not_imported(tmp_path, write):
    site = tmp_path / "site-packages"

    def installed(release):
        folder = site / release
        (folder / "meter_kit-0.dist-info").mkdir(parents=True, exist_ok=True)
        (folder / "meter_kit-0.dist-info/METADATA").write_text(
            f"Name: meter-kit\nVersion: {release}"
        )
        (folder / "meter_kit.py").write_text("raise SystemExit")
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(folder)
            packages._installed.cache_clear()
            packages._distribution.cache_clear()
            return version(write("user", "def f():\n import meter_kit\n return meter_kit.g()").f)

    assert installed("1.0").digest == installed("1.0").digest != installed("1.1").digest
    assert "meter_kit" not in sys.modules


@pytest.mark.parametrize(
    ("imports", "expression", "effect"),
    [
        ("import time", "time.time()", "the clock"),
        ("from time import monotonic as m", "m()", "the clock"),
        ("from datetime import datetime", "datetime.now()", "the clock"),
        ("import datetime as dt", "dt.date.today()", "the clock"),
        ("import random", "random.choice('ab')", "randomness"),
        ("from random import random", "random()", "randomness"),
        ("from random import choice", "choice('ab')", "randomness"),
        ("from uuid import uuid4", "uuid4()", "randomness"),
        ("", "hash('a')", "randomness"),
        ("", "x.sample(3)", "randomness"),
        ("import os", "os.environ['A']", "the environment"),
        ("from os import environ", "environ['A']", "the environment"),
        ("from os import getcwd", "getcwd()", "the environment"),
        ("", "open(x + '.txt')", "files"),
        ("", "x.parent.read_text()", "files"),
        ("from os.path import getsize", "getsize(x)", "files"),
        ("import gzip", "gzip.open(x, 'w')", "files"),
        ("import subprocess", "subprocess.run(x)", "processes"),
        ("from urllib.request import urlopen", "urlopen(x)", "the network"),
        ("import socket", "socket.gethostbyname(x)", "the network"),
        ("", "eval(x)", "code chosen at run time"),
        ("import time", "time.sleep(1)", ""),
        ("import os", "os.path.join(x, 'a')", ""),
        ("from os.path import basename", "basename(x)", ""),
        ("from urllib.parse import quote", "quote(x)", ""),
        ("import json, math", "print(json.loads(x), math.pi)", ""),
        ("from datetime import date", "date(2030, 1, 1)", ""),
    ],
)
@pytest.mark.parametrize("inside", [False, True])
def test_what_a_helper_reaches_is_seen(write, imports, expression, effect, inside):
    top, local = ("", imports) if inside else (imports, "")
    source = f"{top}\ndef g(x):\n {local}\n return {expression}\ndef f(x): return g(x)"
    assert version(write("reaching", source).f).traits.effect.partition(" (")[0] == effect


def test_built_paths_and_numpy_generators_are_seen(write):
    pytest.importorskip("pandas")
    module = write(
        "frames",
        """
        import numpy as np, pandas as pd
        from pandas import read_csv
        RNG = np.random.default_rng()
        def a(): return pd.read_parquet(f"{1}")
        def b(): return read_csv("x" * len(""))
        def c(): return RNG.normal()
        def d(): return pd.Timestamp("now")
        def e(): return pd.DataFrame({"a": np.arange(3)}).sum()
        """,
    )
    seen = [version(getattr(module, name)).traits.effect.partition(" (")[0] for name in "abcde"]
    assert seen == ["files", "files", "randomness", "the clock", ""]


@pytest.mark.parametrize("statement", ["LOG.append(x)", "SEEN[x] = 1", "SEEN['a'] += 1", "n += 1"])
def test_a_value_that_is_only_written_is_no_part_of_the_version(write, statement):
    source = f"LOG, SEEN, n = [], {{'a': 0}}, 0\ndef f(x):\n global n\n {statement}\n return x"
    function = write("counting", source).f
    before = version(function)
    function("b")
    assert version(function).digest == before.digest
    assert before.traits.writes


def test_a_module_value_that_cannot_be_fingerprinted_is_named(write):
    source = """
        import itertools
        TICKETS = itertools.count()
        def g(): return next(TICKETS)
        def f(): return g()
    """
    found = Fingerprinter().fingerprint(write("tickets", source).f, in_code=True)
    assert found.traits.refusal == "a value of type itertools.count ('TICKETS' in g)"


def test_a_long_chain_of_helpers_is_followed(write):
    helpers = [f"def h{n + 1}(): return h{n}()" for n in range(250)]
    assert version(write("chained", "\n".join(["def h0(): pass", *helpers])).h250)
