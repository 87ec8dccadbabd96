import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("runner", ["asyncio", "threaded"])
def test_a_faulty_fleet_short_of_descriptors_ends_rightly_and_leaks_nothing(runner):
    options = ["80", "--descriptors", "48", "--deadline", "7", "--runner", runner]
    done = subprocess.run(
        [sys.executable, "-W", "always::ResourceWarning", "-m", "benchmarks.soak", *options],
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
    )
    assert done.stderr == ""
    assert json.loads(done.stdout)["failures"] == 6
