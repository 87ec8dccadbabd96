import runpy
from collections import namedtuple
from dataclasses import make_dataclass
from types import MappingProxyType, SimpleNamespace

import pytest
from pydantic import SecretStr, create_model

from hostloom import render


def rendered(folder, template, **values):
    (folder / "t.j2").write_bytes(template if isinstance(template, bytes) else template.encode())
    return render(folder / "t.j2", **values)


def test_a_path_starts_at_the_calling_file_and_an_edit_shows_at_once(tmp_path):
    (tmp_path / "job.py").write_text("from hostloom import render\ntext = render('t.j2', path=1)")
    (tmp_path / "t.j2").write_text("{% include 'part' %}")
    for word in ("a", "b"):
        (tmp_path / "part").write_text(word + "{{ path }}\n")
        assert runpy.run_path(str(tmp_path / "job.py"))["text"] == f"{word}1\n"


def test_text_comes_out_as_a_config_file_wants_it(tmp_path):
    template = "\ufeff  {% for x in xs %}\r\n<{{ x }}> {{ pw | upper }}\r\n  {% endfor %}\r\n"
    assert rendered(tmp_path, template, xs=["&", SecretStr("s")], pw=SecretStr("p")) == (
        "<&> P\n<s> P\n"
    )


def test_a_secret_gives_its_text_wherever_it_is_held(tmp_path):
    secret = SecretStr("pw")
    held = {
        "a": SimpleNamespace(password=secret),
        "b": namedtuple("Login", "password")(secret),
        "c": {secret},
        "d": MappingProxyType({"password": secret}),
        "e": make_dataclass("Db", ["passwords"], frozen=True, slots=True)([secret]),
        "f": create_model("Db", passwords=(list[SecretStr], ...))(passwords=["pw"]),
    }
    template = "{{ '=' ~ a.password }} {{ b | join }} {{ c | join }} {{ d.values() | join }}"
    template += " {{ e.passwords | join }} {{ f.passwords | join }}"
    assert rendered(tmp_path, template, **held) == "=pw pw pw pw pw pw"
    assert held["f"].passwords == [secret]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("a\n{{ prot }}", r"t\.j2, line 2: 'prot' is undefined"),
        ("{{ [prot] }}", "'prot' is undefined; a template has only the values"),
        ("a\n\n{% if %}", r"t\.j2, line 3: "),
        ("{% include 'gone' %}", "no such template: gone"),
        ("a\né".encode("latin-1"), "line 2: this is not UTF-8"),
        ("a".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_mistake_names_its_place(tmp_path, template, message):
    with pytest.raises(ValueError, match=message):
        rendered(tmp_path, template, port=1)
