"""On random graphs and requests, every back end gives what Hamilton gives."""

import asyncio
import random

import pytest

from hostloom import Builder
from tests.graph.making import WAYS, Recorder, generated, looped, module

INPUTS = ["p", "q", "r"]


def random_case(seed):
    dice = random.Random(seed)
    names, lines, reads = [], [], {}
    for name in dice.sample([f"n{i}" for i in range(40)], dice.randint(1, 35)):
        required = dice.sample(INPUTS + names, dice.randint(0, 3))
        optional = dice.sample(["u", "v"], dice.randint(0, 2))
        params = [f"{one}: tuple" for one in required]
        params += [f"{one}: tuple = ({dice.randint(0, 9)},)" for one in optional]
        if params and dice.random() < 0.3:
            params.insert(dice.randrange(len(params)), "*")
        reads[name] = required + optional
        body = f"return ({name!r}, hash(({''.join(f'{one}, ' for one in reads[name])})))"
        lines.append(f"def {name}({', '.join(params)}) -> tuple: {body}")
        names.append(name)
    read = sorted({one for some in reads.values() for one in some} - set(names))
    inputs = {one: (one,) for one in read if one in INPUTS or dice.random() < 0.5}
    overrides = {one: ("forced", one) for one in names if dice.random() < 0.15}
    outputs = dice.choices([*names, *inputs], k=dice.choice([1, 2, 5, 80]))
    return lines, reads, outputs, {"inputs": inputs, "overrides": overrides}


def expected_order(reads, outputs, overrides):
    needed, pending = set(), list(outputs)
    while pending:
        if (name := pending.pop()) in reads and name not in overrides:
            pending += reads[name] if name not in needed else []
            needed.add(name)
    order = []
    while needed:
        order.append(min(name for name in needed if needed.isdisjoint(reads[name])))
        needed.remove(order[-1])
    return order


@pytest.mark.parametrize("seed", range(60))
def test_the_back_ends_agree_with_and_without_hooks_and_wrappers(seed):
    lines, reads, outputs, given = random_case(seed)
    plain = Builder().with_modules(module("\n".join(lines)))
    wanted = list(looped(plain, outputs, **given).items())
    order = expected_order(reads, outputs, given["overrides"])
    for run in WAYS:
        for wrappers in ([], [lambda node, call, inputs: call()]):
            made, seen = plain.with_node_wrappers(*wrappers), Recorder()
            assert list(run(made, outputs, **given).items()) == wanted
            assert list(run(made.with_hooks(seen), outputs, **given).items()) == wanted
            ran = [line.split()[1] for line in seen.story if line.startswith("NodeEnd")]
            assert ran == order if run in (looped, generated) else sorted(ran) == sorted(order)
    dice = random.Random(seed)
    mixed = module("\n".join(dice.choice(["", "async "]) + line for line in lines))
    got = asyncio.run(Builder().with_modules(mixed).build_async().execute(outputs, **given))
    assert list(got.items()) == wanted


@pytest.mark.parametrize("seed", range(60))
def test_hamilton_agrees(seed):
    hamilton = pytest.importorskip("hamilton.driver")
    lines, _, outputs, given = random_case(seed)
    made = module("\n".join(lines))
    ours, theirs = (kind().with_modules(made).build() for kind in (Builder, hamilton.Builder))
    assert ours.execute(outputs, **given) == theirs.execute(outputs, **given)
    for query in ("what_is_upstream_of", "what_is_downstream_of"):
        wanted = sorted(node.name for node in getattr(theirs, query)(*outputs))
        assert getattr(ours, query)(*outputs) == wanted
