"""How each platform's configuration behaves, where hier_config's driver doesn't know or is wrong.

Patterns match at the start of a line, without its indentation.
"""

import functools
import re
from dataclasses import dataclass, replace

from hier_config import MatchRule, Platform, get_hconfig_driver
from hier_config.models import NegationSubRule
from hier_config.platforms.driver_base import HConfigDriverBase

NEVER = r"(?!)"
# hier_config takes these for settings with one value, although a device may hold several.
_MAY_REPEAT = frozenset(
    {
        *("ip", "ip address", "ipv4 address", "banner", "snmp-server user", "username admin"),
        *("message-digest-key", "ip ospf message-digest-key", "maximum-paths", "send-community"),
        *("access-class", "switchport trunk allowed vlan", "snmp-server source-interface"),
        *("logging source-interface", "ntp source", "line vty"),
    }
)
_DEEPEST = 4
_UNNUMBERED = r"ip(?:v6)? prefix-list \S+ (?:permit|deny) "
_ROUTE_MAP_ENTRY = r"(route-map \S+) (?:permit|deny) (\d+)$"


@dataclass(frozen=True)
class Grammar:
    """Where a pattern has groups, they are the line's key."""

    base: Platform
    # Not configuration, wherever it stands; and only where it is not indented.
    noise: str = r"!|#|exit(?:-[\w-]+)?$|end$"
    header: str = r"Building configuration|Current configuration|version \d|ntp clock-period"
    implied: str = NEVER  # shown by the device, and can't be reversed
    # A line that takes the place of the one with its key, and one that first needs that removed.
    single: str = (
        r"(hostname|description|mtu|router-id|(?:bgp|ospf) router-id|ip ospf (?:cost|network)"
        r"|neighbor \S+ (?:remote-as|description|password|update-source|ebgp-multihop|local-as"
        r"|maximum-(?:prefix|routes)|weight|timers connect|timers(?= \d))|timers bgp"
        r"|snmp-server (?:location|contact)|set (?:local-preference|metric|weight|origin|tag)) "
        r"|((?:neighbor \S+ )?(?:route-map|route-policy|prefix-list|filter-list)"
        r"|ipv?[46]? access-group) \S+ (in|out|ingress|egress)$"
        r"|(banner \S+)"
    )
    numbered: str = (
        rf"(ip(?:v6)? prefix-list \S+ seq \d+|(?:seq |sequence )?\d+) |{_ROUTE_MAP_ENTRY}"
    )
    removal: str = r"(description|banner \S+|(?:seq |sequence )?\d+(?= ))"  # `no` takes just this
    permanent: str = r"line |control-plane$"  # a section that can be emptied, but not removed
    # A negation that is a setting, which the device then shows. Any other removes a line.
    shown_negation: str = NEVER
    show_defaults: str = ""  # the command that also shows what is on by default
    # Lines of one list, whose order matters: the list, then the member.
    ordered: str = NEVER
    ordered_section: str = NEVER
    blocks: str = NEVER  # the first line of a text that is replaced whole, up to `end-...`
    banners: bool = True
    has_timer: bool = False
    # What a text can't hold at its top level: a section's line, and one that gets a number.
    inner: str = (
        r"(?:no )?(?:neighbor|address-family|network|redistribute|match|description|permit|deny"
        r"|set (?:as-path|community|ip|local-preference|metric|origin|tag|weight)|remark"
        r"|switchport (?:mode|access|trunk)|shutdown$|ip address|\d+)(?: |$)"
    )
    unnumbered: str = NEVER


