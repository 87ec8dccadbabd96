from xml.etree import ElementTree

import pytest

from hostloom import build, parameterize, value
from tests.graph import links
from tests.graph.making import builder, of, refusal
from tests.graph.run.test_agreement import random_case


def test_the_whole_graph_is_drawn_with_types():
    drawing = build(links).drawing()
    assert {box.name for box in drawing.boxes} == set(build(links).nodes)
    assert len(drawing.arrows) == 7
    assert '(["rate<br>float"])' in drawing.to_mermaid() == build(links).to_mermaid()
    assert 'label="bits\\nint", shape=box' in build(links).to_dot()


def test_a_request_is_drawn_without_what_an_override_cuts_off():
    drawing = build(links).drawing([links.summary], overrides={"seconds": 1.0})
    boxes = {box.name: (box.output, box.overridden) for box in drawing.boxes}
    assert boxes == {"seconds": (False, True), "unit": (False, False), "summary": (True, False)}
    assert len(refusal(build(links).to_dot, ["sumary"], overrides={"second": 1})) == 2


def test_a_name_stays_text_in_every_format():
    name = '<b>"end"</b>\n&'

    @parameterize(**{name: {"x": value(1)}})
    def node(x: int) -> int: ...

    driver = of(node).build()
    assert "<b>" not in driver.to_mermaid() and '\\"end\\"' in driver.to_dot()
    assert '<b>"end"</b>\\n&' in "".join(ElementTree.fromstring(driver._repr_svg_()).itertext())


@pytest.mark.parametrize("seed", range(10))
def test_a_picture_of_a_random_graph_shows_every_name_once(seed):
    driver = builder("\n".join(random_case(seed)[0])).build()
    texts = [text.strip() for text in ElementTree.fromstring(driver._repr_svg_()).itertext()]
    assert all(texts.count(name) == 1 for name in driver.nodes)
