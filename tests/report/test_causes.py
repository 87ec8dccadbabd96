import pytest

from hostloom.report.causes import by_cause


def groups(messages, addresses=None, any_address=True):
    troubles = (("node", host, message) for host, message in messages.items())
    return [cause.hosts for cause in by_cause(troubles, addresses or {}, any_address=any_address)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("timed out", "timed out"),
        ("r1 refused", "r2 refused"),
        ("failed ('10.0.0.1', 22)", "failed ('10.0.9.250', 2222)"),
        ("to 10.0.0.1:22.", "to 10.0.0.2:830."),
        ("to [2001:db8::1]:22", "to [2001:db8::ffff]:22"),
        ("host 10.0.0.1 port 22", "host ::1 port 23"),
        ("<Thing at 0x7f12ab34cd56>", "<Thing at 0x7f12ab34ffff>"),
        ("no route to one.example.net", "no route to two.example.net"),
    ],
)
def test_errors_that_differ_by_name_or_address_are_one_cause(first, second):
    addresses = {"r1": "one.example.net", "r2": "two.example.net"}
    assert groups({"r1": first, "r2": second}, addresses) == [["r1", "r2"]]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("exit status 1", "exit status 2"),
        ("at 12:30:01", "at 12:30:02"),
        ("runs 6.1.112", "runs 6.12.48"),
        ("peer r10 is down", "peer r20 is down"),
        ("mac 00:11:22:33:44:55", "mac 00:11:22:33:44:56"),
    ],
)
def test_errors_that_differ_otherwise_stay_apart(first, second):
    assert groups({"r1": first, "r2": second}) == [["r1"], ["r2"]]


def test_other_addresses_can_be_kept_apart():
    messages = {"r1": "runs 15.2.4.1", "r2": "runs 17.3.1.2"}
    assert groups(messages, any_address=False) == [["r1"], ["r2"]]


def test_a_host_named_like_a_word_of_the_error_stays_with_its_equals():
    assert groups({"core": "core dumped", "edge": "core dumped"}) == [["core", "edge"]]


def test_the_largest_cause_is_first_and_keys_are_never_mixed():
    troubles = [("x", "a", "no"), ("y", "b", "no"), ("y", "c", "no")]
    causes = by_cause(troubles, {}, any_address=True)
    assert [(c.key, c.hosts, c.varies) for c in causes] == [
        ("y", ["b", "c"], False),
        ("x", ["a"], False),
    ]
