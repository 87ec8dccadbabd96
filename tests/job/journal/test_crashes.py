import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("kind", "seed"), [("threaded", "1"), ("asyncio", "2")])
def test_no_kill_makes_a_change_run_twice_or_go_unrecorded(tmp_path, kind, seed):
    command = [sys.executable, "-m", "tests.job.journal.crashing", tmp_path, kind, seed]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) >= 12
