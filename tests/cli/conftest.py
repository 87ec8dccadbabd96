import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

import pytest


class Desk:
    """A folder to write files in, and the `hostloom` command run there."""

    program = str(Path(sys.executable).with_name("hostloom"))

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(dedent(text).lstrip("\n"))

    def hosts(self, count):
        entries = (f"h{n}: {{password: hunter2, data: {{number: {n}}}}}\n" for n in range(count))
        self.write("hosts.yaml", "".join(entries))

    @contextmanager
    def start(self, *words, stdin=subprocess.PIPE, cwd="."):
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [self.program, *map(str, words)]
        # A session of its own has no terminal, so a password is read from standard input.
        process = subprocess.Popen(
            command, cwd=self.folder / cwd, text=True, start_new_session=True, **pipes
        )
        with process:
            try:
                yield process
                process.wait()
            finally:
                process.kill()

    def __call__(self, *words, status=0, input=None, **how):
        with self.start(*words, **how) as process:
            self.out, self.err = process.communicate(input)
        assert process.returncode == status, self.out + self.err
        return self.err if status == 2 else self.out


@pytest.fixture
def hostloom(tmp_path):
    return Desk(tmp_path)
