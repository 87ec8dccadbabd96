"""Cache folders as releases wrote them: each holds one run of `SOURCE`, and one entry by hand."""

import pickle
import shutil
from pathlib import Path

import pytest

from hostloom import DiskCache
from hostloom.graph.caching.stores import entries

from .rig import Calls, cached

SOURCE = """
def vlans(count: int) -> list: return list(range(count))
def total(vlans: list) -> int: return sum(vlans)
"""


@pytest.fixture
def folder(tmp_path):
    def copy(number):
        made = tmp_path / "store"
        made.mkdir(0o700)
        for file in (Path(__file__).parent / "folders" / f"format{number}").iterdir():
            shutil.copyfile(file, made / file.name).chmod(0o600)
        return made

    return copy


def test_a_folder_of_format_1_opens_misses_and_is_cleaned_within_its_bound(folder, write):
    path, calls = folder(1), Calls()
    old = set(path.iterdir())
    store = DiskCache(path, max_bytes=4000)
    assert len(old) == 3 and store.get("greeting") is None
    driver = cached(write("vlans", SOURCE), store=store, calls=calls).build()
    assert [driver.execute(["total"], inputs={"count": 4}) for _ in "ab"] == [{"total": 6}] * 2
    assert calls.take() == ["total", "vlans"]
    for count in range(5, 30):
        driver.execute(["total"], inputs={"count": count})
    assert sum(file.stat().st_size for file in path.iterdir()) <= 4000
    assert old.isdisjoint(path.iterdir())


def test_a_folder_of_format_2_is_read(folder):
    # Its keys hold a version of Python, so they are taken from the files.
    store = DiskCache(path := folder(2))
    assert store.get("greeting") == b"hello"
    held = [file.read_bytes()[33:] for file in path.iterdir()]
    found = [entries.find(store, pickle.loads(data)[1]) for data in held if data != b"hello"]
    assert {repr(pickle.loads(entry.pickled)) for entry in found} == {"[0, 1, 2, 3]", "6"}
