"""`python -m benchmarks [SUITE...]`: print each suite's rows as a Markdown table."""

import compileall
import importlib
import sys
from pathlib import Path

import hostloom
from benchmarks.harness import Row

SUITES = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*"))


def amount(number: float, unit: str) -> str:
    if unit != "s":
        return f"{number:,.0f} {unit}"
    scale, name = (1, "s") if number >= 1 else (1e3, "ms") if number >= 1e-3 else (1e6, "µs")
    return f"{number * scale:.3g} {name}"


def cells(row: Row) -> list[str]:
    if row.within is not None:
        ratio, target = f"{row.ours / row.theirs:.2f}x its cost", f"within {row.within:g}x"
    else:
        ratio = f"{row.theirs / row.ours:.2f}x better"
        target = "" if row.at_least is None else f"{row.at_least:g}x"
    if row.met is False:
        target += ", **missed**"
    ours, theirs = amount(row.ours, row.unit), amount(row.theirs, row.unit)
    return [row.work, ours, row.peer, theirs, ratio, target]


def main(names: list[str]) -> None:
    if unknown := sorted(set(names) - set(SUITES)):
        sys.exit(f"no suite {', '.join(unknown)}; there are {', '.join(SUITES)}")
    # pip compiles the peers as it installs them, but not an editable install.
    compileall.compile_dir(Path(hostloom.__file__).parent, quiet=1)
    for name in names or SUITES:
        print(f"\n### {name}\n")
        print("| Work | hostloom | Against | Theirs | Ratio | Target |\n|---|--:|---|--:|--:|---|")
        for row in importlib.import_module(f"benchmarks.bench_{name}").rows():
            print(f"| {' | '.join(cells(row))} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
