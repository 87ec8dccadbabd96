import json
import os
import sys
from types import ModuleType

import pytest

import hostloom
from hostloom.usercode import is_users_file, is_users_module


@pytest.mark.parametrize("path", [__file__, "<stdin>", "<ipython-input-3-9f>", "flows/etl.py"])
def test_a_file_or_a_prompt_is_the_users(path):
    assert is_users_file(path)


@pytest.mark.parametrize(
    "path",
    [
        json.__file__,
        pytest.__file__,
        hostloom.__file__,
        os.path.dirname(hostloom.__file__),
        "<frozen os>",
        "/usr/lib/python3/dist-packages/yaml/__init__.py",
        "",
    ],
)
def test_python_hostloom_and_installed_files_are_not(path):
    assert not is_users_file(path)


def test_only_what_an_installer_listed_counts_in_a_target_folder(tmp_path, monkeypatch):
    (tmp_path / "lib-1.dist-info").mkdir()
    (tmp_path / "lib-1.dist-info/RECORD").write_text("lib/__init__.py,,\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert not is_users_file(str(tmp_path / "lib/part.py"))
    assert is_users_file(str(tmp_path / "mine.py"))


def test_a_module_with_no_file_goes_by_its_package():
    assert is_users_module(sys.modules[__name__])
    assert is_users_module(ModuleType("__main__"))
    assert is_users_module(ModuleType("tests.made_up"))
    assert not is_users_module(ModuleType("pytest.made_up"))
    assert not is_users_module(sys)
    assert not is_users_module(None)
