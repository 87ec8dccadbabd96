import json
import ssl
import subprocess
from dataclasses import dataclass

import asyncssh
import pydantic
import pytest

from hostloom.fleet import TaskCancelledError
from hostloom.fleet.dask.pickling import Pickler, loads


@dataclass(frozen=True)
class FrozenError(Exception):
    code: int


def raised_by(function, *arguments):
    with pytest.raises(Exception) as raised:
        function(*arguments)
    return raised.value


@pytest.mark.parametrize(
    "error",
    [
        FrozenError(7),
        TaskCancelledError("drained", started=False),
        FileNotFoundError(2, "No such file", "golden.cfg"),
        ModuleNotFoundError("gone", name="napalm"),
        ExceptionGroup("two", [KeyError("a"), OSError("b")]),
        ssl.SSLError(1, "handshake"),
        subprocess.CalledProcessError(returncode=2, cmd="false"),
        asyncssh.PermissionDenied("refused"),
        raised_by(json.loads, "{"),
        raised_by(b"\xff".decode),
        raised_by(compile, "def", "job.py", "exec"),
        raised_by(pydantic.TypeAdapter(int).validate_python, "many"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_error_keeps_its_type_text_and_fields(error):
    back = loads(Pickler().dumps(error))
    assert (type(back), str(back), vars(back)) == (type(error), str(error), vars(error))
