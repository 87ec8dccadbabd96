"""`hosts`, `exec` and `lab`."""

import json
import re

from tests.openssh import Sshd


def test_hosts_lists_the_selection(hostloom):
    hostloom.write("hosts.csv", "Name;Hostname;Site\nr1;192.0.2.1;ams\nr2\x1b;192.0.2.2;fra\n")
    listed = json.loads(hostloom("hosts", "-i", "hosts.csv", "--where=site=ams", "--format=json"))
    assert [(host["name"], host["hostname"]) for host in listed] == [("r1", "192.0.2.1")]
    table = hostloom("hosts", "-i", "hosts.csv")
    assert table.endswith("2 hosts\n")
    assert "\x1b" not in table


def test_one_host_shows_where_each_value_comes_from_and_no_credential(hostloom):
    hostloom.write("hosts.yaml", "r1:\n  groups: [core]\n  data: {snmp: {auth_key: s3cr3t}}\n")
    hostloom.write(
        "groups.yaml",
        """
        core:
          platform: eos
          connection_options:
            ssh: {port: 2222, extras: {passphrase: s3cr3t2}}
        """,
    )
    hostloom.write(
        "defaults.yaml", "password: hunter2\ndata:\n  url: https://me:hunter2@example.net\n"
    )
    table = hostloom("hosts", "r1", "-i", ".")
    assert re.search(r"^platform +eos +group core \(.*groups.yaml:2\)", table, re.M)
    assert re.search(r"^ssh.port +2222 +group core \(.*groups.yaml:4\)", table, re.M)
    assert not re.search("s3cr3t|hunter2", table)
    assert "did you mean 'r1'" in hostloom("hosts", "rr1", "-i", ".", status=2)


def test_names_need_no_file_and_are_looked_up_in_the_ssh_config(hostloom, tmp_path, monkeypatch):
    with Sshd(tmp_path / "sshd") as sshd:
        monkeypatch.setenv("HOME", str(tmp_path))
        hostloom.write(
            ".ssh/config",
            f"Host db*\nHostName 127.0.0.1\nPort {sshd.port}\nIdentityFile {sshd.key}\n"
            f"UserKnownHostsFile {sshd.known_hosts}\n",
        )
        names = f"{sshd.username}@db[01:03]"
        out = hostloom("exec", "-H", names, "--limit", "!db02", "--format=csv", "echo hello")
    assert re.findall(r"(db\d+),ok", out) == ["db01", "db03"]
    assert "only one of" in hostloom("hosts", "-H", "a", "--lab", 1, status=2)


def test_a_secret_from_the_environment_is_shown_nowhere(hostloom, monkeypatch):
    monkeypatch.setenv("DSN", "pg://one:two@db")
    hostloom.write("hosts.yaml", "r1: {username: !env DSN, dsn: !env DSN}")
    hostloom.write("job.py", "def shown(dsn: str) -> str:\n    print(dsn)\n    return dsn\n")
    for words in (["hosts"], ["hosts", "r1"], ["run", "job.py", "--format=json"]):
        assert "********" in hostloom(*words, "-i", "hosts.yaml")
        assert "one:two" not in hostloom.out + hostloom.err
