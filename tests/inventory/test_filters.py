import copy
import pickle
from functools import reduce
from ipaddress import ip_address, ip_network
from operator import or_

import pytest

from hostloom.inventory import F, Group, Host, Inventory


@pytest.fixture
def inventory():
    core = Group("core", platform="eos", data={"role": "core"})
    spine = Group("spine", groups=[core])
    a = {"v": 2, "site": "fra", "loc": {"pop": "fra"}, "tags": ["x", "y"], "acl": {"in": "A"}}
    b = {"v": 1.0, "site": "ams", "loc": {"pop": "ams", "le": 4}, "ip": ip_address("192.0.2.1")}
    hosts = [
        Host("a", "a.example", groups=[core], data=a),
        Host("b", groups=[spine], data=b),
        Host("c", platform="ios", data={"site": "fra", "role": "edge", "loc": "lab", "v": None}),
    ]
    return Inventory({host.name: host for host in hosts})


@pytest.mark.parametrize(
    ("condition", "names"),
    [
        (F(), "abc"),
        (F(v__ge=1.5), "a"),
        (F(v__lt=2), "b"),
        (F(v__eq=1), "b"),
        (F(v__ne="x"), "abc"),
        (F(tags__ne=[]), "a"),
        (F(tags=None), "bc"),
        (F(role="core", site="fra"), "a"),
        (F(platform__in={"ios", "junos"}), "c"),
        (F(tags__in={"x"}), ""),
        (F(site__in=iter(["fra"])), "ac"),
        (F(hostname__endswith=".example"), "a"),
        (F(site__contains="r"), "ac"),
        (F(tags__any=["y", "z"]), "a"),
        (F(tags__all=["y", "z"]), ""),
        (F(groups__contains="core"), "a"),
        (F(groups__any=["core", "spine"]), "ab"),
        (F(has_parent_group="core"), "ab"),
        (F(loc__pop="ams"), "b"),
        (F(loc__pop__startswith="f"), "a"),
        (F(loc__le__eq=4), "b"),
        (F(loc__contains="le"), "b"),
        (F(acl__in__eq="A"), "a"),
        (F(data__role="core"), ""),
        (F(data__role="edge"), "c"),
        (F(ip__version=4), "b"),
        (F(ip__in=ip_network("192.0.2.0/24")), "b"),
        (~F(role="core"), "c"),
        (~~F(role="core"), "ab"),
        (~(F(role="core") & F(site="fra")), "bc"),
        (~(F(role="edge") | F(site="ams")), "a"),
        (F(name="c") | F(name="a"), "ac"),
        (F(site="fra") & (lambda host: host.name > "a"), "c"),
        ((lambda host: host.name == "b") | F(role="edge"), "bc"),
    ],
)
def test_a_filter_keeps_the_matching_hosts_in_order_and_changes_nothing(
    inventory, condition, names
):
    before = copy.deepcopy(inventory.dict())
    assert "".join(inventory.filter(condition).hosts) == names
    assert "".join(name for name, host in inventory.hosts.items() if condition(host)) == names
    assert inventory.dict() == before


def test_a_mappings_own_key_wins_over_an_operator(inventory):
    assert list(inventory.filter(F(role="core"), F(loc__le=4)).hosts) == ["b"]


def test_ordering_unlike_types_names_host_and_key_but_no_value(inventory):
    with pytest.raises(TypeError, match="str with int: host 'a', key 'site'") as caught:
        inventory.filter(F(site__gt=3))
    assert "fra" not in str(caught.value)


def test_an_earlier_condition_guards_a_later_one(inventory):
    assert list(inventory.filter(F(name="c") & F(loc__gt="a")).hosts) == ["c"]
    inventory.hosts["c"]["v"] = "text"
    assert list(inventory.filter(F(name="c") | F(v__gt=1)).hosts) == ["a", "c"]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda inventory: inventory.filter(None),
        lambda inventory: inventory.filter(filter_func=None),
        lambda inventory: inventory.filter("role=core"),
        lambda inventory: not F(a=1),
        lambda inventory: F(a=1) and F(b=2),
        lambda inventory: (F(a=1) & F(b=2)) or F(c=3),
        lambda inventory: F(a=1) & True,
    ],
)
def test_what_would_drop_a_condition_shows_the_operators(inventory, mistake):
    with pytest.raises(TypeError, match=r"&.*\|.*~"):
        mistake(inventory)


def test_every_filter_and_keyword_applies(inventory):
    assert list(inventory.filter(F(site="fra"), F(role="core")).hosts) == ["a"]
    assert list(inventory.filter(F(site="fra"), role="edge").hosts) == ["c"]
    at = lambda host, site: host["site"] == site  # noqa: E731
    assert list(inventory.filter(filter_func=at, site="ams").hosts) == ["b"]
    assert inventory.filter().hosts == inventory.hosts


def test_negating_several_keywords_shows_both_spellings():
    with pytest.raises(TypeError, match="ambiguous") as caught:
        ~F(site="x", role="core")
    assert "~(F(site=...) & F(role=...))" in str(caught.value)
    assert "~F(site=...) & ~F(role=...)" in str(caught.value)


@pytest.mark.parametrize(
    ("keyword", "wanted", "fix"),
    [
        ("v__gte", 1, "F(v__ge=...)"),
        ("v__not_in", [1], "~F(v__in=...)"),
        ("role__in", "hardcore", "F(role__in=['a', 'b'])"),
        ("tags__any", 3, "takes a list"),
        ("site__startwith", "f", "did you mean 'startswith'"),
        ("site__regex", "f", "a function"),
        ("tags__remove", "x", "a function"),
        ("groups", "core", "groups__contains"),
        ("groups__in", ["core"], "groups__any"),
    ],
)
def test_a_keyword_that_cannot_be_meant_is_refused_with_the_fix(inventory, keyword, wanted, fix):
    with pytest.raises((TypeError, ValueError)) as caught:
        inventory.filter(F(**{keyword: wanted}))
    assert fix in str(caught.value)
    assert inventory.hosts["a"]["tags"] == ["x", "y"]


def test_an_operator_outside_f_is_refused(inventory):
    with pytest.raises(TypeError, match=r"filter\(F\(site__in"):
        inventory.filter(site__in=["fra"])


def test_thousands_of_filters_join(inventory):
    joined = reduce(or_, (F(name=name) for name in [*map(str, range(3000)), "b"]))
    assert list(inventory.filter(joined).hosts) == ["b"]


def test_filters_compare_pickle_and_hide_credentials():
    condition = F(a=1) & ~F(password="hunter2")
    assert condition == ~F(password="hunter2") & F(a=1) == pickle.loads(pickle.dumps(condition))
    assert condition != F(a=1) | ~F(password="hunter2")
    assert repr(condition) == "(F(a=1) & ~F(password=...))"
