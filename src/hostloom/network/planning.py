"""What a configuration should become, and the lines that take a device there."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import accumulate

from hier_config import HConfig, HConfigChild

from hostloom.network import junos, trees
from hostloom.network.grammars import GRAMMARS, Grammar, key_of
from hostloom.network.trees import Path, Section

# What other lines refer to by name. It is made before them, and removed after them.
_DEFINITION = re.compile(
    r"(?:no )?((?:ip(?:v[46])? |bgp )?(?:as-path )?(?:prefix|access|community)-list"
    r"(?: standard| extended| expanded)? \S+|route-map \S+)"
)
_WHOLE_NEIGHBOUR = re.compile(r"no neighbor \S+(?:$| (?:remote-as|peer-group|interface)\b)")
_NEIGHBOUR = r"(?:no )?neighbor (\S+) "
_ACTIVATION = re.compile(r"(?:no )?neighbor \S+ activate")
_DELIMITERS = "@~%|&^"


def target(
    platform: str, running: HConfig, text: HConfig, replace: Sequence[str], on: Collection[Path]
) -> tuple[HConfig, HConfig]:
    """The part of `running` that is at stake, and that less what `replace` matches, plus `text`.

    `on` holds those negations of the text that turn off something that is on by default.
    """
    grammar = GRAMMARS[platform]
    # A pattern that ends in a name doesn't match a longer name.
    patterns = [re.compile(rf"(?:{each})(?!(?<=\w)[\w.:/-])") for each in replace]
    overridden = _overridden(text, grammar.single, grammar.numbered)

    whole = r"no neighbor (\S+)" + ("$" if platform == "arista_eos" else "(?:$| remote-as)")
    removed_neighbours = {
        (path[:-1], name) for path in trees.paths(text) if (name := key_of(whole, path[-1]))
    }

    def stays(path: Path) -> bool:
        if _neighbour_of(path) in removed_neighbours:
            return False
        if (section := trees.find(text, path[:-1])) is None:
            return True
        beginnings = accumulate(path[-1].split(), "{} {}".format, initial="no")
        if any(negation in section.children for negation in beginnings):
            return False
        forms = (path[-1], trees.written(platform, path)[0].strip()) if patterns else ()
        replaced = any(pattern.match(form) for pattern in patterns for form in forms)
        return not replaced and not overridden(path)

    def would_show(path: Path) -> bool:
        if platform == "frr" and _is_active_by_default(running, path):
            return path[-1].startswith("no ")
        if not path[-1].startswith("no ") or path in on or trees.find(running, path):
            return True
        return bool(re.match(grammar.shown_negation, path[-1]))

    # Lines of one kind stay together: a removal may take a whole list or level with it.
    going = {child.text for child in running.children if not stays((child.text,))}
    kinds = {_kind(line) for line in (*going, *(child.text for child in text.children))}

    def at_stake(path: Path) -> bool:
        if len(path) > 1 or path[0] in text.children or path[0] in going:
            return True
        return _kind(path[0]) in kinds and not running.children[path[0]].children

    part = trees.copy(running, at_stake)
    base = trees.copy(part, stays)

    def is_new(path: Path) -> bool:
        line = trees.find(text, path)
        return bool(line and line.children) or not trees.find(base, path)

    merged = base.future(trees.copy(text, is_new))
    _append_to_lists(grammar, merged, base)
    return part, trees.copy(merged, would_show)


def _neighbour_of(path: Path) -> tuple[Path, str | None]:
    """The BGP instance or VRF that a line is in, and the neighbour that it is about, if any."""
    above = path[:-1]
    if above and above[-1].startswith("address-family ") and " vrf " not in above[-1]:
        above = above[:-1]
    return above, key_of(_NEIGHBOUR, path[-1])


def _is_active_by_default(running: HConfig, path: Path) -> bool:
    """Whether the line is about an activation that FRR shows only once it is turned off."""
    return (
        path[1:-1] == ("address-family ipv4 unicast",)
        and bool(_ACTIVATION.fullmatch(path[-1]))
        and not trees.find(running, (path[0], "no bgp default ipv4-unicast"))
    )


def _kind(line: str) -> str:
    return line.removeprefix("no ").partition(" ")[0]


def _overridden(other: HConfig, *patterns: str) -> Callable[[Path], bool]:
    """Tells of a line whether `other` has another line with its key, in the same section."""
    pattern = re.compile("|".join(patterns))

    def key(path: Path) -> object:
        return (found := pattern.match(path[-1])) and (path[:-1], found.groups())

    keys = set(filter(None, map(key, trees.paths(other))))
    return lambda path: not trees.find(other, path) and key(path) in keys


def _append_to_lists(grammar: Grammar, merged: HConfig, base: HConfig) -> None:
    """hier_config puts the text's lines first, but a device adds to the end of a list."""
    place = {path: number for number, path in enumerate(trees.paths(base))}

    def sort(section: Section, above: Path, pattern: str) -> None:
        children = list(section.children)
        members = [child for child in children if re.match(pattern, child.text)]
        members.sort(key=lambda child: place.get((*above, child.text), math.inf))
        section.children.clear()
        section.children.extend([*members, *(c for c in children if not re.match(pattern, c.text))])

    sort(merged, (), grammar.ordered)
    for child in merged.children:
        if re.match(grammar.ordered_section, child.text):
            sort(child, (child.text,), "")


