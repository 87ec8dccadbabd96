"""One graph for each choice of `@config` variants that the hosts make."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from hostloom.graph.build.assemble import assemble, conditions
from hostloom.graph.build.graph import Graph
from hostloom.graph.build.recipe import Recipe
from hostloom.inventory import Host, UnusableValueError
from hostloom.job.planning.facts import fact_names, with_facts
from hostloom.job.planning.problems import Problems
from hostloom.job.planning.roles import adapt, change_of

_FORGOT_BY_HOST = re.compile(r" requires (?:dict|Mapping)\[str, (.+)\] but \S+ returns \1$", re.M)
_BY_HOST_HINT = r"\g<0>: for every host's value, annotate it ByHost[\1]"


@dataclass(eq=False)
class Variant:
    """The hosts that chose the same variants, and their graph."""

    select: Mapping[str, object]  # the first such host's values
    graph: Graph
    hosts: list[Host] = field(default_factory=list)


class Variants:
    """A recipe's graphs, each assembled once. It pickles without them."""

    def __init__(self, recipe: Recipe, given: frozenset[str] = frozenset()) -> None:
        self.recipe = recipe
        self._conditions = conditions(recipe)
        tested = {key for condition in self._conditions for key in condition.keys}
        self.keys = sorted(tested - set(recipe.config))  # those that are read from hosts
        self._given = given  # names that a request gives, which are then no facts to read
        self._graphs: dict[tuple[bool, ...], tuple[Graph, frozenset[str]]] = {}  # and its facts
        self._with_facts: dict[tuple[tuple[bool, ...], frozenset[str]], Graph] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Variants, (self.recipe, self._given)

    def given(self, names: Iterable[str]) -> Variants:
        """These graphs, for a request whose inputs and overrides have these names."""
        other = object.__new__(Variants)
        vars(other).update(vars(self), _given=frozenset(names))
        return other

    def graph(self, select: Mapping[str, object]) -> Graph:
        choice = self._choice(select)
        if choice not in self._graphs:
            try:
                graph = assemble(self.recipe, select=select, adapt=adapt)
                if any(map(change_of, graph.nodes.values())):
                    in_full = partial(adapt, unadapted=graph)
                    graph = assemble(self.recipe, select=select, adapt=in_full)
            except ValueError as error:
                raise ValueError(_FORGOT_BY_HOST.sub(_BY_HOST_HINT, str(error))) from None
            self._graphs[choice] = graph, fact_names(graph).difference(self.recipe.config)
        graph, facts = self._graphs[choice]
        if not (facts := facts - self._given):
            return graph
        if (choice, facts) not in self._with_facts:
            self._with_facts[choice, facts] = with_facts(graph, facts)
        return self._with_facts[choice, facts]

    def sort(self, hosts: Sequence[Host], problems: Problems) -> tuple[list[Variant], set[str]]:
        """The hosts by variant, and the `@config` keys that some host supplies."""
        if not self.keys or not hosts:
            return [Variant({}, self.graph({}), list(hosts))], set()
        variants: dict[tuple[bool, ...], Variant] = {}
        supplied: set[str] = set()
        as_tested = lru_cache(maxsize=None, typed=True)(self._as_tested)
        for host in hosts:
            try:
                select = {k: value for k in self.keys if (value := host.value_of(k)) is not None}
            except UnusableValueError as error:
                problems.about_host(host, str(error))
                select = {}
            supplied.update(select)
            for key, value in select.items():
                if type(value) in (str, int, float):
                    select[key] = meant = as_tested(key, value)
                    if isinstance(meant, str) and not isinstance(value, str):
                        text = f"{key}: @config compares it with text, but it is a number: quote it"
                        problems.about_host(host, text, key)
            choice = self._choice(select)
            if choice not in variants:
                variants[choice] = Variant(select, self.graph(select), [])
            variants[choice].hosts.append(host)
        return list(variants.values()), supplied

    def _as_tested(self, key: str, value: object) -> object:
        """The value as text or as a number, whichever a condition names: a CSV's `1` may be 1."""
        try:
            other = json.loads(value.lower()) if isinstance(value, str) else str(value)
        except ValueError:
            return value
        tests = [condition for condition in self._conditions if key in condition.keys]

        def is_named(spelling: object) -> bool:
            return any(spelling in condition.values(key) for condition in tests)

        return other if is_named(other) and not is_named(value) else value

    def _choice(self, select: Mapping[str, object]) -> tuple[bool, ...]:
        config = {**select, **self.recipe.config}
        return tuple([condition.holds(config) for condition in self._conditions])
