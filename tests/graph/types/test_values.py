import io
import itertools
import random
import re
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import (
    Annotated,
    Any,
    Literal,
    LiteralString,
    Never,
    NewType,
    NotRequired,
    Protocol,
    SupportsInt,
    TypedDict,
    TypeVar,
)

import pytest

from hostloom import value_matches
from tests.graph.making import builder

Port = NewType("Port", int)


class Facts(TypedDict):
    os: str
    cores: "NotRequired[int]"


class Closes(Protocol):
    def close(self): ...


class Mine(list): ...


ALWAYS = [
    (int, True),
    (Any, None),
    (object, None),
    (None, None),
    (int | None, None),
    (TypeVar("T"), None),
    (TypeVar("T", bound=int | None), None),
    (TypeVar("T", int, None), None),
    (Annotated[int, 0], 1),
    (Port, 22),
    (Literal["a", 1], 1),
    (LiteralString, ""),
    (Callable[[int], str], str),
    (type[int], bool),
    (SupportsInt, 1.5),
    (re.Pattern[str], re.compile("")),
    (dict, OrderedDict()),
    (Mapping[str, int], {"a": 1}),
    (Mapping[str, int], OrderedDict(a=1)),
    (Facts, {"os": "x"}),
    (Facts, {"os": "x", "cores": 1, "more": 0}),
    (tuple[int, str], (1, "")),
    (tuple[()], ()),
    (tuple[int, int], namedtuple("P", "x y")(1, 2)),
    (Sequence[int], (1, 2)),
    (Sequence[int], []),
    (Sequence[int], range(10**12)),
    (list[int], Mine([1, "unread"])),
    (list[list[int]], Mine([["unread"]])),
    (Counter[str], Counter("ab")),
    (list[int] | list[str], ["a"]),
    (Iterator[int], iter("a")),
    (Iterable[str], {"a": 1}),
]
NEVER = [
    (int, None),
    (float, 1),
    (int, 1.0),
    (TypeVar("T", bound=int), None),
    (TypeVar("T", int, str), None),
    (Port, "22"),
    (Literal[1], True),
    (Literal["a"], ["a"]),
    (Never, 1),
    (Callable, 1),
    (type[int], str),
    (type[int], 1),
    (Closes, io.StringIO()),
    (dict[str, int], OrderedDict(a=1)),
    (list[int], (1,)),
    (dict[str, int], defaultdict(int)),
    (Mapping[str, int], {"a": "b"}),
    (Facts, {}),
    (Facts, {"os": 1}),
    (Facts, {"os": "", "cores": ""}),
    (tuple[int, str], (1, 2)),
    (tuple[int], (1, 2)),
    (tuple[int], [1]),
    (Sequence[int], ["a", 1]),
    (list[int], Mine(["a"])),
    (list[int], None),
    (3, 3),
]
ONLY_SHALLOW = [
    (list[int], ["a"]),
    (set[int], {1, "a"}),
    (frozenset[int], frozenset("a")),
    (deque[int], deque("a")),
    (tuple[int, ...], (1, "a")),
    (Sequence[int], [1, "a"]),
    (dict[str, int], {1: 1}),
    (dict[str, int], {"a": 1, "b": ""}),
    (Mapping[str, int], OrderedDict(a=1, b="")),
    (list[list[int]], [[1], [2, None]]),
    (tuple[str, list[int]], ("", [""])),
    (list[Facts], [{}]),
    (list[int] | list[str], [1, "a"]),
    (list[int | None] | None, [None, 1.0]),
]


@pytest.mark.parametrize(
    ("declared", "value", "answers"),
    [(*case, (True, True)) for case in ALWAYS]
    + [(*case, (False, False)) for case in NEVER]
    + [(*case, (True, False)) for case in ONLY_SHALLOW],
)
def test_what_fits_by_default_and_deeply(declared, value, answers):
    assert (value_matches(declared, value), value_matches(declared, value, deep=True)) == answers


def test_no_check_uses_up_an_iterator_or_an_iterable_of_the_users():
    class Draining:
        def __iter__(self):
            return numbers

    numbers = itertools.count()
    assert value_matches(list[Iterable[int]], [numbers, Draining()], deep=True)
    assert next(numbers) == 0


