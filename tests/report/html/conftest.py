import os
import shutil

import pytest
from playwright.sync_api import sync_playwright


def program(name):
    path = shutil.which(name)
    if not path and not os.environ.get("CI"):
        pytest.skip(f"needs {name}")
    assert path, f"CI needs {name}"
    return path


@pytest.fixture(scope="package")
def chromium():
    path = program("chromium")
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=path, args=offline)
