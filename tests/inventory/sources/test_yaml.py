import math
import pickle
import subprocess
import sys
import tracemalloc
from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from hostloom.inventory import InventoryError, SimpleInventory, load_inventory
from hostloom.inventory.sources.yaml_values import read_yaml

CLEAN = "r1:\n  hostname: 192.0.2.1\n  port: 2222\n  data:\n    site: Zürich\nr2:\n"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *((text, text) for text in ("no", "NO", "on", "y", "65000:10", "12:34:56", "1.2.3", "=")),
        *((text, text) for text in ("2024-13-45", "0x", "_1", ".", "٣", "9" * 5000)),
        ("true", True),
        ("FALSE", False),
        ("~", None),
        ("", None),
        ("012", 12),
        ("-0o17", -15),
        ("0x1F", 31),
        ("1_000", 1000),
        ("1e3", 1000.0),
        ("-.inf", -math.inf),
        ("'1'", "1"),
        ("!!str 1", "1"),
        ("!!float 1", 1.0),
        ("!!binary aGk=", b"hi"),
        ("2024-03-01", date(2024, 3, 1)),
        ("2024-03-01T10:00:00Z", datetime(2024, 3, 1, 10, tzinfo=UTC)),
        (
            "2024-3-1 2:00:00.5 -5",
            datetime(2024, 3, 1, 2, 0, 0, 500000, timezone(timedelta(hours=-5))),
        ),
        ("[65000:10, no]", ["65000:10", "no"]),
        ("{10: a, '10': b}", {10: "a", "10": "b"}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_scalars_are_yaml_1_2(load, text, value):
    found = load(f"r1:\n  v: {text}\n").hosts["r1"]["v"]
    assert (found, type(found)) == (value, type(value))


def test_names_groups_and_credentials_keep_their_text(load):
    hosts = """
        101: {password: 012345, username: 1_0, hostname: 10.10, groups: [007], port: "22"}
        0101:
          connection_options:
            cli: {password: 1e3, extras: {secret: 0042, port: 1, optional_args: {secret: 1.50}}}
        null:
    """
    inventory = load(hosts, groups="007:")
    first, second, _ = inventory.hosts.values()
    assert list(inventory.hosts) == ["101", "0101", "null"]
    assert (first.password, first.username, first.hostname) == ("012345", "1_0", "10.10")
    assert (first.port, first.groups[0].name) == (22, "007")
    options = second.get_connection_parameters("cli")
    assert options.password == "1e3"
    assert options.extras == {"secret": "0042", "port": 1, "optional_args": {"secret": "1.50"}}


def test_an_empty_body_is_a_host_and_a_bare_name_is_one_group(load):
    inventory = load("r1:\nr2: {groups: core, data: , connection_options: }", groups="core:")
    assert [host.groups for host in inventory.hosts.values()] == [[], [inventory.groups["core"]]]


def test_any_other_key_is_data(load):
    host = load("r1: {site: fra, date: 1, support: 2, name: r1, data: {ports: 3}}").hosts["r1"]
    assert host.data == {"site": "fra", "date": 1, "support": 2, "ports": 3}


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("hostnme", "hostname"),
        ("group", "groups"),
        ("Port", "port"),
        ("prot", "port"),
        ("user_name", "username"),
        ("connection-option", "connection_options"),
    ],
)
def test_a_near_miss_of_a_field_is_refused(problems, key, meant):
    (line,) = problems(f"r1:\n  {key}: x")
    assert line.startswith(
        f"hosts.yaml:2: host 'r1': unknown key '{key}' (did you mean '{meant}'?)"
    )


def test_merges_give_way_to_own_keys_and_earlier_merges(load):
    hosts = """
        a: &a {port: 1, password: 007, data: &data {x: 1}}
        b: &b {port: 2, platform: eos}
        c: {username: u, <<: [*a, *b]}
        d: {port: 4, <<: *a, "<<": text}
        <<: {e: *b, a: *b}
    """
    a, _, c, d, e = load(hosts).hosts.values()
    assert (c.port, c.platform, c.password, d.port, d["<<"]) == (1, "eos", "007", 4, "text")
    assert (a.port, e.name, e.port) == (1, "e", 2)
    c["x"] = 2
    assert (a["x"], d["x"]) == (1, 1)


