import array
import collections
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import functools
import ipaddress
import operator
import os
import pickle
import random
import re
import subprocess
import sys
import threading
import types
import typing
import uuid
from pathlib import Path, PurePosixPath

import pytest

from hostloom.graph.caching.fingerprint import Fingerprinter


def digest(value):
    found = Fingerprinter().fingerprint(value)
    assert not found.traits.refusal
    return found.digest


def refusal(value):
    return Fingerprinter().fingerprint(value).traits.refusal


def assert_distinct_and_stable(values):
    """Each value has its own digest, which a pickled copy shares."""
    seen = {}
    for value in values:
        found = digest(value)
        assert found not in seen, (value, seen[found])
        seen[found] = value
        assert digest(pickle.loads(pickle.dumps(value, 5))) == found, value


@dataclasses.dataclass(slots=True, frozen=True)
class Port:
    number: object


@dataclasses.dataclass
class Link:
    speed: object
    note: str = dataclasses.field(default="", compare=False, repr=False)


class Role(enum.Enum):
    CORE = 1
    EDGE = 2


class Mode(enum.IntFlag):
    READ = 1
    WRITE = 2


class Pair(typing.NamedTuple):
    left: int
    right: int


class Name(str):
    pass


class Table(dict):
    pass


class Plain:
    pass


class Device:
    def __init__(self, serial):
        self.serial = serial

    def __cache_key__(self):
        return self.serial


def standard_values():
    noon = dt.datetime(2030, 1, 1, 12)
    return [
        *(None, ..., True, False, 0, 1, -1, 10**5000, 1.0, 0.0, -0.0, float("nan"), 1 + 0j),
        *("1", b"1", bytearray(b"1"), "", b"", "\udc80", Name("1"), array.array("b", b"1")),
        *([], {}, (), set(), frozenset(), Table(), [[]], [()], ["a", "b"], ["ab"], ("a", "b")),
        *({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": "b"}, {"a"}, [[1], 2], [1, [2]]),
        *({1}, {True}, {1, 9}, {1, 2}),
        *(range(0), range(1, 1), slice(1), (1, 2), Pair(1, 2), Table(a=1, b=2)),
        *(collections.OrderedDict(a=1, b=2), collections.OrderedDict(b=2, a=1)),
        *(collections.Counter(a=1, b=2), collections.Counter(b=2, a=1)),
        *(collections.defaultdict(int), collections.defaultdict(list)),
        *(collections.deque([1]), collections.deque([1], 4), types.SimpleNamespace(a=1)),
        *(Port(22), Port("22"), Link(22), Link(22, "spare"), Device("a"), Device("b")),
        *(Role.CORE, Role.EDGE, Mode.READ, Mode.READ | Mode.WRITE, Role),
        *(noon, noon.date(), noon.time(), noon.replace(fold=1), noon.replace(tzinfo=dt.UTC)),
        noon.replace(hour=13, tzinfo=dt.timezone(dt.timedelta(hours=1))),
        *(dt.timedelta(1), decimal.Decimal("1.0"), decimal.Decimal("1.00"), fractions.Fraction(1)),
        *(uuid.UUID(int=1), uuid.UUID(int=2), re.compile("a"), re.compile("a", re.I)),
        *(Path("a"), Path("b"), PurePosixPath("a"), ipaddress.ip_address("10.0.0.1")),
        *(ipaddress.ip_address("10.0.0.2"), ipaddress.ip_network("10.0.0.1/32")),
        *(ipaddress.ip_interface("10.0.0.1/24"), ipaddress.ip_interface("10.0.0.1/25")),
        *(len, max, int, str.upper, "a".upper, "b".upper, operator.itemgetter(1), list[int]),
        *(functools.partial(max, 1), functools.partial(max, 2), operator.itemgetter(2)),
    ]


@pytest.mark.parametrize(
    "wrap", [lambda v: v, lambda v: {"ip": v}, lambda v: [Port((v,))], lambda v: Link([v, 1])]
)
def test_values_that_differ_in_type_or_content_differ_at_any_place(wrap):
    assert_distinct_and_stable(map(wrap, standard_values()))


def test_digests_are_equal_in_processes_with_other_hash_seeds():
    script = (
        f"from {__name__} import *\n"
        "print([digest(v) for v in standard_values() if not isinstance(v, set) or v <= {1}])"
    )
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", script],
            env={**os.environ, "PYTHONHASHSEED": seed},
            cwd=Path(__file__).parents[__name__.count(".")],
        )
        for seed in ("1", "2")
    }
    assert len(printed) == 1


