"""`python -m benchmarks.chart`: draw the first table of docs/benchmarks.md as benchmarks.svg."""

import math
import re
from html import escape
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
LEFT, DECADE, ROW, TOP, WIDTH = 330, 300, 26, 44, 880


def main() -> None:
    table = re.findall(r"^\| (.+) \| .+ \| (.+) \| ([\d.]+) \|$", PAGE.read_text(), re.M)
    bottom = TOP + ROW * len(table)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 32}" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="24" font-weight="bold">Times faster than the peer (log scale)</text>',
    ]
    for power in range(2):
        x = LEFT + DECADE * power
        parts.append(f'<path d="M{x} {TOP - 6}V{bottom}" stroke="#d0d7de"/>')
        parts.append(f'<text x="{x}" y="{bottom + 18}" text-anchor="middle">{10**power}x</text>')
    for place, (work, peer, times) in enumerate(table):
        y, length = TOP + ROW * place, round(DECADE * math.log10(float(times)))
        label = escape(work.replace("`", ""))
        parts += [
            f'<text x="{LEFT - 10}" y="{y + 14}" text-anchor="end">{label}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length}" height="18" fill="#2f6fb3"/>',
            f'<text x="{LEFT + length + 6}" y="{y + 14}">{times}x {escape(peer)}</text>',
        ]
    PAGE.with_suffix(".svg").write_text("\n".join([*parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
