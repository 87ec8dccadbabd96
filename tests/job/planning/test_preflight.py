"""What a job converts, and what it refuses before it touches a host."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from enum import Enum
from ipaddress import IPv4Address, ip_address
from pathlib import Path
from typing import Annotated, Literal, TypedDict

import pydantic
import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
)
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

from hostloom import (
    ByHost,
    Connection,
    ConnectionOptions,
    Fleet,
    JobRefusedError,
    Ssh,
    config,
    load_inventory,
)
from tests.job.rig import counting_plugin, fleet_of, job_of


class Role(Enum):
    CORE = "core"


@dataclass
class Peer:
    address: IPv4Address
    asn: int = 65000


class Site(BaseModel):
    racks: int = 0


class Limits(TypedDict):
    most: int


def reader_of(declared):
    def read(item):
        return item

    read.__annotations__ = {"item": declared, "return": object}
    return read


@pytest.mark.parametrize(
    ("declared", "given", "converted"),
    [
        (int, "12", 12),
        (float, 2, 2.0),
        (bool, "no", False),
        (Literal[1, 2], "2", 2),
        (int | None, "null", None),
        (Role, "core", Role.CORE),
        (Path, "/etc", Path("/etc")),
        (int | None, None, None),
        (tuple[str, ...], ["a"], ("a",)),
        (list[int], "[1, 2]", [1, 2]),
        (list[Peer], [{"address": "192.0.2.1"}], [Peer(ip_address("192.0.2.1"))]),
        (Site, {"racks": "3"}, Site(racks=3)),
        (Limits, {"most": 3}, {"most": 3}),
        (Iterable[str], ["a"], ["a"]),
        (Iterable[str] | None, ["a"], ["a"]),
        (int, "2.0", 2),
        (dict[int, bool], {"10": "yes"}, {10: True}),
        (date, "2024-01-31", date(2024, 1, 31)),
    ],
)
def test_host_data_arrives_as_the_annotated_type(declared, given, converted):
    value = job_of(fleet_of({"a": {"item": given}}), reader_of(declared)).execute()["read"]["a"]
    assert (value, type(value)) == (converted, type(converted))


@pytest.mark.parametrize(
    ("declared", "given", "words"),
    [
        (int, "hunter2", "item: expected int, got str"),
        (str, 15.1, "quote it"),
        (list[str], ["a", 15.1], "quote it"),
        (int, True, "got true or false"),
        (IPv4Address, 10, "got a number"),
        (IPv4Address, "hunter2", "IPv4Address"),
        (Role, "hunter2", "'core'"),
        (Peer, {"address": "192.0.2.1", "asm": 1}, "unknown field 'asm' (did you mean 'asn'?)"),
        (Peer, {"asn": 1}, "field 'address' is missing"),
        (Annotated[int, Field(gt=0)], -151, "greater than 0"),
        (Limits, {"most": "hunter2"}, "item"),
        (datetime, "20240151", "got a number"),
        (set[IPv4Address], [10], "got a number"),
        (dict[IPv4Address, int], {10: 1}, "got a number"),
        (dict[int, int], {"10": True}, "got true or false"),
        (dict[int, int], {"1": 1, "01": 2}, "two of its keys mean the same"),
        (Site, {"rakcs": 1}, "did you mean 'racks'?"),
        (int, "9.000", "may mark thousands"),
        (Path, "", "got empty text"),
        (Iterable[str], "hunter2", "expected"),
        (dict[str, Iterable[str]], {"a": ["b"]}, "annotate it as a list"),
        (str, None, "item: expected str, got None"),
    ],
)
def test_wrong_host_data_is_refused_without_showing_it(declared, given, words):
    (line,) = job_of(fleet_of({"a": {"item": given}}), reader_of(declared)).validate()
    assert words in line
    assert line.endswith("host a")
    assert not any(value in line for value in ("hunter2", "15.1", "151"))


def test_every_problem_comes_at_once_with_its_file_and_before_any_connection(tmp_path):
    plugin, log = counting_plugin()
    (tmp_path / "hosts.yaml").write_text(
        "a: {groups: [g]}\nb: {groups: [g]}\nc:\n  data:\n    mtu: 1500\n    site: 7\n"
    )
    (tmp_path / "groups.yaml").write_text("g:\n  data:\n    site: x\n    mtu: jumbo\n")

    def check(link: Annotated[object, Connection(plugin)], mtu: int, site: str) -> int:
        return mtu

    with pytest.raises(ValueError) as caught:
        job_of(Fleet(load_inventory(tmp_path)), check).execute()
    first, second = caught.value.problems
    assert first.startswith(f"{tmp_path / 'groups.yaml'}:4: mtu: expected int")
    assert first.endswith("hosts a, b")
    assert second.startswith(f"{tmp_path / 'hosts.yaml'}:6: site: expected text")
    assert log == []


def limited(mtu: int, ntp_server: str = "none") -> int:
    return mtu


@pytest.mark.parametrize(
    ("data", "request_", "words"),
    [
        ({"mtus": 1}, {}, "missing input 'mtu' (needed by 'limited') (did you mean 'mtus'?)"),
        ({"mtu": 1, "ntp_sever": "x"}, {}, "nothing reads the key 'ntp_sever'"),
        ({"mtu": 1, "NTP_server": "x"}, {}, "nothing reads the key 'NTP_server'"),
        ({"mtu": 1}, {"inputs": {"mtu": 2}}, "both as an input and by the inventory"),
        ({}, {"inputs": {"mtu": "2"}}, "mtu: expected int, got str"),
        ({"mtu": 1}, {"inputs": {"ntp_servr": ""}}, "(did you mean 'ntp_server'?)"),
        ({"mtu": 1}, {"inputs": {"limited": 1}}, "give it as an override"),
        ({"mtu": 1}, {"outputs": ["limitd"]}, "(did you mean 'limited'?)"),
    ],
)
def test_a_mistaken_request_is_refused(data, request_, words):
    job = job_of(fleet_of({"a": data}), limited)
    (line,) = job.validate(**request_)
    assert words in line
    with pytest.raises(JobRefusedError) as caught:
        job.execute(**request_)
    assert str(caught.value) == line


def test_an_override_forces_a_name_that_the_hosts_have():
    job = job_of(fleet_of({"a": {"mtu": "wrong"}}), limited)
    assert job.execute(overrides={"mtu": 9000})["limited"] == 9000


def test_a_thousand_hosts_with_one_mistake_make_one_line():
    (line,) = job_of(fleet_of(1000), limited).validate()
    assert line.endswith("and 980 more")


def test_a_fleet_of_no_hosts_is_refused():
    assert "no host is selected" in job_of(fleet_of(0), limited).validate()[0]


def test_a_connection_needs_hosts():
    def uptime(ssh: Ssh) -> str: ...

    assert "needs hosts" in job_of(None, uptime).validate()[0]


def test_an_optional_connection_is_still_the_hosts():
    def uptime(ssh: Ssh | None = None) -> str: ...

    assert job_of(fleet_of(1), uptime).drawing().boxes[0].per_host


def test_the_usual_slips_in_annotations_and_names_get_a_hint():
    def hidden(link: "NotImported.Ssh") -> str: ...  # noqa: F821
    def every(limited: dict[str, int]) -> int: ...
    def misspelled(limitd: int) -> int: ...

    for function, words in (
        (hidden, "import it outside TYPE_CHECKING"),
        (every, "annotate it ByHost[int]"),
        (misspelled, "did you mean 'limited'?"),
    ):
        (line,) = job_of(fleet_of({"a": {"mtu": 1}}), limited, function).validate()
        assert words in line


def test_a_misspelled_connection_option_is_refused():
    def uptime(ssh: Ssh) -> str: ...

    options = {"ssh": ConnectionOptions(extras={"know_hosts": "x"})}
    (line,) = job_of(fleet_of(2, connection_options=options), uptime).validate()
    assert "known_hosts" in line
    assert line.endswith("hosts h0, h1")


def test_an_unknown_plugin_and_an_async_node_on_threads_are_refused():
    async def facts(device: Annotated[object, Connection("nplam")]) -> str: ...

    lines = job_of(fleet_of(1), facts).validate()
    assert ["AsyncioRunner" in lines[0], "nplam" in lines[1]] == [True, True]
    assert all(f"{__file__}:" in line for line in lines)


def test_a_gather_must_read_a_per_host_node_of_its_type():
    def constant() -> int: ...
    def every(constant: ByHost[int]) -> int: ...
    def texts(limited: ByHost[str]) -> int: ...

    assert "drop the ByHost" in job_of(fleet_of(1), constant, every).validate()[0]
    assert "requires str" in job_of(fleet_of(1), limited, texts).validate()[0]


@config.when(os="7")
def image__old(number: int) -> int: ...


def test_a_host_that_no_variant_covers_is_refused():
    fleet = fleet_of({"a": {"os": "7", "number": 1}, "b": {"os": "8"}, "c": {}})
    (line,) = job_of(fleet, image__old).validate()
    assert line == "no @config variant of 'image' matches (chosen by 'os'); hosts b, c"


def test_a_number_that_a_variant_compares_with_text_must_be_quoted():
    (line,) = job_of(fleet_of({"a": {"os": 7, "number": 1}}), image__old).validate()
    assert "quote it" in line


def test_variants_must_agree_on_their_stage():
    def count(number: ByHost[int]) -> int: ...

    @config.when(os="8")
    def image__new(count: int) -> int: ...

    fleet = fleet_of({"a": {"os": "7", "number": 1}, "b": {"os": "8", "number": 2}})
    (line,) = job_of(fleet, image__old, image__new, count).validate()
    assert "must agree on scope and stage" in line


def test_credentials_and_secrets_are_masked_in_failures_and_findings():
    def token(seed: SecretStr) -> SecretStr:
        return SecretStr(seed.get_secret_value()[::-1])

    def leak(password: str, seed: SecretStr, token: SecretStr) -> None:
        raise OSError(f"{password} {seed.get_secret_value()} {token.get_secret_value()}")

    result = job_of(
        fleet_of({"a": {"seed": "desserts"}}, password="hunter2"), token, leak
    ).execute()
    failure = result.failures["a"]
    shown = f"{failure.message} {failure.traceback} {failure!r} {result!r}"
    assert "OSError" in shown
    assert not any(secret in shown for secret in ("hunter2", "desserts", "stressed"))


def test_secrets_are_found_by_an_inputs_name_in_a_default_and_in_an_untyped_value():
    def vault(name: str) -> dict:
        return {"key": SecretStr("buried")}

    def leak(vault: dict, db_password: str, spare: SecretStr = SecretStr("default")) -> None:  # noqa: B008
        raise KeyError(db_password, vault["key"].get_secret_value(), spare.get_secret_value())

    result = job_of(fleet_of(1), vault, leak).execute(inputs={"db_password": "hunter2"})
    assert result.failures["h0"].message == "KeyError: ('********', '********', '********')"


class Dashed(BaseModel):
    vlan_id: int = Field(1, alias="vlan-id")


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)
    vlan_id: int = 1


class Several(BaseModel):
    vlan_id: int = Field(1, validation_alias=AliasChoices("vlan", AliasPath("tag", "id")))


@pydantic.dataclasses.dataclass
class Record:
    vlan_id: int = Field(1, alias="vlan-id")


@pytest.mark.parametrize(
    ("kind", "aliased"),
    [
        (Dashed, {"vlan-id": 20}),
        (Camel, {"vlanId": 20}),
        (Several, {"vlan": 20}),
        (Several, {"tag": {"id": 20}}),
        (Record, {"vlan-id": 20}),
    ],
)
def test_a_field_is_given_by_its_alias_or_its_name(kind, aliased):
    fleet = fleet_of({"a": {"item": [aliased, {"vlan_id": 20}]}})
    found = job_of(fleet, reader_of(list[kind])).execute()["read"]["a"]
    assert [one.vlan_id for one in found] == [20, 20]


@pytest.mark.parametrize("kind", [Dashed, Record])
@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"vlan-id": 20, "vlan_id": 30}, "are the same field"),
        ({"vlan-di": 20}, "did you mean 'vlan-id'"),
        ({"vlan-id": True}, "got true or false"),
    ],
)
def test_an_aliased_field_is_not_misread(kind, given, words):
    (line,) = job_of(fleet_of({"a": {"item": given}}), reader_of(kind)).validate()
    assert words in line


def _custom(value):
    raise PydanticCustomError("site", "no site {name}", {"name": value})


@pytest.mark.parametrize(
    ("check", "words"),
    [
        (lambda value: {}[value], "raised KeyError at"),
        (lambda value: getattr(None, value), "raised AttributeError at"),
        (_custom, "not valid"),
    ],
)
def test_a_validator_that_raises_gives_a_line_without_the_value(check, words):
    declared = Annotated[str, AfterValidator(check)]
    (line,) = job_of(fleet_of({"a": {"item": "hunter2"}}), reader_of(declared)).validate()
    assert words in line and "hunter2" not in line
