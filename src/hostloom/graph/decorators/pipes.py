"""`@pipe_input` and `@pipe_output`: a chain of steps, each a node, before or after a function."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from types import EllipsisType
from typing import Any, NamedTuple

from hostloom.graph.decorators.bindings import Binding, SourceBinding, ValueBinding, bind
from hostloom.graph.decorators.conditions import Condition, equal_to, one_of
from hostloom.graph.decorators.extraction import extracted
from hostloom.graph.decorators.targets import Target, targeted
from hostloom.graph.marks import F, adding, marks_of
from hostloom.graph.node import Node, Param, defined_at
from hostloom.graph.signature import NodeReader
from hostloom.graph.types.edges import type_matches
from hostloom.graph.types.markers import given_type, item_type
from hostloom.suggest import did_you_mean

Namespace = str | EllipsisType | None  # `...` is the node's name, and None no prefix at all


@dataclass(frozen=True)
class PipeStep:
    """One step of a pipe. Each method returns a new step."""

    function: Callable[..., Any]
    args: tuple[Binding, ...]
    kwargs: Mapping[str, Binding]
    conditions: tuple[Condition, ...] = ()
    name: str | None = None
    namespace: Namespace = ...
    target: Target = None

    def named(self, name: str, namespace: Namespace = ...) -> PipeStep:
        """Name the step's node, in place of `with_<function>`."""
        return replace(self, name=name, namespace=namespace)

    def on_output(self, target: Target) -> PipeStep:
        """In a `@pipe_output`, apply the step only to these rows or extracted fields."""
        return replace(self, target=target)

    def when(self, **values: object) -> PipeStep:
        """Keep the step only as `@config.when` would."""
        return self._only(equal_to(True, values))

    def when_not(self, **values: object) -> PipeStep:
        """Keep the step only as `@config.when_not` would."""
        return self._only(equal_to(False, values))

    def when_in(self, **choices: Collection[object]) -> PipeStep:
        """Keep the step only as `@config.when_in` would."""
        return self._only(one_of(True, choices))

    def when_not_in(self, **choices: Collection[object]) -> PipeStep:
        """Keep the step only as `@config.when_not_in` would."""
        return self._only(one_of(False, choices))

    def _only(self, condition: Condition) -> PipeStep:
        return replace(self, conditions=(*self.conditions, condition))


class Pipe(NamedTuple):
    steps: tuple[PipeStep, ...]
    on_input: tuple[str, ...] = ()  # if empty, the first parameter
    is_above_fields: bool = False  # it is written above a decorator that extracts them


def step(fn: Callable[..., Any], /, *args: object, **kwargs: object) -> PipeStep:
    """Call `fn` with the piped value first. Other arguments are constants, or `source(...)`."""
    if not callable(fn) or not hasattr(fn, "__name__"):
        raise TypeError(f"step() takes a function, not a {type(fn).__name__}")

    def binding(given: object) -> Binding:
        return given if isinstance(given, Binding) else ValueBinding(given)

    return PipeStep(fn, tuple(map(binding, args)), {k: binding(v) for k, v in kwargs.items()})


def pipe_input(
    *steps: PipeStep, namespace: Namespace = ..., on_input: str | Collection[str] | None = None
) -> Callable[[F], F]:
    """Pass the first parameter's value, or that of each in `on_input`, through the steps."""
    names = (on_input,) if isinstance(on_input, str) else tuple(on_input or ())
    return adding("pipe_input", Pipe(_within(namespace, steps), names))


pipe = pipe_input  # Hamilton's older name


def pipe_output(
    *steps: PipeStep, namespace: Namespace = ..., on_output: Target = None
) -> Callable[[F], F]:
    """Pass the result through the steps. The function itself becomes the node `<name>.raw`."""
    steps = _within(namespace, steps)
    if on_output is not None:
        if any(one.target is not None for one in steps):
            raise ValueError("@pipe_output: give on_output to the decorator or to steps, not both")
        steps = tuple(one.on_output(on_output) for one in steps)

    def record(function: F) -> F:
        return adding("pipe_output", Pipe(steps, (), "extract" in marks_of(function)))(function)

    return record


def append_step(function: Callable[..., Any], one: PipeStep) -> None:
    """Add a step at the end of the function's last `@pipe_output`, or of a new one."""
    if pipes := marks_of(function).get("pipe_output"):
        adding("pipe_output", pipes[-1]._replace(steps=(one,)))(function)
    else:
        pipe_output(one)(function)


def step_conditions(marks: Mapping[str, Any]) -> list[Condition]:
    pipes = (*marks.get("pipe_input", ()), *marks.get("pipe_output", ()))
    return [condition for pipe in pipes for one in pipe.steps for condition in one.conditions]


