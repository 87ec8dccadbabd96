from textwrap import dedent

import pytest

from hostloom.inventory import InventoryError, load_inventory


@pytest.fixture
def load(tmp_path):
    """Write `hosts=`, `groups=` and `defaults=` as YAML files in a folder, and load it."""

    def load(hosts, **others):
        for stem, text in {"hosts": hosts, **others}.items():
            content = text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode()
            (tmp_path / f"{stem}.yaml").write_bytes(content)
        return load_inventory(tmp_path)

    return load


@pytest.fixture
def problems(load, tmp_path):
    """As `load`, for files that must be refused: the problems, with paths from the folder."""

    def problems(hosts, **others):
        with pytest.raises(InventoryError) as caught:
            load(hosts, **others)
        return [line.removeprefix(f"{tmp_path}/") for line in caught.value.problems]

    return problems
