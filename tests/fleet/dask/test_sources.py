"""The user's modules reach workers that can't import them, and are never stale there."""

import importlib
import shutil
import sys
import threading

import pytest

from hostloom.fleet import DaskRunner, Fleet
from hostloom.fleet.dask.importing import SentModules
from hostloom.fleet.dask.sources import ModuleFinder, ModuleSource
from hostloom.inventory import ConnectionPluginRegister
from tests.fleet.rig import inventory_of


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes files into a folder that only this process has on its path."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        importlib.invalidate_caches()

    yield write
    for name in [name for name in sys.modules if name.startswith("site_")]:
        del sys.modules[name]


def answers(client, task):
    result = Fleet(inventory_of(4), DaskRunner(client)).run(task, raise_on_error=True)
    return {each.result for each in result.values()}


PROJECT = {
    "site_tasks.py": """
import threading
from dataclasses import dataclass
from site_kit import names

LOCK = threading.Lock()

@dataclass(frozen=True)
class Answer:
    text: str

def ask(task):
    from site_bare.deep import late
    with LOCK:
        return Answer(names.FIRST + late.LAST)

def fail(task):
    raise KeyError("on this line")
""",
    "site_kit/__init__.py": "",
    "site_kit/names.py": "from .letters import A as FIRST",
    "site_kit/letters.py": "A = 'é'",
    "site_kit/unused.py": "",
    "site_bare/deep/late.py": "import yaml, json\nLAST = 'z'",
    "site_passwords.py": "",
}


def test_modules_packages_and_late_imports_travel_without_a_shared_disk(client, project, tmp_path):
    project(PROJECT)
    tasks = importlib.import_module("site_tasks")
    importlib.import_module("site_bare.deep.late")
    assert answers(client, tasks.ask) == {tasks.Answer("éz")}
    shutil.rmtree(tmp_path)
    client.run(lambda: sys.modules.pop("site_tasks", None) and None)
    assert answers(client, tasks.ask) == {tasks.Answer("éz")}
    failed = Fleet(inventory_of(1), DaskRunner(client)).run(tasks.fail)
    assert 'raise KeyError("on this line")' in failed["h0"].result


def test_only_what_the_code_reaches_is_sent(project):
    project(PROJECT)
    importlib.import_module("site_passwords")
    assert sorted(ModuleFinder().reached_from(["site_tasks", "hostloom.fleet", "absent"])) == [
        *("site_bare", "site_bare.deep", "site_bare.deep.late"),
        *("site_kit", "site_kit.letters", "site_kit.names", "site_tasks"),
    ]
    assert "site_bare" not in sys.modules


def test_a_package_installed_outside_site_packages_is_not_sent(project):
    record = "site_lib/__init__.py,,\nsite_one.py,,\n"
    project({"site_lib/__init__.py": "", "site_one.py": "", "lib-1.dist-info/RECORD": record})
    project({"site_job.py": "import site_lib, site_one"})
    assert list(ModuleFinder().reached_from(["site_job"])) == ["site_job"]


def test_a_local_function_brings_the_modules_that_it_imports(client, project):
    def late(task):
        import site_late

        return site_late.VALUE

    for value in (1, 2):
        project({"site_late.py": f"VALUE = {value}"})
        assert answers(client, late) == {value}


def test_workers_run_what_this_process_has_loaded(client, project):
    project(
        {"site_job.py": "from site_help import N\ndef n(task): return N", "site_help.py": "N=1"}
    )
    job = importlib.import_module("site_job")
    assert answers(client, job.n) == {1}
    project({"site_help.py": "N=2"})
    assert answers(client, job.n) == {1}
    importlib.reload(sys.modules["site_help"])
    assert answers(client, importlib.reload(job).n) == {2}


def test_a_copy_that_the_worker_imported_for_itself_gives_way(client, project):
    project({"site_own.py": "def n(task): return 'sent'"})
    client.run(lambda: sys.modules.update(site_own=type(sys)("site_own")))
    assert answers(client, importlib.import_module("site_own").n) == {"sent"}


def test_another_version_waits_for_the_shards_that_use_the_present_one(project, monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    sent, waiting, seen = SentModules(), threading.Event(), []

    def use(number):
        sources = {"site_v": ModuleSource(b"N = %d" % number, "site_v.py", None)}
        return sent.using(sources, "a client", waiting.set)

    def second():
        with use(2):
            seen.append(importlib.import_module("site_v").N)

    with use(1), use(1):
        (thread := threading.Thread(target=second)).start()
        waiting.wait()
        seen.append(importlib.import_module("site_v").N)
    thread.join()
    assert seen == [1, 2]


def test_one_clients_modules_are_not_there_for_the_next(project, monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    sent = SentModules()
    with sent.using({"site_old": ModuleSource(b"", "site_old.py", None)}, "one", pytest.fail):
        importlib.import_module("site_old")
    with sent.using({}, "the next", pytest.fail), pytest.raises(ModuleNotFoundError):
        importlib.import_module("site_old")


def test_a_module_that_registers_a_plugin_can_be_loaded_again(client, project, monkeypatch):
    text = """
from hostloom import ConnectionPluginRegister
class Plugin:
    connection = %d
    def open(self, **parameters): ...
    def close(self): ...
ConnectionPluginRegister.register("site", Plugin)
def connect(task): return task.host.get_connection("site")
"""
    for version in (1, 2):
        monkeypatch.setattr(ConnectionPluginRegister, "available", {})
        sys.modules.pop("site_plugin", None)
        project({"site_plugin.py": text % version})
        assert answers(client, importlib.import_module("site_plugin").connect) == {version}