def test_random_values_share_a_digest_only_when_they_are_the_same():
    rng = random.Random(7)

    def make(depth):
        if depth == 0 or rng.random() < 0.3:
            return rng.choice([0, 1, True, 1.0, "1", b"1", "", None])
        items = [make(depth - 1) for _ in range(rng.randrange(3))]
        return rng.choice([list, tuple, Port, lambda v: dict(enumerate(v))])(items)

    values = [make(3) for _ in range(1000)]
    pairs = {(repr(value), digest(value)) for value in values}
    assert len(pairs) == len({text for text, _ in pairs}) == len({found for _, found in pairs})


def test_many_records_differ_by_any_one_part():
    def records(part):
        return [{"name": f"eth{n}", "vlans": [n, (part if n == 70 else 0,)]} for n in range(99)]

    assert_distinct_and_stable(map(records, standard_values()))
    assert digest([[0]] * 99) != digest([[0] for _ in range(99)])
    assert "contains itself" in refusal((loop := [0] * 99).append(loop) or loop)


def test_a_set_counts_in_the_order_that_it_iterates():
    one, other = set(), set()
    one.update([0, 8]), other.update([8, 0])
    assert list(one) != list(other) and digest(one) != digest(other)


def test_one_list_held_twice_differs_from_two_equal_lists():
    row = [0]
    assert digest([row, row]) != digest([[0], [0]])


def test_depth_and_sharing_are_no_limit():
    def nest(leaf):
        for _ in range(20_000):
            leaf = [leaf, leaf]
        return leaf

    assert digest(nest(1)) != digest(nest(2))


def test_a_set_of_closures_is_told_from_one_with_their_values_swapped():
    def scale(factor):
        return lambda x: x * factor

    assert digest({("a", scale(2)), ("b", scale(3))}) != digest({("a", scale(3)), ("b", scale(2))})


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ({"peers": [Link(threading.Lock())]}, "_thread.lock at ['peers'][0].speed"),
        ([1, Plain()], "Plain at [1]"),
        (iter([1]), "list_iterator"),
        ((n for n in ()), "generator"),
        (iter(collections.deque()), "iterator"),
        (object(), "object"),
        (Port(random.Random()), "random.Random at .number"),
    ],
)
def test_one_unknown_part_refuses_the_whole_value_and_is_named(value, said):
    assert said in refusal(value)


def test_a_value_that_contains_itself_is_refused():
    loop = [1]
    loop.append(loop)
    assert "contains itself" in refusal(loop)


def test_a_cache_key_that_raises_refuses_the_value_without_showing_the_error():
    class Broken:
        def __cache_key__(self):
            raise RuntimeError("hunter2")

    assert refusal(Broken()) == "something that raised RuntimeError as it was read"


def test_pydantic_models_count_with_their_private_state_and_secrets_are_refused():
    pydantic = pytest.importorskip("pydantic")

    class Site(pydantic.BaseModel):
        name: str = pydantic.Field("a", max_length=9)
        _seen: int = 0

    before, touched = digest(Site()), Site()
    touched._seen = 1
    assert digest(Site()) == before
    assert len({before, digest(touched), digest(Site(name="b")), digest(Site(name="a"))}) == 4
    assert "SecretStr" in refusal(pydantic.SecretStr("hunter2"))


def test_a_set_that_is_held_in_many_places_is_read_once():
    def nested(leaf):
        value = frozenset([leaf])
        for _ in range(60):
            value = frozenset([(value, 1), (value, 2)])
        return Fingerprinter().fingerprint(value)

    assert not nested(1).traits.refusal
    assert nested(1).digest == nested(1).digest != nested(2).digest