def test_every_problem_is_reported_at_once_with_file_line_and_host(problems):
    hosts = """
        r1:
          port: abc
          groups:
            - core
            - cor
        r2: 192.0.2.2
        r1:
        r3:
          site: a
          data: {site: b}
          connection_options: {ssh: {known_hosts: x, port: 70000}}
    """
    groups = "core: {groups: [top]}\ntop: {groups: [core]}\nself: {groups: self}"
    assert problems(hosts, groups=groups, defaults="groups: [core]\ndata: [1]") == [
        "defaults.yaml:1: defaults: only hosts and groups have groups",
        "defaults.yaml:2: defaults: data must be a mapping, of lines like `key: value`",
        "groups.yaml:1: groups in a cycle: 'core' -> 'top' -> 'core'",
        "groups.yaml:3: groups in a cycle: 'self' -> 'self'",
        "hosts.yaml:2: host 'r1': port must be a whole number from 1 to 65535",
        "hosts.yaml:5: host 'r1': unknown group 'cor' (did you mean 'core'?)",
        "hosts.yaml:6: host 'r2': the entry must be a mapping, of lines like `key: value`",
        "hosts.yaml:7: 'r1' is given twice (first on line 1)",
        "hosts.yaml:10: host 'r3': 'site' is given both inside and outside data",
        "hosts.yaml:11: host 'r3': connection_options 'ssh': unknown key 'known_hosts'; "
        "a plugin's own options go under extras",
        "hosts.yaml:11: host 'r3': port must be a whole number from 1 to 65535",
    ]


def test_a_broken_groups_file_does_not_make_every_group_unknown(problems):
    (line,) = problems("r1: {groups: [late]}", groups="a: [\nlate:")
    assert line.startswith("groups.yaml:")


@pytest.mark.parametrize(
    "line",
    [
        "password: hunter2\n  password: hunter2",
        "password: *hunter2",
        "password: &hunter2",
        "password: !hunter2",
        "password: !!int hunter2",
        "password: @hunter2",
        "password: 'hunter2",
        'password: "\\hunter2"',
        "password: [hunter2]",
        "password: {{ hunter2 }}",
        "password: a: hunter2",
        "pasword: hunter2",
        "port: hunter2",
        "password:hunter2",
        "{password:hunter2}",
        "connection_options: {ssh: {password:hunter2}}",
    ],
)
def test_a_mangled_password_is_refused_and_never_shown(load, line):
    with pytest.raises(InventoryError, match=r"hosts\.yaml:[23]") as caught:
        load(f"r1:\n  {line}\n")
    assert "hunter2" not in f"{caught.value} {caught.value!r}"
    assert caught.value.__context__ is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- r1\n- r2", "1: must be a mapping of hosts"),
        ("r1:\n\tport: 1", "2: not valid YAML.*not tabs"),
        ("r1:\n  a:\xa01\n  b: 2", "3: not valid YAML.*no-break space"),
        ("r1: {ntp: [::1]}", "1: not valid YAML.*quote an address"),
        ("r1:\n---\nr2:", "3: a second document"),
        ("%YAML 1.1\n---\nr1:", "1: asks for YAML 1.1"),
        ("hosts:\n  r1:\n    port: 1", "1: .*heading"),
        ("'':", "1: a host has no name"),
        ("r1: &r {a: *r}", "1: this \\* names no anchor"),
        ("r1: {<<: 3}", "1: << takes a mapping"),
        ("r1: {a: !!python/object/apply:print [1]}", "1: .*unsupported tag"),
        ("r1: {port: true}", "1: .*port must be"),
        ("r1:\n  groups: a, b", r"2: .*\[first, second\]"),
        (b"r1:\n  site: Z\xfcrich", "2: is not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_meant_names_the_cause(load, text, message):
    with pytest.raises(InventoryError, match=f"hosts.yaml:{message}"):
        load(text)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        f"# hosts\n---\n{CLEAN}...\n---\n".encode(),
    ],
)
def test_a_file_as_editors_save_it_reads_as_the_clean_one(load, saved):
    assert load(saved).dict() == load(CLEAN).dict()


def test_each_value_knows_its_owner_file_and_line(load, tmp_path):
    host = load(
        "# first\nr1:\n  groups: [core]\n  data:\n    port: 80\n    site: fra",
        groups="core:\n  port: 22\n  connection_options:\n    ssh:\n      username: ops",
        defaults="ntp:\nusername: root",
    ).hosts["r1"]
    host["added"] = 1

    def source(*key):
        return str(host.source_of(*key)).replace(f"{tmp_path}/", "")

    assert source() == "host r1 (hosts.yaml:2)"
    assert source("site") == "host r1 (hosts.yaml:6)"
    assert source("port") == source("port", "ssh") == "group core (groups.yaml:2)"
    assert source("ntp") == "defaults (defaults.yaml:1)"
    assert source("username", "ssh") == "group core (groups.yaml:5)"
    assert source("added") == "host r1"


