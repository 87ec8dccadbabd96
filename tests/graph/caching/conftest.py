import importlib
import sys
import textwrap

import pytest

from .rig import Blocking


@pytest.fixture
def write(tmp_path, monkeypatch):
    """`write(name, source)` saves a module and imports it afresh."""
    folder = tmp_path / "code"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    names = set()

    def write(name, source, load=True):
        path = folder / f"{name.replace('.', '/')}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(source))
        name = name.removesuffix(".__init__")
        names.add(name)
        sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module(name) if load else None

    write.folder = folder
    yield write
    for name in names:
        sys.modules.pop(name, None)


@pytest.fixture(params=["sync", "thread", "inline"])
def build(request):
    """`build(builder)` gives each kind of driver in turn, with an `execute` that blocks."""

    def build(builder):
        if request.param == "sync":
            return builder.build()
        return Blocking(builder.build_async(sync_nodes=request.param))

    return build