def test_widening_reaches_wherever_a_check_reads():
    for declared, value in [
        (float, 1),
        (tuple[float], (1,)),
        (Sequence[float], [1]),
        (float | None, 1),
    ]:
        assert value_matches(declared, value, widen=True) and not value_matches(declared, value)
    assert not value_matches(float, True, widen=True) and not value_matches(int, 1.0, widen=True)
    assert value_matches(dict[str, float], {"a": 1, "b": 1.5}, deep=True, widen=True)


def test_widening_knows_numpys_numbers():
    numpy = pytest.importorskip("numpy")
    values = [numpy.int8(1), numpy.float32(1), numpy.bool(1), numpy.timedelta64(1, "s")]
    assert [value_matches(float, one, widen=True) for one in values] == [True, True, False, False]
    assert [value_matches(int, one, widen=True) for one in values] == [True, False, False, False]
    assert not value_matches(int, values[0])


def declared(text, annotation):
    return builder(f"{text}\ndef n(x: {annotation}) -> int: ...").build().nodes["x"].type


TREE = declared("Tree = int | list['Tree']", "Tree")


def test_a_value_of_any_depth_is_read_in_full():
    for leaf in (1, "a"):
        value = leaf
        for _ in range(50_000):
            value = [value]
        assert value_matches(TREE, value, deep=True) is (leaf == 1)


def test_a_shared_part_is_read_once_on_a_cycle_or_not():
    reads = []

    class Counted(type):
        def __instancecheck__(cls, value):
            reads.append(value)
            return value == "leaf"

    kind = builder(
        "Tree = Leaf | list['Tree']\ndef n(x: Tree) -> int: ...", Leaf=Counted("Leaf", (), {})
    )
    value = bottom = ["leaf"]
    for _ in range(60):
        value = [value, value]
    bottom.append(value)
    assert value_matches(kind.build().nodes["x"].type, value, deep=True)
    assert sum(read == "leaf" for read in reads if isinstance(read, str)) <= 2


def test_deep_checks_agree_with_a_fixed_point_on_random_cyclic_values():
    kind = declared(
        "A = list['A | int'] | list['B | str']\nB = list['A | None'] | list['B']", "'A'"
    )
    options = {"A": [("A", int), ("B", str)], "B": [("A", type(None)), ("B", ())]}
    answers = set()
    for seed in range(1500):
        dice = random.Random(seed)
        lists = [[] for _ in range(dice.randint(1, 6))]
        for one in lists:
            one += dice.choices([*lists, *lists, 1, "a", None], k=dice.randint(0, 3))
        fits = {(name, id(one)) for name in options for one in lists}
        for _, name, one in itertools.product(range(13), options, lists):
            if not any(
                all(isinstance(item, leaf) or (inner, id(item)) in fits for item in one)
                for inner, leaf in options[name]
            ):
                fits.discard((name, id(one)))
        answers.add(answer := value_matches(kind, lists[0], deep=True))
        assert answer is (("A", id(lists[0])) in fits), seed
    assert answers == {True, False}


def test_a_typed_dict_may_hold_itself():
    kind = declared(
        "from typing import TypedDict\nclass Hop(TypedDict):\n  to: 'Hop | None'\n  cost: int",
        "Hop",
    )
    ring = {"cost": 1}
    ring["to"] = {"cost": 2, "to": ring}
    assert value_matches(kind, ring)
    ring["to"]["cost"] = "2"
    assert not value_matches(kind, ring)


def test_text_is_not_read_for_ever_as_a_sequence_of_itself():
    kind = declared("from collections.abc import Sequence\nNest = int | Sequence['Nest']", "Nest")
    assert value_matches(kind, ["\u4e2d\u6587"], deep=True)


def test_an_array_of_no_dimensions_is_no_iterable():
    numpy = pytest.importorskip("numpy")
    assert not value_matches(Iterable[float], numpy.array(1.0))
    assert value_matches(Iterable[float], numpy.array([1.0]))
