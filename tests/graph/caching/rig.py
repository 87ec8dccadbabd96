import asyncio
import copy
import textwrap

from hostloom import Builder, MemoryCache


class Blocking:
    """An async driver that is called as a sync one."""

    def __init__(self, driver):
        self.driver = driver
        self.explain_cache = driver.explain_cache

    def execute(self, *args, **kwargs):
        return asyncio.run(self.driver.execute(*args, **kwargs))


class Calls:
    """A node wrapper. `take()` gives the nodes that have run since it was last called."""

    def __init__(self):
        self.names = []

    def __call__(self, node, call, inputs):
        self.names.append(node.name)
        return call()

    def take(self):
        names, self.names = self.names, []
        return sorted(names)


class Shelf:
    """A store of a user's own, which notes the size of all that is read from it."""

    def __init__(self):
        self.entries = {}
        self.read = []

    def get(self, key):
        self.read.append(len(self.entries.get(key, b"")))
        return self.entries.get(key)

    def set(self, key, value):
        self.entries[key] = value

    def lose_large_entries(self):
        self.entries = {key: data for key, data in self.entries.items() if len(data) < 10_000}


def cached(*parts, store=None, calls=None):
    """A builder of these functions or modules, with a cache."""
    builder = Builder().with_cache(MemoryCache() if store is None else store)
    builder = (builder.with_functions if callable(parts[0]) else builder.with_modules)(*parts)
    return builder if calls is None else builder.with_node_wrappers(calls)


def statuses(driver, outputs, **request):
    return {name: one.status for name, one in driver.explain_cache(outputs, **request).items()}


class Reruns:
    """Runs a module's source with and without one store, and checks that both agree."""

    def __init__(self, write, head=""):
        self.write, self.head, self.store = write, head, MemoryCache()

    def __call__(self, source, outputs, **inputs):
        """The nodes that ran with the cache."""
        calls, answers = Calls(), []
        for builder in (Builder(), Builder().with_cache(self.store).with_node_wrappers(calls)):
            module = self.write("rerun", self.head + textwrap.dedent(source))
            driver = builder.with_modules(module).build()
            answers.append(repr(driver.execute(outputs.split(), inputs=copy.deepcopy(inputs))))
        assert answers[0] == answers[1]
        return calls.take()
