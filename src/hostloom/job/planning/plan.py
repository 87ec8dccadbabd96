"""A job's plan: what one request needs, and where each node runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hostloom.inventory import Host
from hostloom.job.planning.inputs import HostInputs
from hostloom.job.planning.needs import Needs
from hostloom.job.planning.roles import change_of, is_verdict
from hostloom.job.planning.stages import Stages
from hostloom.job.planning.variants import Variants


@dataclass
class JobPlan:
    """What a request needs, where each node runs, and each host's converted inputs."""

    variants: Variants
    hosts: Sequence[Host]
    outputs: list[str]
    inputs: Mapping[str, object]
    overrides: Mapping[str, object]
    needs: Needs
    stages: Stages
    host_inputs: HostInputs
    other_hosts: dict[str, Host] = field(default_factory=dict)  # those that an `On` names
    overlap: int = 1  # how many of a host's nodes may run at once

    @property
    def shared(self) -> frozenset[str]:
        """The nodes that run once for the job, changes included."""
        return frozenset(self.stages.nodes.keys() - self.stages.per_host)

    @property
    def changes(self) -> list[str]:
        """In the order they run."""
        stages = self.stages
        names = [name for name, node in stages.nodes.items() if change_of(node)]
        return sorted(names, key=lambda name: (stages.stage[name], name in stages.per_host))

    @property
    def verdicts(self) -> list[str]:
        """Those that run, and those that are overridden and would have run or been read."""
        graphs = [variant.graph for variant in self.needs.nodes]
        forced = [
            name
            for name in self.overrides
            if any(name in graph.nodes and is_verdict(graph.nodes[name]) for graph in graphs)
            if self.needs.behind or name in self.outputs
        ]
        return [name for name, node in self.stages.nodes.items() if is_verdict(node)] + forced

    @property
    def given(self) -> dict[str, object]:
        """The values that every host and every shared node starts with."""
        graphs = [variant.graph for variant in self.needs.nodes]
        config = self.variants.recipe.config
        return {
            **{name: config[name] for name in config if any(name in g.inputs for g in graphs)},
            **self.inputs,
            **self.overrides,
        }
