import json
from collections import Counter, deque, namedtuple
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from ipaddress import ip_interface
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pydantic import BaseModel, SecretBytes, SecretStr

from hostloom.report import plain
from hostloom.secrets import Masker
from tests.report.results import SECRET, mask


@dataclass
class Port:
    name: object
    up: bool = True


class Login(BaseModel):
    user: str
    token: SecretStr


class Broken:
    def __str__(self):
        raise RuntimeError(SECRET)


Role = Enum("Role", {"CORE": "core"})


@pytest.mark.parametrize(
    ("value", "data"),
    [
        (Port("eth0"), {"name": "eth0", "up": True}),
        (namedtuple("Pair", "a b")(1, (2, deque([3]))), {"a": 1, "b": [2, [3]]}),
        ({10, 9, "a"}, [9, 10, "a"]),
        (Counter("aab"), {"a": 2, "b": 1}),
        ({1: "a", "1": "b", (1, 2): "c"}, {"1": "a", "1 (2)": "b", "[1, 2]": "c"}),
        (Role.CORE, "core"),
        (b"ok\xff", "ok\\xff"),
        ("lone \ud800", "lone \\ud800"),
        (datetime(2027, 1, 2, tzinfo=UTC), "2027-01-02T00:00:00+00:00"),
        ([Decimal("0.10"), PurePosixPath("/etc")], ["0.10", "/etc"]),
        (ip_interface("10.0.0.1/24"), "10.0.0.1/24"),
        ([float("nan"), float("-inf")], [None, "-inf"]),
        ([1 << 20_000], [hex(1 << 20_000)]),
        (KeyError("k"), "KeyError: 'k'"),
        (np.arange(4).reshape(2, 2), [[0, 1], [2, 3]]),
        ([np.float64(0.5), np.int8(3), np.True_], [0.5, 3, True]),
        (pd.Series([1, 2], index=["a", "a"]), {"a": 1, "a (2)": 2}),
        (pd.DataFrame({"x": [1.0, None]}), [{"x": 1.0}, {"x": None}]),
        (pd.Series(range(500)), list(range(500))),
        (pl.DataFrame({"x": [1, None]}), [{"x": 1}, {"x": None}]),
        (Login(user="ops", token="hidden"), {"user": "ops", "token": "********"}),
        ([SecretStr("hidden"), SecretBytes(b"hidden")], ["********", "********"]),
        (Broken(), "<Broken that can't be shown: RuntimeError>"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_becomes_strict_json_data(value, data):
    assert json.dumps(plain(value, mask), allow_nan=False) == json.dumps(data)


@pytest.mark.parametrize(
    "value",
    [
        {SECRET: [SECRET]},
        Port({SECRET}),
        SECRET.encode(),
        OSError(SECRET),
        PurePosixPath(SECRET),
        pd.DataFrame({SECRET: ["x" * 45 + SECRET]}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_secrets_are_masked_at_any_depth(value):
    text = json.dumps(plain(value, mask))
    assert "********" in text
    assert "s3<" not in text


def test_a_cycle_is_marked_and_a_repeat_is_not():
    twice = [1]
    value = [twice, twice]
    value.append(value)
    assert plain(value, mask) == [[1], [1], "<cycle>"]


def test_endless_nesting_is_cut():
    value = []
    for _ in range(5000):
        value = [value]
    assert "<nested too deeply>" in json.dumps(plain(value, mask))


def test_a_byte_that_is_not_utf_8_is_spelled_as_in_bytes():
    assert plain("caf\udce9", mask) == plain(b"caf\xe9", mask) == "caf\\xe9"


@pytest.mark.parametrize("password", ["unused", "secret", "two words"])
def test_a_configurations_secrets_are_masked_whatever_the_password(password):
    text = f"+enable secret 5 $1$abcd$efgh\n-username ops password 0 {password}\n mtu 9000\n"
    found = plain(text, Masker([password]))
    assert found.endswith(" 5 ********\n-username ops password 0 ********\n mtu 9000\n")


def test_a_secret_that_is_a_number_is_masked_and_no_other_number():
    numbers = {"pin": 4815, "longer": 48151, "small": 12}
    assert plain(numbers, Masker(["4815", "12"])) == numbers | {"pin": "********"}
