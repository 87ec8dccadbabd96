import copy
import pickle
import threading

import jinja2
import pytest

from hostloom.inventory import (
    ConnectionOptions,
    Defaults,
    Group,
    Host,
    Inventory,
    ParentGroups,
    Source,
)


def ssh(**options):
    return {"ssh": ConnectionOptions(**options)}


def test_groups_are_searched_depth_first_in_the_order_listed():
    top = Group("top", platform="eos", data={"a": "top"})
    first = Group("first", groups=[top])
    second = Group("second", platform="ios", groups=[top], data={"a": "second", "b": "second"})
    host = Host("r1", groups=[first, second], defaults=Defaults(port=22, data={"b": 0, "c": 3}))
    assert host.extended_groups() == [first, top, second]
    assert (host.platform, host.port, host.hostname) == ("eos", 22, None)
    assert dict(host.items()) == {"a": "top", "b": "second", "c": 3}
    assert (list(host), len(host), "c" in host, "d" in host) == (["a", "b", "c"], 3, True, False)


def test_a_later_group_beats_the_defaults_for_connection_options():
    defaults = Defaults(connection_options=ssh(port=1, username="d"))
    groups = [Group("g1", defaults=defaults), Group("g2", connection_options=ssh(port=2))]
    found = Host("r1", "a", groups=groups, defaults=defaults).get_connection_parameters("ssh")
    assert (found.hostname, found.port, found.username, found.extras) == ("a", 2, "d", {})


def test_reads_never_write_and_a_change_shows_at_once():
    defaults = Defaults(connection_options=ssh(password="old", extras={"deep": {"a": [1]}}))
    host = Host("r1", connection_options=ssh(port=2), defaults=defaults)
    before = copy.deepcopy((host.dict(), defaults.dict()))
    assert host.get_connection_parameters("ssh").extras == {"deep": {"a": [1]}}
    assert (host.dict(), defaults.dict()) == before
    defaults.connection_options["ssh"].password = "new"
    host.groups.add(Group("late", platform="eos"))
    found = host.get_connection_parameters("ssh")
    assert (found.password, found.platform) == ("new", "eos")


@pytest.mark.parametrize("key", ["items", "keys", "data", "get", "dict", "defaults", "source"])
def test_a_data_key_named_like_an_attribute_gives_its_value(key):
    assert Host("r1", groups=[Group("g", data={key: 7})]).get(key) == 7


def test_get_never_returns_a_method_and_value_of_never_an_attribute():
    host = Host("r1", data={"a": 1})
    assert host.get("items", "no") == "no"
    assert host.get("data") is host.data
    assert [host.value_of(key, "no") for key in ("data", "groups", "name")] == ["no", "no", "r1"]


def test_a_null_in_the_defaults_is_a_value():
    host = Host("r1", defaults=Defaults(data={"ntp": None}))
    assert host["ntp"] is None
    assert host.get("ntp", "missing") is None
    with pytest.raises(KeyError):
        host["other"]


def test_templates_reach_data_called_source_or_secrets():
    host = Host("r1", data={"source": "cmdb", "secrets": {"enable": "x"}})
    assert jinja2.Template("{{ h.source }} {{ h.secrets.enable }}").render(h=host) == "cmdb x"


def test_deep_diamond_and_circular_groups_are_walked_once():
    level = [Group("root", data={"a": 1})]
    for depth in range(2000):
        level = [Group(f"{depth}{side}", groups=level) for side in "lr"]
    host = Host("r1", groups=level)
    host.extended_groups()[-1].groups.append(level[0])
    assert (host["a"], host.has_parent_group("root"), host.port) == (1, True, None)


def test_parent_groups_know_names_and_add_once():
    group, groups = Group("core"), ParentGroups()
    groups.add(group)
    groups.add(group)
    assert groups == [group]
    assert "core" in groups
    assert Group("core") not in groups


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda host: pickle.loads(pickle.dumps(host))])
def test_a_copy_keeps_what_it_inherits_and_no_connection(clone):
    host = Host("r1", groups=[Group("g", port=2)], defaults=Defaults(data={"a": 1}))
    host.connections["ssh"] = threading.Lock()
    other = clone(host)
    assert (other.port, other["a"], other.dict()["port"], other.connections) == (2, 1, None, {})
    assert host.connections


