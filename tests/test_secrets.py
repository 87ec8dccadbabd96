import json
import pickle
import random

import pytest

from hostloom.inventory import Masker

STARS = "********"


def test_overlapping_secrets_leave_nothing_showing():
    assert Masker(["abcd", "cdef", "bc"])("<abcdef> bc") == f"<{STARS}> {STARS}"


def test_empty_and_blank_secrets_mask_nothing():
    assert Masker(["", " "])("a b") == "a b"


@pytest.mark.parametrize("show", [repr, json.dumps, lambda text: repr(text.encode())])
def test_a_secret_is_found_however_it_was_escaped(show):
    secret = "pä\\ss'wo\"rd\n"
    assert show(f"<{secret}>").count("wo") == 1
    assert f"<{STARS}>" in Masker([secret])(show(f"<{secret}>"))


@pytest.mark.parametrize("count", [3, 300])
def test_exactly_the_letters_of_secrets_go_whether_they_are_few_or_many(count):
    rng = random.Random(count)
    word = lambda length: "".join(rng.choices("abcdef", k=length))  # noqa: E731
    secrets = [word(rng.randint(3, 8)) for _ in range(count)]
    mask = Masker(secrets[:1])
    for secret in secrets:
        mask.add(secret)
    for _ in range(50):
        text = word(20) + rng.choice(secrets) + word(20)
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
