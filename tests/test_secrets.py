import html
import json
import pickle
import random
import shlex
from urllib.parse import quote_plus

import pytest
from jinja2 import Template

from hostloom.inventory import Masker

STARS = "********"


def test_overlapping_secrets_leave_nothing_showing():
    assert Masker(["abcdefgh", "cdefghij", "bc"])("<abcdefghij> bc") == f"<{STARS}> {STARS}"


def test_empty_and_blank_secrets_mask_nothing():
    assert Masker(["", " "])("a b") == "a b"


@pytest.mark.parametrize("show", [repr, json.dumps, lambda text: repr(text.encode())])
def test_a_secret_is_found_however_it_was_escaped(show):
    secret = "pä\\ss'wo\"rd\n"
    assert show(f"<{secret}>").count("wo") == 1
    assert f"<{STARS}>" in Masker([secret])(show(f"<{secret}>"))


@pytest.mark.parametrize(
    "write",
    [
        *(Template(f"{{{{ s | {name} }}}}").render for name in ("tojson", "urlencode", "e")),
        *(lambda s, write=write: write(s) for write in (shlex.quote, html.escape, quote_plus)),
        lambda s: s.replace("'", "''"),
    ],
)
def test_a_secret_is_found_as_a_template_or_a_command_quotes_it(write):
    secret = "one&two'three/four <five>\"é"
    assert Masker([secret])(write(s=secret)).strip("\"'") == STARS


@pytest.mark.parametrize("count", [3, 300])
def test_exactly_the_letters_of_secrets_go_whether_they_are_few_or_many(count):
    rng = random.Random(count)
    word = lambda length: "".join(rng.choices("abc", k=length))  # noqa: E731
    secrets = [word(rng.randint(8, 12)) for _ in range(count)]
    mask = Masker(secrets[:1])
    for secret in secrets:
        mask.add(secret)
    for _ in range(8):
        mask("x" * 10_000)  # enough work, in the end, for an index to be built
        mask.add(late := word(9))
        secrets.append(late)
        text = word(20) + rng.choice(secrets) + "é\udcff" + word(20) + late
        hidden = {
            at + offset
            for secret in secrets
            for at in range(len(text))
            if text.startswith(secret, at)
            for offset in range(len(secret))
        }
        kept = "".join(letter for at, letter in enumerate(text) if at not in hidden)
        assert mask(text).replace("*", "") == kept


def test_a_masker_pickles_and_its_repr_is_bare():
    mask = pickle.loads(pickle.dumps(Masker(["hunter2"])))
    assert mask("hunter2") == STARS
    assert "hunter2" not in repr(mask)


@pytest.mark.parametrize("others", [0, 50])
@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (
            "administrative-weight sysadmin admin_state",
            "administrative-weight sysadmin admin_state",
        ),
        ("admin", STARS),
        ("user:admin@r1 'admin'", f"user:{STARS}@r1 '{STARS}'"),
        (r"'login\nadmin\n'", rf"'login\n{STARS}\n'"),
        ("?pw%3Dadmin", f"?pw%3D{STARS}"),
        ("\x1b[1;31madmin\x1b[0m", f"\x1b[1;31m{STARS}\x1b[0m"),
        ("mysql -plonger-one2", f"mysql -p{STARS}2"),
    ],
)
def test_a_short_secret_is_masked_only_as_a_whole_word(text, masked, others):
    mask = Masker(["admin", "longer-one", *(f"other-{n}" for n in range(others))])
    mask("x" * 100_000)
    assert mask(text) == masked


def test_a_secret_of_several_lines_is_masked_in_a_diff():
    key = "-----BEGIN KEY-----\nQUJDREVGR0g=\nSUpLTE1OT1A=\n-----END KEY-----\n"
    diff = "".join(f"+{line}\n" for line in key.splitlines())
    assert Masker([key])(diff) == f"+-----BEGIN KEY-----\n+{STARS}\n+{STARS}\n+-----END KEY-----\n"
    assert Masker(["pin\n"])("pin ok") == f"{STARS} ok"


def test_a_secret_can_be_replaced_by_a_reference_to_it():
    mask = Masker(["hunter22", "hunter22-and-more"])
    mask.update_later(lambda: ["late"])
    assert mask.forms() == {"hunter22", "hunter22-and-more", "late"}
    assert mask.replace("late hunter22-and-more", lambda found: f"[{len(found)}]") == "[4] [17]"


def test_a_secret_occurs_even_inside_a_word():
    assert [Masker(["admin"]).occurs_in(text) for text in ("sysadmins", "admit")] == [True, False]
