import csv
import io
import json
import random

import pytest

from hostloom.report import pieces
from hostloom.report.values import as_text
from tests.report.results import result_of, written


def random_data(chance, depth=3):
    kind = chance.randrange(5 if depth else 3)
    if kind < 3:
        text = "".join(chance.choices('ab;= ",\né😀', k=chance.randrange(60)))
        return (text, chance.random(), None)[kind]
    items = [random_data(chance, depth - 1) for _ in range(chance.randrange(6))]
    return items if kind == 3 else {f"é{n}": item for n, item in enumerate(items)}


@pytest.fixture
def samples(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE", 20)
    monkeypatch.setattr(pieces, "_BATCH", 2)
    chance = random.Random(1)
    return [random_data(chance) for _ in range(200)]


def test_the_pieces_make_up_the_whole(samples):
    for data in samples:
        assert "".join(pieces.json_pieces(data)) == json.dumps(data)
        assert "".join(pieces.text_pieces(data)) == as_text(data)
        assert pieces.start_of(data, 30) == as_text(data)[:30]


def test_a_long_csv_cell_is_whole_and_starts_no_formula(samples):
    values = {f"r{n}": data for n, data in enumerate(samples) if data is not None}
    text = written("csv", result_of(values, per_host={"v": values}))
    for row in csv.DictReader(io.StringIO(text)):
        assert row["v"].replace("'", "") == as_text(values[row["host"]])
        cells = row["v"].replace("\n", ";").split(";")
        assert not any(cell.lstrip(' "').startswith("=") for cell in cells)
