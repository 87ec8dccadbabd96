import pytest

from hostloom import InventoryError, load_inventory

openpyxl = pytest.importorskip("openpyxl")
pytest.importorskip("python_calamine")

ROWS = [["Name", "IP", "Port", "Site", "Rack"], ["r1", "192.0.2.1", 2222, "fra", 4.5], [101]]


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for row in [["Our routers"], [], *ROWS]:
        book.active.append(row)
    return book


def read(book, folder):
    book.save(folder / "hosts.xlsx")
    return load_inventory(folder)


def test_a_sheet_gives_what_its_csv_does(book, tmp_path):
    (tmp_path / "same.csv").write_text("\n".join(",".join(map(str, row)) for row in ROWS))
    book.create_sheet("Notes", 0).append(["ask before a reboot"])
    inventory = read(book, tmp_path)
    assert inventory.dict() == load_inventory(tmp_path / "same.csv").dict()
    assert (inventory.hosts["r1"].port, inventory.hosts["101"].source_of().line) == (2222, 5)


def test_a_cell_that_spans_rows_is_each_ones(book, tmp_path):
    book.active.merge_cells("D4:D5")
    assert read(book, tmp_path).hosts["101"]["site"] == "fra"


def test_two_sheets_of_hosts_are_refused_until_one_is_hidden(book, tmp_path):
    copy = book.copy_worksheet(book.active)
    with pytest.raises(InventoryError, match="'Sheet' and 'Sheet Copy' both list hosts"):
        read(book, tmp_path)
    copy.sheet_state = "hidden"
    assert len(read(book, tmp_path)) == 2


@pytest.mark.parametrize(
    ("cell", "value", "message"),
    [
        ("B4", "#N/A", "4: host 'r1': ip is a spreadsheet's error"),
        ("B4", "=A1", "formulas with no value yet"),
        ("XFD1048576", "x", "limit of 10,000,000 cells"),
        ("A3", "Label", None),
    ],
)
def test_a_sheet_that_would_be_misread_is_refused(book, tmp_path, cell, value, message):
    book.active[cell] = value
    with pytest.raises(InventoryError, match=message or "5: the row has nothing in its column"):
        read(book, tmp_path)


def test_a_file_that_is_no_workbook_is_refused(tmp_path):
    (tmp_path / "hosts.xlsx").write_text("name\nr1")
    with pytest.raises(InventoryError, match="is damaged, has a password, or is no"):
        load_inventory(tmp_path / "hosts.xlsx")
