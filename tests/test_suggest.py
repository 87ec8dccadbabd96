from hostloom.suggest import did_you_mean, hints


def test_only_a_near_name_other_than_itself_is_suggested():
    assert did_you_mean("prot", ["prot", "port", "host"]) == " (did you mean 'port'?)"
    assert did_you_mean("speed", ["port"]) == ""


def test_of_thousands_against_thousands_only_the_first_get_a_hint():
    names = [f"n{i:04}" for i in range(3000)]
    found = dict(hints((f"{name}_" for name in names), names))
    assert len(found) == 3000 and "'n0000'" in found["n0000_"] and not found["n2999_"]
