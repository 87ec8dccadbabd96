from collections.abc import Iterable
from typing import Annotated

import pytest

from hostloom import Parallelizable
from hostloom.job.planning.convert import convert_text


@pytest.mark.parametrize("declared", [Parallelizable[int], Annotated[Iterable[int], "a note"]])
def test_an_annotated_iterable_becomes_a_checked_list(declared):
    assert convert_text(declared, "[1, 2]") == [1, 2]
    with pytest.raises(ValueError, match="at 1: "):
        convert_text(declared, '[1, "two"]')
