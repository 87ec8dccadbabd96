"""Which edits make a change's code another, as a second process would find."""

import importlib
import sys

import pytest

from hostloom import Apply, Job, JobRefusedError
from tests.job.rig import fleet_of

HELPERS = (
    "LIMIT = 1\ndef limit():\n    return 1\nclass Box:\n    def size(self):\n        return 1\n"
)


@pytest.fixture
def apply(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "kit").mkdir()
    (tmp_path / "kit" / "__init__.py").touch()

    def forget():
        for name in ("edited", "kit", "kit.parts"):
            sys.modules.pop(name, None)

    def apply(top, body, helpers, resume):
        forget()
        (tmp_path / "kit" / "parts.py").write_text(helpers)
        source = (
            f"from hostloom import *\n{top}\n@changes\ndef push(name: str) -> int:\n    {body}\n"
        )
        (tmp_path / "edited.py").write_text(source)
        importlib.invalidate_caches()
        job = Job(importlib.import_module("edited"), fleet_of(1))
        assert job.execute(changes=Apply(journal=tmp_path / "journal", resume=resume)).ok

    yield apply
    forget()


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("from kit.parts import limit", "return limit()"),
        ("from kit.parts import LIMIT as MOST", "return MOST"),
        ("from kit.parts import *", "return LIMIT"),
        ("import kit.parts", "return kit.parts.limit()"),
        ("from kit import parts", "return parts.Box().size()"),
        ("try:\n    from kit.parts import LIMIT\nexcept ImportError:\n    pass", "return LIMIT"),
        ("", "from kit.parts import limit; return limit()"),
        ("", "from kit import parts; return parts.LIMIT"),
    ],
)
def test_an_edit_to_what_a_change_reaches_is_refused(apply, top, body):
    apply(top, body, HELPERS, resume=False)
    apply(top, f'"A docstring."; {body}', f"# A comment.\n{HELPERS}UNUSED = 2\n", resume=True)
    with pytest.raises(JobRefusedError, match="the code of 'push' differs"):
        apply(top, body, HELPERS.replace("1", "22"), resume=True)


def test_a_scripts_own_calls_are_no_part_of_its_changes(apply):
    apply("print(1)", "print(name); return 1", HELPERS, resume=False)
    apply("print(2)", "print(name); return 1", HELPERS, resume=True)