_CISCO = Grammar(
    Platform.CISCO_IOS,
    implied=r"no ip address$",
    single=Grammar.single + r"|(ip address) \S+(?: [\d.]+)?$|(switchport access vlan) ",
    permanent=Grammar.permanent + r"|interface (?:\w*(?:Ethernet|GigE?)|Management|mgmt)[\d/]+$",
    shown_negation=(
        r"no (?:ip (?:redirects|unreachables|proxy-arp|source-route|domain.lookup|bootp server"
        r"|http (?:secure-)?server)|ipv6 redirects|switchport|cdp (?:run|enable)|service pad"
        r"|lldp (?:transmit|receive)|logging (?:console|monitor)|snmp trap link-status"
        r"|passive-interface (?!default)\S+|spanning-tree vlan(?:-id)? \S+|bgp default \S+)$"
    ),
    show_defaults="show running-config all",
)
GRAMMARS = {
    "cisco_ios": replace(
        _CISCO,
        ordered=r"((?:ip as-path )?access-list \d+) (.*)",
        ordered_section=r"ip(?:v6)? access-list ",
    ),
    "cisco_nxos": replace(_CISCO, base=Platform.CISCO_NXOS, unnumbered=_UNNUMBERED),
    "arista_eos": replace(_CISCO, base=Platform.ARISTA_EOS, has_timer=True),
    "cisco_xr": Grammar(
        Platform.CISCO_XR,
        noise=r"!|#|exit$|root$|end(?:-(?:policy-map|class-map|group|template))?$",
        header=Grammar.header + r"|\w{3} \w{3} +\d+ \d\d:\d\d:\d\d",
        single=Grammar.single + r"|(ipv4 address) \S+(?: [\d.]+)?$|((?:route-policy|\S+-set) .*)\n",
        removal=Grammar.removal + r"|((?:route-policy|\S+-set) .*)\n",
        permanent=NEVER,
        blocks=r"(?:route-policy|(?:prefix|as-path|rd|tag|(?:ext|large-)?community)-set) ",
        has_timer=True,
    ),
    "juniper_junos": Grammar(
        Platform.GENERIC,
        header=r"version ",
        single=(
            r"((?:\S+ )+?(?:host-name|description|mtu|peer-as|router-id|autonomous-system|vlan-id"
            r"|local-preference|location|contact|time-zone)) "
        ),
        numbered=NEVER,
        inner=NEVER,
        removal=NEVER,
        permanent=NEVER,
        ordered=(
            r"((?:\S+ )*?(?:policy-statement|filter|rule-set|from-zone \S+ to-zone) \S+)"
            r" (?:term|rule|policy) (\S+)|(protocols (?:\S+ )*?(?:import|export)) (\S+)$"
        ),
        banners=False,
        has_timer=True,
    ),
    "frr": Grammar(
        Platform.GENERIC,
        header=Grammar.header + r"|frr version ",
        single=Grammar.single.removesuffix(r"|(banner \S+)")
        + (
            r"|(password|enable password|set (?:(?:large-)?community|as-path prepend|ip next-hop)"
            r"|match (?:ip(?:v6)? address prefix-list|(?:large-|ext)?community|as-path|tag)) "
        ),
        numbered=(
            rf"((?:ip |ipv6 |bgp (?:as-path )?)?[\w-]+-list (?:\S+ )+?seq \d+) |{_ROUTE_MAP_ENTRY}"
        ),
        unnumbered=rf"{_UNNUMBERED}|(?:bgp as-path )?access-list \S+ (?:permit|deny) ",
        removal=r"(description|neighbor \S+ description|password|enable password)",
        permanent=r"address-family |interface |vrf |line vty$",
        shown_negation=(
            r"no (?:bgp (?:ebgp-requires-policy|network import-check|default ipv4-unicast"
            r"|log-neighbor-changes|deterministic-med|suppress-duplicates|fast-external-failover"
            r"|client-to-client reflection|hard-administrative-reset|graceful-restart notification)"
            r"|ip(?:v6)? forwarding|neighbor \S+ send-community.*|link-detect|proactive-arp"
            r"|ipv6 nd (?:suppress-ra|ra-fast-retrans)|bgp retain route-target all|advertise-pip"
            r"|dup-addr-detection|use-es-l3nhg|ip pim (?:unicast-)?bsm|hostname dynamic"
            r"|isis (?:three-way-handshake|hello padding)|(?:ip rip|ipv6 ripng|babel) split-horizon"
            r"|graceful-restart helper strict-lsa-checking|log (?:error-category|unique-id)"
            r"|zebra nexthop (?:kernel enable|resolve-via-backup)"
            r"|service (?:cputime-stats|(?:cpu|wall)time-warning))$"
        ),
        banners=False,
    ),
}


def key_of(pattern: str, line: str) -> str | None:
    """The first group of `pattern` that matches in `line`."""
    found = re.match(pattern, line)
    return next(filter(None, found.groups())) if found else None


@functools.cache
def driver_for(grammar: Grammar) -> HConfigDriverBase:
    driver = get_hconfig_driver(grammar.base)
    rules = driver.rules
    rules.idempotent_commands[:] = [
        rule
        for rule in rules.idempotent_commands
        if str(rule.match_rules[-1].startswith).strip() not in _MAY_REPEAT
        # `single` has this one, without comparing each neighbour with every other.
        and rule.match_rules[-1].re_search != r"neighbor \S+ description"
    ]
    rules.sectional_overwrite.clear()  # such a section is one of `blocks` here
    rules.sectional_overwrite_no_negate.clear()
    if grammar.base is Platform.ARISTA_EOS:
        rules.sectional_exiting.clear()  # they are IOS's words, and `exit` leaves any mode
    kept = "".join(rf"\{group + 1}" for group in range(re.compile(grammar.removal).groups))
    rules.negation_sub.extend(
        NegationSubRule(
            match_rules=(*[MatchRule()] * depth, MatchRule(re_search=f"^(?:{grammar.removal})")),
            search=rf"^no (?:{grammar.removal})[\s\S]*",
            replace=f"no {kept}",
        )
        for depth in range(_DEEPEST)
    )
    return driver
