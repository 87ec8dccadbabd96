"""The pre-flight's check of the connections that nodes ask for, on their own host or another."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cache, partial

from hostloom.graph.node import Node
from hostloom.inventory import Host, PluginNotRegistered, UnusableValueError
from hostloom.inventory.plugins.connections import connection_plugin
from hostloom.job.declarations import On
from hostloom.job.planning.plan import JobPlan
from hostloom.job.planning.problems import Problems
from hostloom.job.planning.roles import HOST, other_host_in, resource_of
from hostloom.suggest import did_you_mean


def check_connections(
    plan: JobPlan, inventory: Mapping[str, Host], on_loop: bool, problems: Problems
) -> None:
    """Each plugin exists, suits the runner and takes each host's options, and each `On` names a
    host of `inventory`. Those hosts are put in `plan.other_hosts`."""
    for variant, nodes in plan.needs.nodes.items():
        askers = {
            (plugin, other_host_in(param.type)): node
            for node in reversed(nodes)
            for param in node.params
            if param.source in plan.host_inputs.resources
            if (plugin := resource_of(param)) is not None
        }
        for (plugin, on), node in askers.items():
            hosts: Collection[Host] = variant.hosts
            if on is not None:
                others = _other_hosts(node, on, hosts, inventory, problems)
                plan.other_hosts.update(others)
                hosts = others.values()
            if plugin != HOST:
                _check_plugin(node, plugin, hosts, on_loop, problems)


def _other_hosts(
    node: Node, on: On, hosts: Collection[Host], inventory: Mapping[str, Host], problems: Problems
) -> dict[str, Host]:
    found = {}
    hint_for = cache(partial(did_you_mean, candidates=inventory))
    for host in hosts:
        try:
            name = on.name_for(host)
        except UnusableValueError as error:
            problems.about_host(host, str(error), on.key)
            continue
        if name is None:
            problems.about_host(host, f"{node.name}: {on} needs one host's name there", on.key)
        elif name in inventory:
            found[name] = inventory[name]
        elif on.key is None:
            problems.about_node(node, f"{node.name}: {on} names no known host{hint_for(name)}")
        else:  # a hint for each of thousands of names would take minutes
            hint = hint_for(name) if hint_for.cache_info().currsize < 20 else ""
            problems.about_host(host, f"{node.name}: {on} names no known host{hint}", on.key)
    return found


def _check_plugin(
    node: Node, name: str, hosts: Collection[Host], on_loop: bool, problems: Problems
) -> None:
    try:
        plugin, capabilities = connection_plugin(name)
    except PluginNotRegistered as error:
        problems.about_node(node, f"{node.name}: {error}")
        return
    if not on_loop and "sync" not in capabilities:
        problems.about_node(node, f"{node.name}: the plugin {name!r} needs AsyncioRunner")
    checks = {
        field: check
        for field in ("extras", "platform")
        if (check := getattr(plugin, f"check_{field}", None))
    }
    accepted = dict.fromkeys(checks, object())  # neighbours mostly have the same
    for host in hosts:
        try:
            parameters = host.get_connection_parameters(name)
        except UnusableValueError as error:
            problems.about_host(host, str(error))
            continue
        for field, check in checks.items():
            if (value := getattr(parameters, field)) != accepted[field]:
                try:
                    check(value)
                    accepted[field] = value
                except ValueError as error:
                    problems.about_host(host, str(error), field, name)
