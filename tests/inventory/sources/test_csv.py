import pytest

from hostloom.inventory import InventoryError, load_inventory

ROWS = [
    ["name", "hostname", "port", "password", "groups", "site", "version"],
    ["r1", "192.0.2.1", "2222", "012345", "core edge", "Zürich", "15.10"],
    ["101", "192.0.2.2", "", "", "", "fra", ""],
]
CLEAN = "".join(",".join(row) + "\n" for row in ROWS)
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "hosts.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_inventory(path, **options)

    return read


def test_a_row_is_a_host_whose_other_columns_are_text(read):
    first, second = read(CLEAN).hosts.values()
    assert (first.hostname, first.port, first.password) == ("192.0.2.1", 2222, "012345")
    assert [group.name for group in first.groups] == ["core", "edge"]
    assert first.data == {"site": "Zürich", "version": "15.10"}
    assert (second.name, second.port, second.data) == ("101", None, {"site": "fra"})
    assert (second.source_of("site").line, second.source_of("hostname").line) == (3, 3)


SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";").replace("core edge", "core, edge"),
    "tabs": CLEAN.replace(",", "\t"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "header case": f"{HEADER.upper()}\n{BODY}",
    "spaced header": CLEAN.replace("hostname", " Host Name "),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,\n"),
    "title": f"Routers, by site\nExported,2024-03-01\n,,,,,,\n{CLEAN}",
    "title in another separator": "Routers, by site\n" + CLEAN.replace(",", ";"),
    "quoted": "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in ROWS),
    "empty columns": "".join(f",{','.join(row)},,\n" for row in ROWS),
    "short rows": CLEAN.replace(",\n", "\n"),
    "data frame": "".join(f"{n},{','.join(r)}\n" for n, r in zip(["", 0, 1], ROWS, strict=True)),
    "float port": CLEAN.replace("2222", "2222.0"),
    "joined files": CLEAN.replace("\n101", f"\n\ufeff{HEADER}\n101"),
    "comments": f"# exported\n{CLEAN}#r9,192.0.2.9\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_spreadsheets_save_it_reads_as_the_clean_one(read, form):
    assert read(SAVED[form]).dict() == read(CLEAN).dict()


def test_another_encoding_is_named_not_guessed(read):
    for encoding in ("cp1252", "utf-16", "utf-16-le"):
        with pytest.raises(InventoryError, match="UTF-8"):
            read(CLEAN.encode(encoding))
        assert read(CLEAN.encode(encoding), encoding=encoding).dict() == read(CLEAN).dict()


def test_without_a_name_column_the_hostname_serves(read):
    host = read("hostname\nr1.example\n").hosts["r1.example"]
    assert host.hostname == "r1.example"


def test_a_prefix_makes_any_column_data(read):
    assert read("name,data.ports,data.port\nr1,4,80").hosts["r1"].data == {
        "ports": "4",
        "port": "80",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("device,site\nr1,fra", "1: no header"),
        ("nmae,role\nr1,host\nr2,router", "1: no header"),
        ("name,hostnme\nr1,x", "1: unknown column 'hostnme' .did you mean 'hostname'"),
        ("name,SSH Port\nr1,2222", "1: unknown column 'ssh port' .did you mean 'port'"),
        (
            "Host,IP Address\nr1,192.0.2.1",
            "1: unknown column 'ip address' .did you mean 'hostname'",
        ),
        ("name,site,Site\nr1,a,b", "1: the column 'site' is given twice"),
        ("name,site\nr1,a\n\nr1,b", "4: 'r1' is given twice .first on line 2"),
        ("name,site\n,a", "2: the row has nothing in its column 'name'"),
        ("name,site\nr1,Frankfurt, Main", "2: host 'r1': column 3 has a value and no header"),
        ('name,site\nr1,"two\nlines"\nr2,"open\nr3,c', "4: not valid CSV"),
        ("name,site\nr1,a\nr2;b", "3: .*other separators"),
        ("name,site\nr1,a\nTotal,1", "3: .*a total"),
        ("name,site\nr1,a\nExported on Monday,", "3: .*a note"),
        ("name,port\nr1,hunter2", "2: host 'r1': port must be"),
        ("name, password\nr1, hunter2 ", "2: the password ends in a space"),
        ("name,password\nr1,${PW}", "2: host 'r1': password is a placeholder"),
        ("name,site\nr1," + "x" * 200_000, "2: .*field limit"),
    ],
    ids=lambda value: value[:30],
)
def test_an_ambiguous_file_names_the_line_and_the_cause(read, text, message):
    with pytest.raises(InventoryError, match=f"hosts.csv:{message}") as caught:
        read(text)
    assert "hunter2" not in str(caught.value)