def test_the_hosts_file_must_exist(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path, message in [(".", "no hosts.yaml"), ("x.yaml", "x.yaml: can't be"), ("", "empty")]:
        with pytest.raises(InventoryError, match=message):
            load_inventory(path)
    (tmp_path / "hosts.yaml").write_bytes("r1: {site: Zürich}".encode("cp1252"))
    (tmp_path / "defaults.yaml").write_text("port: 2")
    host = SimpleInventory(encoding="cp1252").load().hosts["r1"]
    assert (host["site"], host.port) == ("Zürich", 2)


def test_a_named_file_may_be_missing_unless_that_shows_a_slip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hosts.yaml").write_text("r1:")
    named = SimpleInventory("hosts.yaml", "groups.yaml", "inv/defaults.yaml")
    assert list(named.load().hosts) == ["r1"]
    for near in ("defaults.yaml", "default.yml", "Defaults.yaml.txt"):
        (tmp_path / near).write_text("port: 2")
        with pytest.raises(InventoryError, match=f"is not there .did you mean '{near}'"):
            named.load()
        (tmp_path / near).unlink()
    (tmp_path / "hosts.yaml").write_text("r1: {groups: core}")
    with pytest.raises(InventoryError, match=r"unknown group 'core'; groups\.yaml is not there"):
        named.load()


@pytest.mark.parametrize(
    ("name", "message"), [("hosts.yml", "keep one"), ("default.yaml", "did you mean 'defaults")]
)
def test_a_file_in_the_folder_is_not_passed_over(load, tmp_path, name, message):
    (tmp_path / name).write_text("")
    with pytest.raises(InventoryError, match=message):
        load("r1:")


def test_read_yaml_gives_plain_values(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("# nothing")
    assert read_yaml(path) is None
    path.write_text("a: {b: [1]}")
    assert read_yaml(path) == {"a": {"b": [1]}}
    path.write_text("a: 1\na: 2")
    with pytest.raises(ValueError, match=r"config\.yaml:2") as caught:
        read_yaml(path)
    assert pickle.loads(pickle.dumps(caught.value)).problems == caught.value.problems


def nine_of_nine(form):
    levels = (f"  a{n}: &a{n} {form.format(', '.join([f'*a{n - 1}'] * 9))}" for n in range(1, 10))
    return "\n".join(["r1:", "  a0: &a0 {k: v}", *levels])


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (nine_of_nine("[{}]"), "limit of 10,000,000 values"),
        (nine_of_nine("{{<<: [{}]}}"), "limit of 10,000,000 values"),
        (f"r1: {{a: &a {'x' * 10**6}, b: [{'*a,' * 2000}]}}", "limit of 10,000,000 values"),
        ("r1: " + "[" * 10**6, "nest"),
        (
            "r0: &a0\n" + "".join(f"r{n + 1}: &a{n + 1} {{a: *a{n}}}\n" for n in range(200)),
            "levels",
        ),
        ("".join(f"r{n}: {{groups: g{n}}}\n" for n in range(20_000)), "and 9,951 more"),
        (None, "limit of 100 MB"),
    ],
    ids=["aliases", "merges", "long text", "depth", "depth by alias", "problems", "size"],
)
def test_input_past_a_limit_is_refused_within_a_cap_on_memory_and_time(tmp_path, text, message):
    with (tmp_path / "hosts.yaml").open("w") as file:
        file.write(text) if text else file.truncate(10**10)
    code = """
import resource, sys
# On top of what is held: a free-threaded Python reserves a gigabyte as it starts.
cap = (int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) << 10) + (400 << 20)
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from hostloom.inventory import load_inventory
load_inventory(sys.argv[1])
"""
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert message in done.stderr.splitlines()[-1]


def test_a_credential_in_data_keeps_its_text(load):
    host = load("r1: {enable_secret: 0042, data: {max_tokens: 7, ask_password: false}}").hosts["r1"]
    assert host.data == {"enable_secret": "0042", "max_tokens": 7, "ask_password": False}


def test_aliases_in_extras_are_not_written_out(load):
    host = load("r1: {connection_options: {ssh: {extras: {a: &a [1], b: *a}}}}").hosts["r1"]
    extras = host.get_connection_parameters("ssh").extras
    assert extras["a"] is extras["b"]


def test_credentials_keep_their_text_at_any_depth(load):
    host = load("r1: {data: {login: {username: 007, password: 0123}, slot: 01, passwords: [01]}}")
    assert host.hosts["r1"].data == {
        "login": {"username": "007", "password": "0123"},
        "slot": 1,
        "passwords": ["01"],
    }


