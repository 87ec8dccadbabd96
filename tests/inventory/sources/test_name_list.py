import pytest

from hostloom import InventoryError, load_inventory, named_hosts


def logins(inventory):
    return {name: (h.username, h.hostname, h.port) for name, h in inventory.hosts.items()}


def test_names_take_users_ports_and_ranges():
    assert logins(named_hosts("web1, admin@web2:2222,db[09:10],[2001:db8::1]:23,::1,web1")) == {
        "web1": (None, "web1", None),
        "web2": ("admin", "web2", 2222),
        "db09": (None, "db09", None),
        "db10": (None, "db10", None),
        "2001:db8::1": (None, "2001:db8::1", 23),
        "::1": (None, "::1", None),
    }


def test_hosts_at_one_address_are_told_apart():
    assert list(named_hosts("vm:2201,vm:2202,ops@vm").hosts) == ["vm:2201", "vm:2202", "ops@vm"]


@pytest.mark.parametrize(
    "text", ["", "a,,b", "-oProxyCommand=x", "a b", "ops:hunter2@a", "a:0", "10.0.0.0/24", "a[1-3]"]
)
def test_what_is_no_host_is_refused_and_not_shown(text):
    with pytest.raises(InventoryError) as caught:
        named_hosts(text)
    assert "hunter2" not in str(caught.value)


def test_a_file_lists_one_on_each_line(tmp_path):
    (tmp_path / "web.txt").write_bytes(b"\xef\xbb\xbf# ours\r\nweb1  # old\r\n\r\n web[2:3]:23\r\n")
    inventory = load_inventory(tmp_path / "web.txt")
    assert list(inventory.hosts) == ["web1", "web2", "web3"]
    assert (inventory.hosts["web3"].port, inventory.hosts["web3"].source_of().line) == (23, 4)
