"""Random inventories and filters, read by Nornir 3.6 and by us."""

import inspect
import json
import random
import re

import pytest

pytest.importorskip("nornir")

import ruamel.yaml
from nornir.core import exceptions as their_errors
from nornir.core import inventory as their_classes
from nornir.core.filter import F as TheirF
from nornir.plugins.inventory.simple import SimpleInventory as TheirSimpleInventory

import hostloom.inventory as our_classes
from hostloom.inventory import F, Host, adopt, load_inventory
from hostloom.inventory.sources.yaml_values import read_yaml

WORDS = ["fra", "ams", "core", "edge"]
FIELDS = ("hostname", "port", "username", "password", "platform")
KEYS = ("site", "rack", "tags", "loc")


def some(rng, values, chance=0.35):
    return {key: value for key, value in values.items() if rng.random() < chance}


def fields(rng):
    return some(rng, {f: rng.randint(1, 3) if f == "port" else rng.choice(WORDS) for f in FIELDS})


def entry(rng, groups, with_options=True):
    data = {
        "site": rng.choice(WORDS),
        "rack": rng.randint(1, 3),
        "tags": rng.sample(WORDS, rng.randint(0, 3)),
        "loc": some(rng, {"city": rng.choice(WORDS), "floor": rng.randint(1, 3)}, 0.7),
    }
    made = {**fields(rng), "data": some(rng, data)}
    if groups:
        made["groups"] = rng.sample(groups, rng.randint(0, min(3, len(groups))))
    if with_options and rng.random() < 0.5:
        made["connection_options"] = {"ssh": fields(rng) | some(rng, {"extras": some(rng, data)})}
    return made


@pytest.fixture(params=range(25))
def pair(request, tmp_path):
    """Ours, theirs and the generator. The defaults have no connection options, which Nornir
    lets win over a host's later groups."""
    rng = random.Random(request.param)
    names = [f"g{number}" for number in range(7)]
    files = {
        "hosts": {f"h{number}": entry(rng, names) for number in range(15)},
        "groups": {name: entry(rng, names[at + 1 :]) for at, name in enumerate(names)},
        "defaults": entry(rng, [], with_options=False),
    }
    for stem, content in files.items():
        (tmp_path / f"{stem}.yaml").write_text(json.dumps(content))
    theirs = TheirSimpleInventory(*(tmp_path / f"{stem}.yaml" for stem in files)).load()
    return load_inventory(tmp_path), theirs, rng


def seen(host):
    return (
        [getattr(host, field) for field in FIELDS],
        list(host.items()),
        [host.get(key, "none") for key in (*KEYS, *FIELDS, "name", "data", "other")],
        [group.name for group in host.extended_groups()],
        [host.has_parent_group(f"g{number}") for number in range(7)],
        [host.get_connection_parameters(name).dict() for name in (None, "ssh", "other")],
        (len(host), str(host), repr(host)),
    )


def test_inheritance_agrees(pair):
    ours, theirs, _ = pair
    adopted = adopt(theirs)
    assert ours.dict() == adopted.dict() == theirs.dict()
    assert adopt(ours) is ours
    for name, host in theirs.hosts.items():
        assert isinstance(adopted.hosts[name], Host)
        assert adopted.hosts[name].defaults is adopted.defaults
        assert all(group is adopted.groups[group.name] for group in adopted.hosts[name].groups)
        assert seen(ours.hosts[name]) == seen(adopted.hosts[name]) == seen(host)


def keyword(rng):
    word, words, number = rng.choice(WORDS), rng.sample(WORDS, 2), rng.randint(1, 3)
    group, groups = f"g{rng.randrange(7)}", [f"g{rng.randrange(7)}" for _ in range(2)]
    order = rng.choice(["lt", "le", "gt", "ge", "eq"])
    choices = {
        word: ("site", "platform", "site__ne", "tags__contains", "loc__city", "data__site"),
        word[0]: ("site__startswith", "hostname__contains", "loc__city__endswith"),
        number: ("rack", "port", f"rack__{order}", f"port__{order}", f"loc__floor__{order}"),
        None: ("site", "username", "loc__city"),
        "city": ("loc__contains",),
        group: ("groups__contains", "has_parent_group"),
        tuple(words): ("site__in", "platform__in", "site__any", "tags__any", "tags__all"),
        tuple(groups): ("groups__any", "groups__all"),
    }
    wanted = rng.choice(list(choices))
    return {rng.choice(choices[wanted]): wanted}


