import subprocess
import sys

import pytest

from hostloom.inventory import (
    CapabilityConnectionPluginRegister,
    ConnectionPluginRegister,
    InventoryPluginRegister,
    PluginAlreadyRegistered,
    PluginNotRegistered,
    PluginRegister,
    SimpleInventory,
    connection_capabilities,
)


class Wire:
    capabilities = frozenset({"sync"})

    def open(self, **parameters): ...

    def close(self): ...


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_name_holds_one_plugin_and_registers_share_nothing():
    register, other = PluginRegister("tests.none"), PluginRegister("tests.none")
    register.register("first", int)
    register.register("first", int)
    with pytest.raises(PluginAlreadyRegistered):
        register.register("first", str)
    assert (register.get_plugin("first"), other.available) == (int, {})
    with pytest.raises(PluginNotRegistered, match="did you mean 'first'"):
        register.get_plugin("frist")
    register.deregister("first")
    with pytest.raises(PluginNotRegistered):
        register.deregister("first")


def test_only_the_installed_plugin_asked_for_is_imported(tmp_path, monkeypatch):
    register = PluginRegister("tests.things")
    assert register.names() == []
    info = tmp_path / "things-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: things\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tests.things]\ngood = math:pi\nbroken = gone:x\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert register.get_plugin("good") == pytest.approx(3.14159)
    with pytest.raises(ModuleNotFoundError):
        register.get_plugin("broken")


def test_auto_register_fills_available():
    register = PluginRegister("tests.none", builtin={"number": "builtins:int"})
    register.auto_register()
    assert register.available == {"number": int}
    register.deregister_all()
    assert register.available == {}


def test_our_plugins_are_found():
    assert InventoryPluginRegister.get_plugin("SimpleInventory") is SimpleInventory
    assert connection_capabilities("ssh") == {"sync", "asyncio"}


def test_plugins_installed_for_nornir_are_found():
    pytest.importorskip("nornir")
    assert InventoryPluginRegister.get_plugin("YAMLInventory").__module__.startswith("nornir_utils")
    assert connection_capabilities("netmiko") == {"sync"}


def test_a_plugin_in_nornirs_own_register_is_found(monkeypatch):
    connections = pytest.importorskip("nornir.core.plugins.connections")
    monkeypatch.setitem(connections.ConnectionPluginRegister.available, "theirs", Wire)
    assert ConnectionPluginRegister.get_plugin("theirs") is Wire


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"capabilities": None}, "must declare"),
        ({"capabilities": "sync"}, "must declare"),
        ({"capabilities": set()}, "must declare"),
        ({"capabilities": {"trio"}}, "must declare"),
        ({"capabilities": {"sync", "asyncio"}}, "async def aopen"),
        ({"capabilities": {"asyncio"}, "aopen": Wire.open}, "async def aopen"),
        ({"close": None}, "def close"),
    ],
)
def test_an_unfit_connection_plugin_is_refused_as_it_registers(body, message):
    with pytest.raises(TypeError, match=message):
        CapabilityConnectionPluginRegister.register("unfit", type("Unfit", (Wire,), body))


def test_a_name_is_in_one_connection_register_only(monkeypatch):
    monkeypatch.setattr(ConnectionPluginRegister, "available", {"old": Wire})
    monkeypatch.setattr(CapabilityConnectionPluginRegister, "available", {"new": Wire})
    with pytest.raises(PluginAlreadyRegistered):
        CapabilityConnectionPluginRegister.register("old", Wire)
    with pytest.raises(PluginAlreadyRegistered):
        ConnectionPluginRegister.register("new", Wire)


def test_importing_the_layer_loads_no_third_party_module():
    code = "import sys, hostloom.inventory; print({'nornir', 'yaml', 'asyncio'} & set(sys.modules))"
    assert python(code) == "set()"


def test_the_layer_works_without_nornir(tmp_path):
    (tmp_path / "hosts.yaml").write_text("r1: {site: fra}")
    code = f"""
import sys
sys.modules["nornir"] = None
from hostloom.inventory import *
host = load_inventory({str(tmp_path)!r}).filter(F(site="fra")).hosts["r1"]
try:
    host.close_connection("ssh")
except ConnectionException as error:
    print(error)
"""
    assert python(code) == "the connection 'ssh' is not open"