def test_no_repr_shows_a_credential():
    options = ConnectionOptions(password="hunter2", extras={"secret": "hunter2"})
    host = Host("r1", password="hunter2", connection_options={"ssh": options})
    things = (host, options, Defaults(password="hunter2"), Inventory({"r1": host}))
    assert "hunter2" not in repr(things)


def test_secret_values_are_found_in_every_layer():
    extras = {"secret": "e", "jump": [{"password": "j"}], "port": "2", "use_keys": "k"}
    group = Group("g", password="g", connection_options=ssh(password="o", extras=extras))
    data = {"api_token": "t", "ask_password": "no", "community": "65000:10"}
    host = Host("r1", password="h", groups=[group], data=data, defaults=Defaults(password="d"))
    assert sorted(host.secret_values()) == sorted("hgoejtd")


def test_the_source_of_a_value_made_in_code_is_its_owner():
    host = Host("r1", groups=[Group("g", port=2)], defaults=Defaults(data={"a": None}))
    found = [host.source_of(key) for key in (None, "port", "a", "b", "platform")]
    assert found == [Source("host r1"), Source("group g"), Source("defaults"), None, None]


def test_the_cache_key_follows_what_is_inherited():
    group = Group("g", data={"a": 1})
    host = Host("r1", groups=[Group("middle", groups=[group])])
    before = copy.deepcopy(host.__cache_key__())
    host.connections["ssh"] = object()
    assert host.__cache_key__() == before
    group["a"] = 2
    assert host.__cache_key__() != before


def test_an_inventory_transforms_its_hosts_and_finds_a_groups_children():
    core = Group("core")
    hosts = {"a": Host("a", groups=[Group("spine", groups=[core])]), "b": Host("b")}
    inventory = Inventory(hosts, None, None, Host.__setitem__, {"item": "x", "value": 1})
    assert [host["x"] for host in hosts.values()] == [1, 1]
    assert inventory.children_of_group("core") == inventory.children_of_group(core) == {hosts["a"]}
    with pytest.raises(TypeError, match="mapping by name"):
        Inventory(list(hosts.values()))


def test_an_edit_of_the_extras_that_were_read_is_kept():
    host = Host("r1", connection_options=ssh(extras={}))
    host.get_connection_parameters("ssh").extras["secret"] = "from the vault"
    assert host.get_connection_parameters("ssh").extras == {"secret": "from the vault"}


@pytest.mark.parametrize(
    "data",
    [
        {"login": {"password": "4711"}},
        {"a": {"b": {"c": {"d": {"users": [{"name": "ops", "secret": "4711"}]}}}}},
        {"passwords": ["4711"]},
        {"secrets": {"enable": "4711", "rounds": 5}},
        {"snmp": {"community": "4711"}, "bgp": {"community": "65000:1"}},
        {"tacacs": {"key": 4711}, "sort": {"key": "name"}},
        {"private_key": "4711", "private_key_file": "~/.ssh/id"},
        {"ansible_become_pass": "4711", "proxy_pass": "http://app"},
        {"wifi_psk": "4711"},
    ],
)
def test_credentials_in_data_are_found_at_any_depth(data):
    assert Host("r1", groups=[Group("g", data=data)]).secret_values() == ["4711"]


def test_data_that_holds_itself_is_searched_once():
    data = {"token": "t"}
    data["again"] = [data, data]
    assert Host("r1", data=data).secret_values() == ["t"]


def test_hosts_and_groups_made_without_defaults_get_their_inventorys():
    group, other = Group("g"), Defaults()
    hosts = {"a": Host("a"), "b": Host("b", defaults=other)}
    inventory = Inventory(hosts, {"g": group}, Defaults(username="audit"))
    assert [each.username for each in (*hosts.values(), group)] == ["audit", None, "audit"]
    assert inventory.filter(name="a").defaults is inventory.defaults


def test_groups_given_by_name_are_replaced_later_or_looked_up():
    core = Group("core", platform="eos")
    replaced, left = Host("r1", groups=["core"]), Host("r2", groups=["core"])
    replaced.groups = ParentGroups([{"core": core}[name] for name in replaced.groups])
    Inventory({"r1": replaced, "r2": left}, {"core": core})
    assert (replaced.platform, left.platform) == ("eos", "eos")
    with pytest.raises(ValueError, match=r"'r3' is in the unknown group 'cor' \(did you mean"):
        Inventory({"r3": Host("r3", groups=["cor"])}, {"core": core})
