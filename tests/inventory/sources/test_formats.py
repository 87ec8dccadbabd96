import pytest

from hostloom import InventoryError, load_inventory
from hostloom.inventory.sources.formats import format_of


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("hosts.yaml", "web: {hosts: {web1: , web2: }}", "ansible"),
        ("hosts.yaml", "all:\n  children:\n    web:\nempty:\ndb: {vars: {a: 1}}", "ansible"),
        ("aws_ec2.yml", "plugin: amazon.aws.aws_ec2\nregions: [eu-west-1]", "ansible"),
        ("hosts.yaml", "$ANSIBLE_VAULT;1.1;AES256\n00", "ansible"),
        ("hosts.yaml", "r1: {hostname: a, hosts: {b: 1}}", "yaml"),
        ("hosts.yaml", "r1: {data: {vars: {}}}\nplugin:", "yaml"),
        ("hosts", "# ours\nr1:\n  port: 22", "yaml"),
        ("hosts", "all:\n  hosts:\n    a:", "ansible"),
        ("hosts", "web1\n[db]\ndb1", "ansible"),
        ("hosts.txt", "web1 ansible_host=192.0.2.1 note='a: b'", "ansible"),
        ("hosts", "web1:22\n[2001:db8::1]\n[a:c].example", "list"),
        ("hosts", "[2001:db8::1]:22\nfe80::1", "list"),
    ],
)
def test_a_format_is_told_by_content(tmp_path, name, text, kind):
    (tmp_path / name).write_text(text)
    assert format_of(tmp_path / name, None) == kind


def test_a_list_beside_ansibles_variables_is_ansibles(tmp_path):
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "hosts").write_text("web1")
    assert format_of(tmp_path / "hosts", None) == "ansible"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("hosts.yaml", "web: {hosts: {a: }}\nr1: {port: 22}", "'web' is like a group, 'r1' a host"),
        ("hosts.yaml", "web: {hosts: [a, b]}", "Ansible's YAML or hostloom's"),
        ("hosts.yaml", "web: {vars: {a: 1}}", "Ansible's YAML or hostloom's"),
        ("hosts.yaml", "web: {hosts: {a: }, var: {b: 1}}", "keys that no group has"),
        ("hosts.txt", "name,site\nr1,fra", "a table's header or a host"),
        ("hosts.txt", "Hostname\nr1", "a table's header or a host"),
        ("hosts.txt", "192.0.2.1 r1", "hosts.txt:1: is not a host"),
        ("hosts.YML", "web: {hosts: {a: }}", "only from a file that ends in .yml"),
        ("hosts.xls", "", "save it as .xlsx"),
    ],
)
def test_a_file_that_could_be_two_formats_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InventoryError, match=message):
        load_inventory(tmp_path / name)


def test_a_program_that_happens_to_be_in_the_folder_is_not_run(tmp_path):
    (tmp_path / "hosts").write_text("[web]\nweb1")
    (tmp_path / "deploy.sh").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran")
    (tmp_path / "deploy.sh").chmod(0o755)
    with pytest.raises(InventoryError, match="Ansible would run this program"):
        load_inventory(tmp_path)
    assert not (tmp_path / "ran").exists()
