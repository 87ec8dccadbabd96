"""Code written for Nornir runs with its imports changed."""

import ast
import sys
from importlib import import_module
from pathlib import Path
from types import FunctionType, ModuleType

import pytest

import hostloom
from hostloom import AND, F_BASE, NOT_F, OR, F, Host, InitNornir, Inventory, Parameter

nornir = pytest.importorskip("nornir")
METHODS = (FunctionType, classmethod, staticmethod, property)
ROOT = Path(nornir.__file__).parent


def public_names():
    for path in ROOT.rglob("*.py"):
        parts = path.relative_to(ROOT.parent).with_suffix("").parts
        module = import_module(".".join(parts).removesuffix(".__init__"))
        for statement in ast.parse(path.read_text()).body:
            [target] = getattr(statement, "targets", [getattr(statement, "target", statement)])
            name = getattr(target, "name", getattr(target, "id", "_"))
            if name[0] != "_" and name not in ("T", "logger"):
                yield name, getattr(module, name)


def test_every_public_name_and_method_is_here():
    missing = []
    for name, theirs in public_names():
        if not hasattr(hostloom, name):
            missing.append(name)
        elif isinstance(theirs, type) and isinstance(ours := getattr(hostloom, name), type):
            methods = [key for key, value in vars(theirs).items() if isinstance(value, METHODS)]
            ours = ours() if name == "Processors" else ours  # it finds its hooks when asked
            missing += [f"{name}.{m}" for m in methods if m[0] != "_" and not hasattr(ours, m)]
    assert missing == []


def test_nornirs_own_loader_runs_on_our_classes(tmp_path, monkeypatch):
    source = (ROOT / "plugins/inventory/simple.py").read_text()
    loader = ModuleType("loader")
    monkeypatch.setitem(sys.modules, "loader", loader)
    exec(source.replace("from nornir.core.inventory import", "from hostloom import"), vars(loader))
    monkeypatch.chdir(tmp_path)
    Path("hosts.yaml").write_text("r1: {groups: [core]}")
    Path("groups.yaml").write_text("core: {groups: [site]}\nsite: {platform: eos}")
    assert loader.SimpleInventory().load().hosts["r1"].platform == "eos"


def test_filters_are_built_and_subclassed_by_name():
    class Odd(F_BASE):
        def __call__(self, host):
            return host["n"] % 2

    class Loosely(F):
        def __call__(self, host):
            return super().__call__(host) or host["n"] == 4

    inventory = Inventory({f"r{n}": Host(f"r{n}", data={"n": n}) for n in range(1, 5)})
    for condition, names in [
        (AND(Odd(), F(n__gt=1)), "r3"),
        (OR(F(n=2), ~Odd()), "r2 r4"),
        (NOT_F(n=1, name="r2"), "r3 r4"),
        (Loosely(n=1), "r1 r4"),
        (~Loosely(n=1), "r2 r3"),
    ]:
        assert list(inventory.filter(condition).hosts) == names.split()
    assert (AND(F(a=1), F(b=2)).op1, (F(a=1) | F(b=2)).op2) == (F(a=1), F(b=2))


def test_the_helpers_give_what_nornirs_do(tmp_path, monkeypatch):
    theirs = dict(public_names())
    text, filters = "{% if a %}\n{{ a | twice }}{% endif %}\n", {"twice": lambda n: n * 2}
    (tmp_path / "t.j2").write_text(text)
    for name, words in [("render_from_string", [text]), ("render_from_file", [tmp_path, "t.j2"])]:
        assert getattr(hostloom, name)(*words, filters, a=2) == theirs[name](*words, filters, a=2)
    monkeypatch.setenv("WORKERS", "7")
    for kind in (Parameter, theirs["Parameter"]):
        assert [kind("WORKERS", default=1).resolve(value) for value in (None, 2)] == [7, 2]


def test_a_secret_in_the_configuration_is_masked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOOK", "https://chat.example/T0KEN")
    Path("hosts.yaml").write_text("r1:")
    Path("config.yaml").write_text("user_defined: {hook: !env HOOK}")

    def post(task):
        raise OSError(task.nornir.config.user_defined["hook"])

    assert InitNornir("config.yaml").run(post)["r1"].result.endswith("OSError: ********\n")
