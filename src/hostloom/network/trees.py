"""A configuration as hier_config's tree: reading it from text, writing it, and comparing two.

hier_config's own reader leaves out lines that it takes for noise, such as an access list's remarks
and any line with `speed` in it on IOS XR, and refuses a section that is named twice.
"""

import re
import textwrap
from collections.abc import Callable, Iterator

from hier_config import HConfig, HConfigChild

from hostloom.network import junos
from hostloom.network.grammars import GRAMMARS, Grammar, driver_for

Section = HConfig | HConfigChild
Path = tuple[str, ...]

BANNER_END = "^C"
_BANNER = re.compile(r"(banner [\w-]+)(?: +(\^C|\S)(.*))?")
_FREE_TEXT = re.compile(r'description |remark |"')
_VLANS = re.compile(r"vlan (\d{1,4}(?:[,-]\d{1,4})+)")


def parse(platform: str, text: str, shown: bool = True) -> HConfig:
    """`shown` says that the device printed the text."""
    grammar = GRAMMARS[platform]
    text = textwrap.dedent(re.sub(r"\r+\n?", "\n", text.removeprefix("\ufeff")).expandtabs(4))
    lines = iter(junos.statements(text) if platform == "juniper_junos" else text.split("\n"))
    root = HConfig(driver_for(grammar))
    open_sections: list[tuple[int, list[Section]]] = [(-1, [root])]
    for raw in lines:
        line, indent = raw.strip(), len(raw) - len(raw.lstrip())
        skipped = f"{grammar.noise}|{grammar.implied}" if shown else grammar.noise
        if not line or re.match(skipped, line) or (not indent and re.match(grammar.header, line)):
            continue
        if not indent and grammar.banners and (banner := _BANNER.fullmatch(line)):
            line = _banner(banner, lines)
        elif not indent and re.match(grammar.blocks, line):
            line = _block(line, lines)
        elif platform == "frr" or not _FREE_TEXT.search(line):  # FRR keeps no run of spaces
            line = " ".join(line.split())
        while open_sections[-1][0] >= indent:
            open_sections.pop()
        added: list[Section] = [
            parent.children.get(each) or parent.add_child(each)
            for parent in open_sections[-1][1]
            for each in (_each_vlan(line) if not indent else [line])
        ]
        open_sections.append((indent, added))
    return root


def _banner(opening: re.Match[str], lines: Iterator[str]) -> str:
    """The whole of it, with the delimiter that IOS shows in place of any other."""
    name, delimiter, text = opening.groups()
    end = delimiter or "\nEOF"  # Arista's has no delimiter
    text = text or ""
    while end not in text:
        if (line := next(lines, None)) is None:
            raise ValueError(f"`{name}` is never closed with {end.strip()}")
        text += "\n" + line.rstrip()
    text = text.partition(end)[0]
    return f"{name} {BANNER_END}{text}{BANNER_END}" if delimiter else f"{name}{text}{end}"


def _block(first: str, lines: Iterator[str]) -> str:
    block = [first]
    for line in lines:
        if words := " ".join(line.split()):
            if words in ("end-policy", "end-set"):
                return "\n".join([*block, words])
            block.append(f"  {words}")
    raise ValueError(f"`{first}` is never closed with end-policy or end-set")


def _each_vlan(line: str) -> list[str]:
    """A device joins VLANs that have no settings into one line, and parts them again."""
    if not (found := _VLANS.fullmatch(line)):
        return [line]
    ranges = [part.split("-") for part in found[1].split(",")]
    return [f"vlan {n}" for ends in ranges for n in range(int(ends[0]), int(ends[-1]) + 1)]


def paths(section: Section, above: Path = ()) -> Iterator[Path]:
    """Every line, with the lines of the sections that it is in."""
    for child in section.children:
        path = (*above, child.text)
        yield path
        yield from paths(child, path)


def find(section: Section, path: Path) -> Section | None:
    for line in path:
        if (child := section.children.get(line)) is None:
            return None
        section = child
    return section


def copy(tree: HConfig, keep: Callable[[Path], bool]) -> HConfig:
    """The lines that `keep` is true of, as it is of the sections that they are in."""

    def fill(new: Section, old: Section, above: Path) -> None:
        for child in old.children:
            if keep(path := (*above, child.text)):
                fill(new.add_child(child.text), child, path)

    fill(new := HConfig(tree.driver), tree, ())
    return new


def written(platform: str, path: Path) -> list[str]:
    """The last line of `path` as the device would show it. A banner has several."""
    line = junos.command(path[0]) if platform == "juniper_junos" else path[-1]
    return (" " * (len(path) - 1) + line).split("\n")


def render(platform: str, tree: HConfig) -> str:
    return "".join(f"{line}\n" for path in paths(tree) for line in written(platform, path))


def lists(grammar: Grammar, tree: HConfig) -> dict[str, list[str]]:
    """The members of each list whose order matters, and isn't given by numbers."""
    found: dict[str, dict[str, None]] = {}
    for child in tree.children:
        if member := re.match(grammar.ordered, child.text):
            name, text = filter(None, member.groups())
            found.setdefault(name, {})[text] = None
        elif re.match(grammar.ordered_section, child.text):
            entries = (entry.text for entry in child.children)
            found[child.text] = dict.fromkeys(
                e for e in entries if e.startswith(("permit", "deny"))
            )
    return {name: list(members) for name, members in found.items()}


def out_of_order(grammar: Grammar, now: HConfig, goal: HConfig) -> list[str]:
    """The lists that removing members, and adding others at the end, would not put right."""
    have = lists(grammar, now)
    wrong = []
    for name, wanted in lists(grammar, goal).items():
        staying = set(wanted)
        members = [member for member in have.get(name, ()) if member in staying]
        if members != wanted[: len(members)]:
            wrong.append(name)
    return wrong


def difference(platform: str, now: HConfig, goal: HConfig) -> str:
    """Lines to remove after `-`, lines to add after `+`, and their sections after a space."""

    def marked(mark: str, path: Path) -> list[str]:
        return [mark + line for line in written(platform, path)]

    def compare(old: Section, new: Section, above: Path) -> Iterator[str]:
        for mark, one, other in (("-", old, new), ("+", new, old)):
            for child in one.children:
                path = (*above, child.text)
                if (twin := other.children.get(child.text)) is None:
                    for each in (path, *paths(child, path)):
                        yield from marked(mark, each)
                elif mark == "+" and (inside := list(compare(twin, child, path))):
                    yield from (*marked(" ", path), *inside)

    reordered = out_of_order(GRAMMARS[platform], now, goal)
    return "\n".join([*compare(now, goal, ()), *(f" {name}: in a new order" for name in reordered)])
