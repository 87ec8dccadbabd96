import pytest

from hostloom.graph.marks import mark
from tests.graph.making import builder, refusal

FILES = """
def files() -> Parallelizable[str]: return ["a", "bb"]
def size(files: str) -> int: return len(files)
"""


@pytest.mark.parametrize(
    ("text", "start"),
    [
        (
            """
def users() -> Parallelizable[int]: return [1]
def quota(users: int) -> int: return users
def over(size: int, quota: int) -> bool: return size > quota""",
            "over reads the items of two blocks, by files -> size and by users -> quota",
        ),
        (
            """
def total(size: Collect[int]) -> int: return sum(size)
def half(total: int) -> int: return total // 2
def share(size: int, half: int) -> float: return size / half""",
            "share runs for each item of files, but needs all of them collected first, "
            "by size -> total -> half -> share",
        ),
        (
            "def rank(files: str, size: Collect[int]) -> int: return 0",
            "rank runs for each item of files, but needs all of them collected first, "
            "by size -> rank",
        ),
        (
            """
def total(size: Collect[int]) -> int: return sum(size)
def again(total: Collect[int]) -> int: return 0""",
            "again.total is a Collect, but total depends on no Parallelizable",
        ),
        (
            "def total(size: Collect[str]) -> int: return 0",
            "total.size requires Collect[str] but size returns int",
        ),
        (
            "def first(files: list[str]) -> str: return files[0]",
            "first.files requires list[str] but files returns Parallelizable[str]",
        ),
        (
            "def total(size: list[int]) -> int: return 0",
            "total.size requires list[int] but size returns int: to gather the items' values, "
            "write Collect[int]",
        ),
        (
            "@save_to.json(path='a')\ndef each(size: int) -> int: return 0",
            "save.each would write every item of files to one file",
        ),
        (
            """
def part(size: int) -> Parallelizable[int]: return range(size)
@save_to.json(path=source("files"))
def each(part: int) -> int: return 0""",
            "save.each would write every item of part to one file",
        ),
        (
            "def wipe(size: int) -> None: pass\nmark(wipe, 'changes', True)",
            "wipe is marked @changes, so it can't run for each item, as it would by "
            "files -> size -> wipe",
        ),
    ],
)
def test_a_wrong_reading_is_refused_at_build_with_its_path(text, start):
    (line,) = refusal(builder(FILES + text, mark=mark).build)
    assert line.startswith(start)


def test_two_blocks_that_each_need_the_other_are_refused():
    text = """
def users() -> Parallelizable[int]: return [1]
def left(files: str, users: Collect[int]) -> int: return 0
def right(users: int, size: Collect[int]) -> int: return 0"""
    (line,) = refusal(builder(FILES + text).build)
    assert "needs all of them collected first" in line and "left" in line and "right" in line


def test_a_collect_needs_a_source_even_in_a_graph_that_has_none():
    text = "def one() -> int: return 1\ndef total(one: Collect[int]) -> int: return 0"
    assert "total.one is a Collect" in refusal(builder(text).build)[0]


def test_annotations_may_be_text():
    text = f"from __future__ import annotations\n{FILES}def n(size: Collect[int]) -> int: return 7"
    assert builder(text).build().execute(["n", "size"]) == {"n": 7, "size": [1, 2]}


def test_lineage_validation_and_the_drawing_know_a_block():
    driver = builder(FILES + "def total(size: Collect[int]) -> int: return sum(size)").build()
    assert driver.what_is_the_path_between("files", "total") == ["files", "size", "total"]
    assert driver.validate(["total"], overrides={"size": 3}) == [
        "'size' has a value for each item of 'files', so it can't be overridden: "
        "override 'files', or a node that collects"
    ]
    assert "files: expected Parallelizable[str], got int" in driver.validate(
        ["total"], overrides={"files": 3}
    )
    labels = {box.name: box.lines[1] for box in driver.drawing().boxes}
    assert labels == {
        "files": "Parallelizable[str]",
        "size": "int, for each of files",
        "total": "int",
    }
    assert "== all items ==>" in driver.to_mermaid() and "all items" in driver.to_dot()
