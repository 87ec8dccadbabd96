import copy
import errno
import os
import pickle
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from hostloom.graph.caching import DiskCache, MemoryCache


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


@pytest.fixture(params=["memory", "disk"])
def bounded(request, tmp_path):
    if request.param == "memory":
        return MemoryCache(max_bytes=10_000)
    return DiskCache(tmp_path / "store", max_bytes=10_000)


def test_the_least_recently_used_entries_go_first(bounded):
    for number in range(40):
        bounded.set(str(number), bytes(1000))
        assert bounded.get("0") == bytes(1000)
    kept = [number for number in range(1, 40) if bounded.get(str(number))]
    assert 5 <= len(kept) <= 9
    assert kept == list(range(40 - len(kept), 40))


def test_an_entry_beyond_the_bound_is_skipped_and_evicts_no_other(bounded):
    bounded.set("small", b"1")
    bounded.set("large", b"old")
    bounded.set("large", bytes(10_001))
    assert (bounded.get("small"), bounded.get("large")) == (b"1", None)
    bounded.clear()
    assert bounded.get("small") is None


def test_threads_read_only_what_was_written(bounded):
    def work(seed):
        rng = random.Random(seed)
        for _ in range(200):
            key = str(rng.randrange(30))
            bounded.set(key, key.encode() * 400)
            key = str(rng.randrange(30))
            assert bounded.get(key) in (None, key.encode() * 400)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda store: pickle.loads(pickle.dumps(store))])
def test_a_copy_has_the_bounds_and_only_a_folder_shares_entries(clone, tmp_path):
    memory, disk = MemoryCache(max_entries=2), DiskCache(tmp_path, max_bytes=500)
    for key in "abc":
        memory.set(key, b"1")
        disk.set(key, b"1")
    assert (len(memory), len(clone(memory)), clone(memory).max_entries) == (2, 0, 2)
    assert (clone(disk).get("a"), clone(disk).max_bytes) == (b"1", 500)


@pytest.mark.parametrize(("bound", "error"), [(0, ValueError), ("1GB", TypeError)])
def test_a_bad_bound_is_named(bound, error, tmp_path):
    with pytest.raises(error, match="max_entries"):
        MemoryCache(max_entries=bound)
    with pytest.raises(error, match="max_bytes"):
        DiskCache(tmp_path, max_bytes=bound)


def test_a_new_folder_and_its_files_are_private(tmp_path):
    DiskCache(tmp_path / "a" / "b").set("../key", b"1")
    (entry,) = (tmp_path / "a" / "b").iterdir()
    assert (entry.parent.stat().st_mode & 0o777, entry.stat().st_mode & 0o777) == (0o700, 0o600)


@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
def test_a_folder_that_others_can_write_is_refused(tmp_path, mode):
    tmp_path.chmod(mode)
    with pytest.raises(ValueError, match="other users can write"):
        DiskCache(tmp_path)


def test_another_users_folder_or_entry_is_refused(tmp_path, monkeypatch):
    store = DiskCache(tmp_path)
    store.set("key", b"1")
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    assert store.get("key") is None
    with pytest.raises(ValueError, match="other users can write"):
        DiskCache(tmp_path)


def test_a_file_in_the_folders_place_is_named(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(ValueError, match="it is a file"):
        DiskCache(tmp_path / "taken")


def test_a_torn_or_foreign_entry_is_a_miss(tmp_path):
    store = DiskCache(tmp_path)
    store.set("other", b"wrong")
    (other,) = tmp_path.iterdir()
    store.set("key", b"value")
    (entry,) = set(tmp_path.iterdir()) - {other}
    whole = entry.read_bytes()
    damaged = [whole + b"\0", other.read_bytes(), pickle.dumps(b"value")]
    for at in range(len(whole)):
        damaged += [whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]]
    for data in damaged:
        entry.write_bytes(data)
        assert store.get("key") is None
    entry.unlink()
    os.mkfifo(entry)
    assert store.get("key") is None
    store.set("key", b"value")
    assert store.get("key") == b"value"


def test_a_large_entry_is_checked_too(tmp_path):
    store = DiskCache(tmp_path)
    store.set("key", bytes(200_000))
    assert store.get("key") == bytes(200_000)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-1] + b"1")
    assert store.get("key") is None


def test_files_that_are_not_entries_are_never_removed(tmp_path):
    (tmp_path / "notes.txt").write_bytes(bytes(5000))
    store = DiskCache(tmp_path, max_bytes=1000)
    for number in range(9):
        store.set(str(number), bytes(300))
    store.clear()
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_tiny_entries_are_bounded_in_number(tmp_path):
    store = DiskCache(tmp_path, max_bytes=200_000)
    for number in range(1500):
        store.set(str(number), b"1")
    assert 500 < len(list(tmp_path.iterdir())) <= 1000


def test_a_full_disk_skips_the_entry_and_leaves_nothing(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    DiskCache(tmp_path).set("key", b"1")
    assert not list(tmp_path.iterdir())


def test_a_folder_removed_meanwhile_is_made_again(tmp_path):
    store = DiskCache(tmp_path / "store")
    shutil.rmtree(store.path)
    assert store.get("key") is None
    store.set("key", b"1")
    assert store.get("key") == b"1"


WRITER = """
import itertools, sys
from hostloom.graph.caching import DiskCache
store = DiskCache(sys.argv[1], max_bytes=8_000_000)
for number in itertools.count():
    store.set(str(number % 30), bytes([number % 30]) * 400_000)
    if number == 40:
        print(flush=True)
"""


def test_writers_killed_at_work_leave_whole_entries_within_the_bound(tmp_path):
    command = [sys.executable, "-c", WRITER, str(tmp_path)]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    try:
        assert all(writer.stdout.readline() for writer in writers)
    finally:
        for writer in writers:
            writer.kill()
            writer.communicate()
    store = DiskCache(tmp_path, max_bytes=8_000_000)
    found = {number: store.get(str(number)) for number in range(30)}
    assert all(value in (None, bytes([number]) * 400_000) for number, value in found.items())
    assert any(found.values())
    assert size_of(tmp_path) <= 8_000_000 + len(writers) * 2 * 400_100


def test_a_writer_that_dies_mid_write_leaves_the_old_entry_and_its_scrap_is_swept(tmp_path):
    script = """
import resource, signal, sys
from hostloom.graph.caching import DiskCache
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
DiskCache(sys.argv[1]).set("key", bytes(100_000))
"""
    DiskCache(tmp_path).set("key", b"old")
    assert subprocess.run([sys.executable, "-B", "-c", script, str(tmp_path)]).returncode < 0
    (scrap,) = tmp_path.glob("*.partial.*")
    assert DiskCache(tmp_path).get("key") == b"old"
    os.utime(scrap, (0, 0))
    DiskCache(tmp_path).set("next", b"1")
    assert not scrap.exists()