class PipeNodes:
    """Makes the nodes of one function's pipes."""

    def __init__(self, plain: Node, reader: NodeReader, config: Mapping[str, object]) -> None:
        self._plain = plain
        self._reader = reader
        self._config = config
        pipes = plain.marks.get("pipe_output", ())
        self._after = [one for pipe in pipes for one in self._aimed(pipe)]

    def before(self, rows: list[Node]) -> tuple[list[Node], list[Node]]:
        """The steps ahead of the rows, and the rows reading them."""
        by_param: dict[str, list[PipeStep]] = {}
        for pipe in self._plain.marks.get("pipe_input", ()):
            for param in self._piped_params(pipe):
                by_param.setdefault(param, []).extend(pipe.steps)
        chains: dict[tuple[str, str], list[Node]] = {}  # rows that read the same share one
        for param, steps in by_param.items():
            piped = []
            for row in rows:
                read = next((p.source for p in row.params if p.name == param), None)
                if read is None:
                    where = defined_at(row.origin)
                    raise ValueError(f"{where}: {param!r} is piped, so bind it only with source()")
                if (param, read) not in chains:
                    prefix = self._plain.name if read == param else row.name
                    prefix += f".{param}" if len(by_param) > 1 else ""
                    chains[param, read] = self._chain(read, steps, prefix)
                chain = chains[param, read]
                piped.append(bind(row, {param: SourceBinding(chain[-1].name)}) if chain else row)
            rows = piped
        return [node for chain in chains.values() for node in chain], rows

    def after(self, node: Node) -> list[Node]:
        """The node's pipe. The last of it has the node's name."""
        steps = [one for one in self._after if _aims_at(one.target, node)]
        chain = self._chain(f"{node.name}.raw", steps, node.name)
        if not chain:
            return [node]
        last, is_field = chain[-1], node.role == "field"
        given = item_type(last.type) or last.type
        params = (Param("value", last.name, given, True),)
        relay = Node(node.name, given, params, _relay, node.origin, doc=node.doc)
        raw = replace(node, name=f"{node.name}.raw", role="field" if is_field else "raw")
        return [raw, *chain, replace(relay, role="field" if is_field else "relay")]

    def check_targets(self, nodes: list[Node]) -> None:
        for one in self._after:
            targeted(one.target, nodes, ())

    def _piped_params(self, pipe: Pipe) -> Iterable[str]:
        names = [param.name for param in self._plain.params]
        piped = pipe.on_input or names[:1] or [""]
        for name in (name for name in piped if name not in names):
            which = f" {name!r}{did_you_mean(name, names)}" if name else ""
            raise ValueError(
                f"{defined_at(self._plain.origin)}: @pipe_input finds no parameter{which}"
            )
        return dict.fromkeys(piped)

    def _aimed(self, pipe: Pipe) -> Iterable[PipeStep]:
        """Above an extraction, steps that take a field, not the whole result, go to each."""
        plain, first = self._plain, next((one for one in pipe.steps if one.target is None), None)
        if not pipe.is_above_fields or first is None:
            return pipe.steps
        try:
            fields = extracted(plain, plain.marks)[1:]
            wanted = self._reader.node("", first.function).params[0].type
        except (
            ValueError,
            IndexError,
        ):  # only the piped result has fields, or it is refused later
            return pipe.steps
        takes_whole = type_matches(given_type(plain.type), wanted)
        takes_fields = [type_matches(field.type, wanted) for field in fields]
        if takes_whole and all(takes_fields):
            raise ValueError(
                f"{defined_at(plain.origin)}: {first.function.__name__} could take the result "
                f"or each field: say which, with on_output={plain.name!r} or the fields' names"
            )
        if takes_whole or not any(takes_fields):
            return pipe.steps
        names = [field.name for field in fields]
        return [one.on_output(names) if one.target is None else one for one in pipe.steps]

    def _chain(self, read: str, steps: Iterable[PipeStep], prefix: str) -> list[Node]:
        nodes, uses = [], Counter[str]()
        for one in steps:
            if not all(condition.holds(self._config) for condition in one.conditions):
                continue
            called = one.function.__name__
            name = one.name or (
                f"with_{called.removeprefix('_')}" + (f"_{uses[called]}" if uses[called] else "")
            )
            uses[called] += 1
            namespace = prefix if one.namespace is ... else one.namespace
            node = self._reader.node(f"{namespace}.{name}" if namespace else name, one.function)
            marks = marks_of(one.function)
            node = bind(node, _bindings(node, one, read))
            nodes.append(replace(node, origin=self._plain.origin, role="step", marks=marks))
            read = node.name
        return nodes


def _within(namespace: Namespace, steps: tuple[PipeStep, ...]) -> tuple[PipeStep, ...]:
    if not all(isinstance(one, PipeStep) for one in steps):
        raise TypeError("a pipe is made of step(function, ...), not of bare functions")
    return steps if namespace is ... else tuple(replace(one, namespace=namespace) for one in steps)


def _aims_at(target: Target, node: Node) -> bool:
    if target is None or isinstance(target, EllipsisType):
        return target is not None or node.role != "field"
    return node.name == target if isinstance(target, str) else node.name in target


def _bindings(node: Node, one: PipeStep, read: str) -> dict[str, Binding]:
    given: tuple[Binding, ...] = (SourceBinding(read), *one.args)
    by_place = {param.name: binding for param, binding in zip(node.params, given, strict=False)}
    if len(by_place) < len(given) or by_place.keys() & one.kwargs.keys():
        raise ValueError(
            f"{defined_at(one.function)} can't take the piped value first and then the "
            "arguments given to step()"
        )
    return {**by_place, **one.kwargs}


def _relay(value: object) -> object:
    return value