def commands(platform: str, running: HConfig, goal: HConfig) -> list[str]:
    """What to type in configuration mode."""
    grammar = GRAMMARS[platform]
    rebuilt = _rebuilt_lists(platform, running, goal)
    overridden = _overridden(goal, grammar.single)

    leaving = set() if platform == "juniper_junos" else _leaving_neighbours(running, goal)

    def is_compared(path: Path) -> bool:
        if _neighbour_of(path) in leaving:
            return False
        return not overridden(path) and (key_of(grammar.ordered, path[0]) or path[0]) not in rebuilt

    goal = trees.copy(goal, lambda path: True)
    for path in trees.paths(running):
        parent = trees.find(goal, path[:-1])
        if parent is not None and re.match(grammar.permanent, path[-1]):
            parent.add_child(path[-1], return_if_present=True)
    compared = trees.copy(running, is_compared)
    for above, address in sorted(leaving):
        compared.add_children_deep([*above, f"neighbor {address}"])
    delta = compared.config_to_get_to(goal).set_order_weight()
    removals = [f"no {name}" for name in rebuilt]
    if platform == "juniper_junos":
        staying = [child.text for child in goal.children]
        changes = junos.widened((child.text for child in delta.children), staying)
        return list(map(junos.command, [*removals, *changes]))
    defined = {key_of(_DEFINITION.pattern, child.text) for child in goal.children}
    return [*removals, *_typed(delta, defined)]


def _leaving_neighbours(running: HConfig, goal: HConfig) -> set[tuple[Path, str | None]]:
    """Those to remove in one line. Setting by setting, a live session would lose its filters."""
    staying = set(map(_neighbour_of, trees.paths(goal)))
    return {
        _neighbour_of(path)
        for path in trees.paths(running)
        if re.match(r"neighbor [\da-fA-F]*[.:]\S+ (?:remote-as|peer[- ]group) ", path[-1])
        and path[0].startswith("router bgp ")
    } - staying


def _rebuilt_lists(platform: str, running: HConfig, goal: HConfig) -> list[str]:
    """The lists that must be removed and entered again."""
    grammar = GRAMMARS[platform]
    names = trees.out_of_order(grammar, running, goal)
    if platform == "cisco_ios":  # to remove one line of a numbered list is to remove the list
        gone = (child.text for child in running.children if child.text not in goal.children)
        names += filter(None, (key_of(grammar.ordered, line) for line in gone))
    return list(dict.fromkeys(names))


def _typed(section: Section, defined: Collection[str | None]) -> Iterator[str]:
    def rank(numbered: tuple[int, HConfigChild]) -> tuple[int, int, int]:
        number, child = numbered
        removes = child.text.startswith("no ")
        name = key_of(_DEFINITION.pattern, child.text) if child.depth() == 1 else None
        if name is not None:
            # An entry that repeats another is ignored in silence, so a list's removals come first.
            stage = -1 if not removes else -2 if name in defined else 1
        else:
            stage = 1 if _WHOLE_NEIGHBOUR.match(child.text) else 0
        return stage, child.order_weight, -number if stage > 0 else number

    for _, child in sorted(enumerate(section.children), key=rank):
        yield from (" " * (child.depth() - 1) + _delimited(child.text)).split("\n")
        if child.children:
            yield from _typed(child, defined)
            yield " " * child.depth() + (child.sectional_exit or "exit")


def _delimited(line: str) -> str:
    """IOS shows a banner between ^C and ^C, but typed, that would put a C in its text."""
    if not line.startswith("banner ") or trees.BANNER_END not in line:
        return line
    free = [each for each in _DELIMITERS if each not in line.replace(trees.BANNER_END, "")]
    if not free:
        raise ValueError(f"a banner can't hold all of {_DELIMITERS}: one must be its delimiter")
    return line.replace(trees.BANNER_END, free[0])
