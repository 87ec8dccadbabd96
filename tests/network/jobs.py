"""Running a change, or one of the examples, on some routers."""

import importlib.util
from pathlib import Path

from hostloom import Apply, Builder, Fleet, Job, ensure
from hostloom.network import DeviceConfig

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name):
    spec = importlib.util.spec_from_file_location(name, EXAMPLES / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def run(job, inventory, changes=None, runner=None, **options):
    with Fleet(inventory, *[runner] * bool(runner)) as fleet:
        return Job(job, fleet).execute(changes=changes, **options)


def push(inventory, text, *nodes, changes=None, runner=None, **options):
    """Apply `text`, in which {n} is the last digit of the router's name, as the node `pushed`."""

    @ensure
    def pushed(name: str) -> DeviceConfig:
        return DeviceConfig(text.replace("{n}", name[-1]), **options)

    return run(Builder().with_functions(pushed, *nodes), inventory, changes or Apply(), runner)
