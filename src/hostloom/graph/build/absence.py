"""Works out which nodes may be absent, and what each of their readers does about it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from inspect import unwrap
from types import CodeType, FunctionType

from hostloom.graph.build.blocks import Sources, collects, is_source
from hostloom.graph.node import Absence, Node, defined_at
from hostloom.graph.types.forms import Marker
from hostloom.graph.types.markers import admits_absent, collected_type, item_type, names_absent


def mentions_absent(node: Node) -> bool:
    """Whether the code of the node's function, or a helper of the user's, names `ABSENT`.

    A result annotated `Any` or `object` may be absent only then, or if the node is handed an absent
    value. So the readers of all other such nodes cost nothing more.
    """
    from hostloom.usercode import is_users_file, is_users_module

    functions = [unwrap(node.origin)]
    for function in functions:  # which grows by the helpers that each one names
        names = _names(function.__code__) if hasattr(function, "__code__") else set()
        if "ABSENT" in names:
            return True
        values = [function.__globals__.get(name) for name in names]
        values += [vars(one).get(n) for one in values if is_users_module(one) for n in names]
        for helper in {unwrap(one) for one in values if type(one) is FunctionType}:
            is_own = type(helper) is FunctionType and is_users_file(helper.__code__.co_filename)
            if is_own and helper not in functions:
                functions.append(helper)
    return False


def _names(code: CodeType) -> set[str]:
    inner = (_names(one) for one in code.co_consts if isinstance(one, CodeType))
    return set(code.co_names).union(*inner)


def with_absence(nodes: Iterable[Node], blocks: Mapping[str, Sources]) -> Iterator[Node]:
    """Those of `nodes`, given in topological order, that absence touches, each with its rules."""
    absent: set[str] = set()  # values that may be absent; for a source, that is its item
    absent_sources: set[str] = set()  # those that may be absent as a whole
    for node in nodes:
        skips, defaults, filters, takes = list[str](), list[str](), list[str](), False
        for param in node.params:
            if any(one is Marker.ByHost for one in getattr(param.type, "__metadata__", ())):
                continue  # a job leaves absent hosts out
            may_be_absent = param.source in absent
            if param.source in blocks and collects(param):
                if may_be_absent and not names_absent(collected_type(param.type)):
                    filters.append(param.name)
                may_be_absent = blocks[param.source][-1] in absent_sources
            if not may_be_absent:
                continue
            if admits_absent(param.type):
                takes = True
            else:
                (skips if param.required else defaults).append(param.name)
        own = "absent_on" in node.marks or names_absent(node.type)
        own = own or (admits_absent(node.type) and (takes or mentions_absent(node)))
        if is_source(node.name, blocks):
            if own or skips:
                absent_sources.add(node.name)
            item = item_type(node.type)
            if names_absent(item) or (admits_absent(item) and (takes or mentions_absent(node))):
                absent.add(node.name)
        elif own or skips:
            absent.add(node.name)
        if own or skips or defaults or filters or node.name in absent:
            errors = tuple(error for some in node.marks.get("absent_on", ()) for error in some)
            absence = Absence(tuple(skips), tuple(defaults), tuple(filters), errors)
            yield replace(node, absence=absence)


def absence_problems(node: Node) -> list[str]:
    """A change that is passed over in silence would look done, and a verdict would not be asked."""
    marked = sorted(node.marks.keys() & {"changes", "verdict"})
    if not marked or node.absence is None:
        return []
    start, where = f"{node.name} is marked @{marked[0]}", defined_at(node.origin)
    lines = [
        f"{start}, and {name!r} may be absent: annotate it with `| Absent`, or give it a default"
        for name in node.absence.skipped_by
    ]
    lines += [f"{start}, so it can't have @absent_on"] * bool(node.absence.errors)
    return [f"{line}; see {where}" for line in lines]
