"""The fleet that the flags describe: where its hosts come from, and which of them."""

from contextlib import ExitStack

from hostloom.cli.hosts.flags import SOURCES, HostFlags
from hostloom.cli.statuses import Refusal, refusing
from hostloom.fleet import Fleet, InitNornir
from hostloom.inventory import PluginNotRegistered, load_inventory, select


def select_fleet(flags: HostFlags, stack: ExitStack) -> Fleet | None:
    """None when the flags name no hosts. A lab runs until `stack` closes."""
    sources = [source for source in (flags.inventory, flags.config, flags.lab) if source]
    if len(sources) > 1:
        raise Refusal(f"give only one of {SOURCES}")
    if not sources:
        if flags.where or flags.group or flags.limit:
            raise Refusal(f"there are no hosts to select from: give {SOURCES}")
        return None
    with refusing(PluginNotRegistered, TypeError):
        if flags.config:
            fleet = InitNornir(str(flags.config))
        elif flags.inventory:
            fleet = Fleet(load_inventory(flags.inventory))
        elif flags.lab:
            from hostloom.lab import LabProcess

            fleet = Fleet(stack.enter_context(LabProcess(flags.lab)).inventory())
        fleet.inventory = select(fleet.inventory, flags.where, flags.group, flags.limit)
    return fleet


def require_fleet(flags: HostFlags, stack: ExitStack) -> Fleet:
    if (fleet := select_fleet(flags, stack)) is None:
        raise Refusal(f"which hosts? Give {SOURCES}")
    return fleet
