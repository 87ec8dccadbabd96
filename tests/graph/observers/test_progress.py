import io
import pickle
import threading

import pytest

from hostloom import Builder, Progress
from tests.graph import branches
from tests.graph.making import builder, every_engine, failure


class Watched(io.StringIO):
    """Sets `seen` once some text has been written."""

    def __init__(self, text, is_terminal):
        super().__init__()
        self.text, self.seen, self.isatty = text, threading.Event(), lambda: is_terminal

    def write(self, text):
        if self.text in text:
            self.seen.set()
        return super().write(text)


@every_engine
def test_the_last_line_counts_nodes_and_items(run):
    made = Builder().with_modules(branches).with_hooks(Progress(file := io.StringIO()))
    run(made, ["sums"], inputs={"count": 4})
    assert file.getvalue().startswith("2/2 nodes done; items: ")
    assert "remainder on 6" in file.getvalue() and "summed on 4" in file.getvalue()


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_node_that_hangs_is_named_while_it_does(is_terminal, monkeypatch):
    if is_terminal:
        pytest.importorskip("rich")
        monkeypatch.setenv("TERM", "xterm")
    file = Watched("1/2 nodes done; running slow", is_terminal)
    text = "def key() -> str: return 'hunter2'\ndef slow(key: str) -> bool: return seen.wait(10)"
    made = builder(text, seen=file.seen).with_hooks(Progress(file, every=0.01))
    assert made.build().execute(["slow"]) == {"slow": True}
    assert "hunter2" not in file.getvalue() and ("\x1b[" in file.getvalue()) is is_terminal


def test_a_failure_is_named_and_a_closed_file_is_no_failure(capsys):
    made = builder("def broken() -> int: return 1 // 0\ndef fine() -> int: return 1")
    failure(made.with_hooks(pickle.loads(pickle.dumps(Progress()))).build().execute, ["broken"])
    assert capsys.readouterr().err.startswith("0/1 nodes done; broken failed")
    (file := io.StringIO()).close()
    assert made.with_hooks(Progress(file)).build().execute(["fine"]) == {"fine": 1}