def test_a_host_indented_under_another_is_not_lost(problems, load):
    [problem] = problems("r1:\n  port: 22\n  r2:\n    hostname: 192.0.2.2\n")
    assert problem.startswith("hosts.yaml:3: host 'r1': 'r2' looks like a host")
    assert load("r1: {data: {bmc: {hostname: x}}}").hosts["r1"]["bmc"] == {"hostname": "x"}


def test_data_that_lost_its_indent_is_no_host(problems, load):
    [problem] = problems("r1:\n  port: 22\ndata:\n  site: osl\n")
    assert problem.startswith("hosts.yaml:3: host 'data': this looks like part of the host above")
    assert list(load("data: {hostname: 192.0.2.9}").hosts) == ["data"]


def test_a_range_in_a_name_is_a_host_for_each(load, problems):
    hosts = load("web[08:10]: {hostname: '10.0.0.[1:3]', role: web}\nr[a:c:2]:").hosts
    assert list(hosts) == ["web08", "web09", "web10", "ra", "rc"]
    assert (hosts["web10"].hostname, hosts["web10"]["role"]) == ("10.0.0.3", "web")
    assert problems("a[1:2]: {hostname: x}\nb[2:1]:\nc[1:2]:\nc2:\nd[0:999][0:999]:") == [
        "hosts.yaml:1: 'a[1:2]' is 2 hosts: give its hostname a range of as many, "
        "or leave the hostname out",
        "hosts.yaml:2: the range [2:1] must go upwards",
        "hosts.yaml:4: 'c2' is given twice (first on line 3)",
        "hosts.yaml:5: ranges stand for more than the limit of 200,000 hosts",
    ]


def test_env_and_file_give_secrets_under_any_name(load, tmp_path, monkeypatch):
    monkeypatch.setenv("LOGIN", "0042")
    monkeypatch.setenv("DSN", "pg://one:two@db")
    (tmp_path / "licence").write_bytes(b"\xef\xbb\xbfABCD-1234\r\n")
    hosts = load(
        "r1: {password: !env LOGIN, data: {db: &db [{url: !env DSN}]}}\nr2: {db: *db}\nr3:",
        defaults="licence: !file licence",
    ).hosts
    assert (hosts["r1"].password, hosts["r3"]["licence"]) == ("0042", "ABCD-1234")
    assert set(hosts["r2"].secret_values()) == {"pg://one:two@db", "ABCD-1234"}
    assert hosts["r3"].secret_values() == ["ABCD-1234"]


def test_a_secret_that_is_missing_or_empty_is_refused_with_its_line(problems, monkeypatch):
    monkeypatch.setenv("EMPTY", "")
    assert problems("r1:\n  password: !env NO_SUCH\n  a: !env EMPTY\n  b: !file gone") == [
        "hosts.yaml:2: !env: the environment variable 'NO_SUCH' is not set",
        "hosts.yaml:3: !env: the environment variable 'EMPTY' is empty",
        "hosts.yaml:4: !file: the file 'gone' can't be read: No such file or directory",
    ]


@pytest.mark.parametrize(
    "entry",
    [
        "password: ${PW}",
        "username: '{{ user }}'",
        "connection_options: {ssh: {extras: {sudo_password: '${PW:-x}'}}}",
    ],
)
def test_a_placeholder_for_a_credential_is_refused(problems, entry):
    [problem] = problems(f"r1:\n  {entry}")
    assert problem.startswith("hosts.yaml:2: ") and "`!env NAME`" in problem


def test_what_says_how_to_connect_is_used_or_refused_outside_extras(load, problems):
    host = load("r1: {sudo_password: a}", defaults="connection_options: {ssh: {extras: {jump: b}}}")
    extras = host.hosts["r1"].get_connection_parameters("ssh").extras
    assert extras == {"sudo_password": "a", "jump": "b"}
    first, second = problems("r1: {jump: b, ansible_host: c}")
    assert "as hostname" in first and "as connection_options.ssh.extras.jump" in second


@pytest.mark.parametrize("item", ["0", "[]", "{a: 1}", "[[1]]"])
def test_dense_yaml_takes_memory_in_proportion_to_its_values(tmp_path, item):
    (tmp_path / "hosts.yaml").write_text(f"r1: {{a: [{f'{item},' * 10_000}]}}")
    load_inventory(tmp_path)
    tracemalloc.start()
    inventory = load_inventory(tmp_path)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(inventory.hosts["r1"]["a"]) == 10_000 and peak < 3 * kept + 200_000
