"""Small ways to make graphs in tests."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from textwrap import dedent
from types import ModuleType

import pytest

import hostloom.graph
from hostloom import Builder, Hook

_numbers = count()


def module(text, library=hostloom.graph, **names):
    """A module of this source, which sees the library's public names without importing them."""
    made = ModuleType(f"made_{next(_numbers)}")
    vars(made).update({k: v for k, v in vars(library).items() if k[0] != "_"}, **names)
    sys.modules[made.__name__] = made
    exec(compile(dedent(text), f"{made.__name__}.py", "exec", dont_inherit=True), vars(made))
    return made


def builder(text, **names):
    return Builder().with_modules(module(text, **names))


def of(*functions):
    return Builder().with_functions(*functions)


def refusal(action, *args, kind=ValueError, **kwargs):
    """The lines of the error that the action raises."""
    with pytest.raises(kind) as caught:
        action(*args, **kwargs)
    return str(caught.value).splitlines()


def looped(builder, outputs, **given):
    return builder.build().execute(outputs, **given)


def generated(builder, outputs, **given):
    return builder.build().prepare(outputs, **given).run(**given)


def inline(builder, outputs, **given):
    return asyncio.run(builder.build_async(sync_nodes="inline").execute(outputs, **given))


def threaded(builder, outputs, **given):
    return asyncio.run(builder.build_async().execute(outputs, **given))


def on_threads(builder, outputs, **given):
    return builder.with_threads(3).build().execute(outputs, **given)


def on_executor(builder, outputs, **given):
    with ThreadPoolExecutor(2) as executor:
        return builder.with_executor(executor).build().execute(outputs, **given)


WAYS = (looped, generated, inline, threaded)
every_way = pytest.mark.parametrize("run", WAYS)
ENGINES = (*WAYS, on_threads, on_executor)
every_engine = pytest.mark.parametrize("run", ENGINES)


def failure(action, *args, kind=Exception, **kwargs):
    """The error that the action raises."""
    with pytest.raises(kind) as caught:
        action(*args, **kwargs)
    return caught.value


class Recorder(Hook):
    def __init__(self):
        self.events = []

    def before_run(self, event):
        self.events.append(event)

    before_node = after_node = after_run = before_run

    @property
    def story(self):
        return [
            f"{type(event).__name__} {event.node.name if hasattr(event, 'node') else ''}".strip()
            for event in self.events
        ]
