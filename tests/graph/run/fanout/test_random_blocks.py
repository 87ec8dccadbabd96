"""On random graphs with nested blocks and absence, every engine agrees with an interpreter."""

import asyncio
import random
from typing import NamedTuple

import pytest

from hostloom import ABSENT, Builder
from tests.graph.making import ENGINES, Recorder, module


class Read(NamedTuple):
    name: str
    collects: bool
    if_absent: str  # "take", "default" or "skip"


class Spec(NamedTuple):
    reads: list[Read]
    blocks: tuple[str, ...]  # with its own name last, if it is a source
    absent_one_in: int


def compute(name, is_source, absent_one_in, args):
    dice = random.Random(repr((name, args)))
    if absent_one_in and not dice.randrange(absent_one_in):
        return ABSENT
    items = [dice.randrange(999) for _ in range(dice.randrange(4))]
    return items if is_source else sum(items)


def random_graph(dice):
    """A node never reads what needs one of its own blocks collected, which would be refused."""
    specs, needs = {}, {}
    for name in dice.sample([f"n{i}" for i in range(30)], dice.randint(3, 14)):
        reads, blocks, needed = [], (), set()
        for other in dice.sample(list(specs), min(len(specs), dice.randint(1, 3))):
            theirs = specs[other].blocks
            collects = bool(theirs) and dice.random() < 0.35
            seen = theirs[:-1] if collects else theirs
            short, long = sorted((seen, blocks), key=len)
            more = needed | needs[other] | ({theirs[-1]} if collects else set())
            if long[: len(short)] == short and more.isdisjoint(long):
                reads.append(Read(other, collects, dice.choice(["take", "default", "skip"])))
                blocks, needed = long, more
        is_source = len(blocks) < 3 and dice.random() < 0.35
        specs[name] = Spec(reads, (*blocks, name) if is_source else blocks, dice.choice([0, 0, 4]))
        needs[name] = needed
    return specs


def source_of(name, spec, start):
    params = []
    for read in spec.reads:
        written = "Collect[int]" if read.collects else "int"
        ending = {"take": " | Absent", "default": " = -1", "skip": ""}[read.if_absent]
        params.append(f"{read.name}: {written}{ending}")
    is_source = name in spec.blocks
    result = ("Parallelizable[int]" if is_source else "int") + " | Absent" * bool(
        spec.absent_one_in
    )
    args = f"[{', '.join(read.name for read in spec.reads)}]"
    return (
        f"{start} {name}({'*, ' * bool(params)}{', '.join(params)}) -> {result}:"
        f" return compute({name!r}, {is_source}, {spec.absent_one_in}, {args})"
    )


def interpreted(specs, outputs):
    def value(name, items):
        if name in items:
            return items[name]
        spec, args = specs[name], []
        for read in spec.reads:
            arg = listed(read.name, items, len(specs[read.name].blocks) - read.collects)
            if read.collects and arg is not ABSENT:
                arg = [one for one in arg if one is not ABSENT]
            if arg is ABSENT and read.if_absent == "skip":
                return ABSENT
            args.append(-1 if arg is ABSENT and read.if_absent == "default" else arg)
        return compute(name, name in spec.blocks, spec.absent_one_in, args)

    def listed(name, items, depth):
        blocks = specs[name].blocks
        if depth == len(blocks):
            return value(name, items)
        items = {source: items[source] for source in blocks[:depth]}
        if (each := value(blocks[depth], items)) is ABSENT:
            return ABSENT
        return [listed(name, {**items, blocks[depth]: item}, depth + 1) for item in each]

    return {name: listed(name, {}, 0) for name in outputs}


@pytest.mark.parametrize("seed", range(40))
def test_every_engine_and_any_number_of_threads_give_one_answer(seed):
    dice = random.Random(seed)
    specs = random_graph(dice)
    outputs = dice.sample(list(specs), 3)

    def made(*starts):
        lines = [source_of(name, spec, dice.choice(starts)) for name, spec in specs.items()]
        return Builder().with_modules(module("\n".join(lines), compute=compute))

    plain = made("def")
    try:
        plain.build()
    except ValueError as error:  # two blocks that each need the other
        assert "needs all of them collected first" in str(error)
        return
    wanted = interpreted(specs, outputs)
    for run in ENGINES:
        assert run(plain, outputs) == wanted
    for threads in (1, 2, 7):
        assert plain.with_threads(threads).with_hooks(Recorder()).build().execute(outputs) == wanted
    assert asyncio.run(made("def", "async def").build_async().execute(outputs)) == wanted
