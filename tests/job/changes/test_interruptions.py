"""The libraries' errors that make a change `unknown` are named as the libraries name them."""

import importlib
from importlib.util import find_spec

import pytest

from hostloom.job.changes.interruptions import _LIBRARIES, is_interruption

INSTALLED = [module for module in _LIBRARIES if find_spec(module.partition(".")[0])]


@pytest.mark.parametrize("module", INSTALLED)
def test_each_named_error_exists_and_is_an_interruption(module):
    for name in _LIBRARIES[module]:
        kind = getattr(importlib.import_module(module), name)
        assert is_interruption(kind.__new__(kind))