def test_in_a_folder_its_hosts_inherit_from_yaml_groups(tmp_path):
    (tmp_path / "hosts.csv").write_text("name,groups\nr1,core\n")
    (tmp_path / "groups.yaml").write_text("core: {platform: eos}")
    (tmp_path / "defaults.yaml").write_text("username: ops")
    host = load_inventory(tmp_path).hosts["r1"]
    assert (host.platform, host.username) == ("eos", "ops")
    (tmp_path / "hosts.csv").write_text("name,groups\nr1,cor\n")
    with pytest.raises(InventoryError, match=r"hosts\.csv:2: host 'r1': unknown group 'cor'"):
        load_inventory(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,hostname\n#N/A,192.0.2.1\n", ":2: the name is a spreadsheet's error"),
        ("name,hostname\nr1,#REF!\n", ":2: host 'r1': hostname is a spreadsheet's error"),
        ("#name,hostname\nr1,192.0.2.1\n", ":1: the header starts with #"),
    ],
)
def test_a_hash_sign_loses_no_host_and_no_name(read, content, message):
    with pytest.raises(InventoryError, match=message):
        read(content)


def test_an_unknown_encoding_is_named(read):
    with pytest.raises(InventoryError, match="no encoding 'ansi-ish'"):
        read(CLEAN, encoding="ansi-ish")


def test_a_defined_group_may_have_a_space_in_its_name(tmp_path):
    (tmp_path / "groups.yaml").write_text("Core Switches:\nlab:\nosl:\n")
    (tmp_path / "hosts.csv").write_text("name;groups\nr1;Core Switches, lab osl\n")
    groups = load_inventory(tmp_path).hosts["r1"].groups
    assert [group.name for group in groups] == ["Core Switches", "lab", "osl"]


def test_netmikos_columns_mean_what_they_do_there(read, tmp_path):
    (tmp_path / "defaults.yaml").write_text("connection_options: {cli: {extras: {jump: gate}}}")
    read("ip,device_type,username,password,secret\n192.0.2.1,cisco_ios,ops,one,two")
    cli = load_inventory(tmp_path).hosts["192.0.2.1"].get_connection_parameters("cli")
    assert (cli.hostname, cli.platform, cli.password) == ("192.0.2.1", "cisco_ios", "one")
    assert cli.extras == {"jump": "gate", "secret": "two"}


@pytest.mark.parametrize(
    ("text", "hostname"),
    [
        ("hostname,ip\nr1,192.0.2.1", "192.0.2.1"),
        ("ip,hostname\n192.0.2.1,r1", "192.0.2.1"),
        ("hostname,ip\nr1,", "r1"),
        ("name,ip\nr1,192.0.2.1", "192.0.2.1"),
        ("name,host,device_type\nr1,192.0.2.1,eos", "192.0.2.1"),
        ("name,hostname,ip\nr1,r1.example,192.0.2.1", "r1.example"),
        ("name,hostname,ip address\nr1,r1.example,192.0.2.1", "r1.example"),
        ("name,data.ip\nr1,192.0.2.1", None),
    ],
)
def test_the_ip_column_is_the_address_unless_another_is(read, text, hostname):
    assert read(text).hosts["r1"].hostname == hostname


@pytest.mark.parametrize(("cell", "groups"), [("[]", []), ("\"['a', 'b']\"", ["a", "b"])])
def test_groups_may_be_written_as_a_list(read, cell, groups):
    assert [group.name for group in read(f"name,groups\nr1,{cell}").hosts["r1"].groups] == groups


@pytest.mark.parametrize(
    ("text", "password"),
    [
        ("name,password,site\nr1, a b,fra", " a b"),
        ("name,password\nr1,ab ", "ab "),
        ('name, password\nr1, " ab"', " ab"),
        ("name, password\nr1, ab", "ab"),
        ("name,password,site\nr1, ab, fra", "ab"),
    ],
)
def test_a_password_keeps_its_spaces_unless_the_file_pads_its_cells(read, text, password):
    assert read(text).hosts["r1"].password == password
