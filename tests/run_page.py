"""Run one Markdown page's fenced blocks, in order, in the current folder.

A block whose first line is a comment that holds only a path, or whose fence says `file=PATH`, is
written to that file. Of the others, `python` is executed, `pycon` is a doctest in the same
namespace, and each `$` line of a `console` block is run, its standard output compared with the
lines under it (`...` matches anything). A command must exit with 0, or with the status that a
trailing `# exits N` names; under `# exits 2` its standard error is compared instead. A command
that ends in `&` is a server: the page goes on once it has printed a line, and it stops at the end.
"""

import atexit
import doctest
import importlib
import os
import re
import subprocess
import sys
import types
from pathlib import Path

FENCE = re.compile(r"^```(\w*)([^\n]*)\n(.*?)^```$", re.M | re.S)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_console(block):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "COLUMNS": "100"}
    for entry in re.split(r"^\$ ", block, flags=re.M)[1:]:
        command, _, wanted = entry.replace("\\\n", "").partition("\n")
        if command.endswith(" &"):
            server = subprocess.Popen(command.split()[:-1], stdout=subprocess.PIPE, env=env)
            atexit.register(server.terminate)
            server.stdout.readline()
            continue
        named = re.search(r"# exits (\d+)", command)
        status = int(named[1]) if named else 0
        done = subprocess.run(command, shell=True, capture_output=True, text=True, env=env)
        got = done.stderr if status == 2 else done.stdout
        agrees = not wanted.strip() or doctest.OutputChecker().check_output(wanted, got, FLAGS)
        if done.returncode != status or not agrees:
            sys.exit(f"$ {command}\nexited with {done.returncode}\n{done.stdout}{done.stderr}")


def run_page(page):
    text = page.read_text(encoding="utf-8")
    module = sys.modules["page"] = types.ModuleType("page")
    sys.path[0] = os.getcwd()
    for found in FENCE.finditer(text):
        language, info, block = found.groups()
        line = text.count("\n", 0, found.start(3))
        if named := re.search(r"file=(\S+)", info) or re.match(r"# ([\w./-]+\.\w+)\n", block):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(block, encoding="utf-8")
            importlib.invalidate_caches()
        elif language == "python":
            exec(compile("\n" * line + block, str(page), "exec"), vars(module))
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(block, {}, page.name, str(page), line)
            test.globs = vars(module)
            if doctest.DocTestRunner(optionflags=FLAGS).run(test, clear_globs=False).failed:
                sys.exit(1)
        elif language == "console":
            run_console(block)


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))
