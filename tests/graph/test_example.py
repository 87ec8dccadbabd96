import runpy
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "traffic_model.py"


def test_the_model_finds_the_weights_of_the_sample_data(tmp_path, monkeypatch, capsys):
    pytest.importorskip("sklearn"), pytest.importorskip("pyarrow")
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), str(tmp_path / "days")])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert capsys.readouterr().out == f"{ {'load': 20.0, 'errors': 3.0, 'hours': 59 * 24} }\n"