def expression(rng, depth):
    """A function from either `F` to the same random filter."""
    if depth == 0 or rng.random() < 0.3:
        first, second = keyword(rng), keyword(rng)
        return rng.choice(
            [lambda f: f(**first), lambda f: ~f(**first), lambda f: f(**first | second)]
        )
    left, right = expression(rng, depth - 1), expression(rng, depth - 1)
    return rng.choice([lambda f: left(f) & right(f), lambda f: left(f) | right(f)])


def test_filters_agree_and_nornirs_f_works_on_our_hosts(pair):
    ours, theirs, rng = pair
    for _ in range(60):
        build = expression(rng, 2)
        wanted = list(theirs.filter(build(TheirF)).hosts)
        assert list(ours.filter(build(F)).hosts) == wanted, build(F)
        assert list(ours.filter(build(TheirF)).hosts) == wanted, build(F)
        assert list(ours.filter(~(F() & build(F))).hosts) == [
            name for name in ours.hosts if name not in wanted
        ]
        equal = {"site": rng.choice(WORDS), "port": rng.choice([None, 1])}
        assert list(ours.filter(**equal).hosts) == list(theirs.filter(**equal).hosts)


def test_random_scalars_mean_what_they_mean_to_nornirs_parser(tmp_path):
    rng, parser = random.Random(0), ruamel.yaml.YAML(typ="safe", pure=True)
    pieces = [*"0011789..-+_:ex", "0x", "0o", "0b", "e+", "no", "true", "null", "inf", "2024-03-01"]
    compared = 0
    for text in sorted({"".join(rng.choices(pieces, k=rng.randint(1, 4))) for _ in range(1500)}):
        if re.match(r"[-+.]+_|[-+]?\.\d+e\d", text):  # where that parser strays from YAML 1.2
            continue
        try:
            wanted = parser.load(f"v: {text}")
        except (ValueError, IndexError, ruamel.yaml.YAMLError):
            continue
        (tmp_path / "v.yaml").write_text(f"v: {text}")
        assert repr(read_yaml(tmp_path / "v.yaml")) == repr(wanted), text
        compared += 1
    assert compared > 500


@pytest.mark.parametrize("name", ["Host", "Group", "Defaults", "ConnectionOptions", "Inventory"])
def test_classes_have_nornirs_constructors_methods_and_schemas(name):
    ours, theirs = getattr(our_classes, name), getattr(their_classes, name)
    assert ours.schema() == theirs.schema()
    assert {each for each in dir(theirs) if each[0] != "_"} <= set(dir(ours))
    for method, function in inspect.getmembers(theirs, inspect.isfunction):
        if method == "__init__" or (method[0] != "_" and method != "filter"):
            wanted = list(inspect.signature(function).parameters)
            assert list(inspect.signature(getattr(ours, method)).parameters) == wanted


@pytest.mark.parametrize(
    "name",
    [
        "ConnectionException",
        "ConnectionAlreadyOpen",
        "ConnectionNotOpen",
        "PluginAlreadyRegistered",
        "PluginNotRegistered",
    ],
)
def test_our_errors_are_caught_as_nornirs(name):
    assert issubclass(getattr(our_classes, name), getattr(their_errors, name))


def test_a_third_party_inventory_is_adopted_and_prints_with_nornir_rich(tmp_path, capsys):
    from nornir_rich.functions import print_inventory

    (tmp_path / "hosts.yaml").write_text("r1: {groups: [core], data: {site: fra}}")
    (tmp_path / "groups.yaml").write_text("core: {platform: eos}")
    plugin = our_classes.InventoryPluginRegister.get_plugin("YAMLInventory")
    files = (str(tmp_path / f"{stem}.yaml") for stem in ("hosts", "groups", "defaults"))
    inventory = adopt(plugin(*files).load()).filter(F(platform="eos"))
    assert inventory.hosts["r1"].source_of("platform").owner == "group core"
    print_inventory(inventory)
    assert "fra" in capsys.readouterr().out
