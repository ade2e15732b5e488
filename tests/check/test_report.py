"""The page of --report. A model's names are text there, whatever they hold."""

import subprocess
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest

NAME = (
    """</pre></title>"><script>document.title='hacked'</script><img src=x onerror=alert(1)>&amp;"""
)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def report(tenon):
    models = [
        tenon.model(f"g(float[n] x) => (float[n] y) {{ a = Exp(x) b = {middle}(a) y = Neg(b) }}")
        for middle in ("Sin", "Cos")
    ]
    for path in models:
        model = onnx.load(path)
        model.graph.node[1].name = model.graph.node[1].output[0] = model.graph.node[2].input[0] = (
            NAME
        )
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = NAME
        onnx.save(model, path)
    tenon.call("check", models[0], "--against", models[1], "--report", "page.html", status=1)
    return tenon.folder / "page.html"


def assert_sound(page):
    assert {"table", "svg", "circle", "pre"} <= page.tags
    assert not page.tags & {"script", "img", "link", "iframe"}
    assert not page.attributes & {"src", "href", "onerror"}
    assert f"{NAME} = Cos(a)" in page.text


def test_names_stay_text(report):
    assert_sound(Page(report.read_text()))


@pytest.mark.peers
def test_in_a_browser(report):
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    command = ["chromium", *flags, f"--user-data-dir={report.parent}/profile", report.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert_sound(Page(dom))
    assert "<title>tenon check: " in dom


def test_every_level_is_traced_by_onnx_names(tenon):
    weights = {"w": np.full((8, 8, 3, 3), 0.1, "f")}
    graph = """g(float[1,8,h,w_] x) => (float[1,8,?,?] y)
        { a = Conv(x, w) hidden = Relu(a) y = Conv(hidden, w) }"""
    tenon.call("check", tenon.model(graph, weights), "--report", "page.html")
    text = Page((tenon.folder / "page.html").read_text()).text
    assert "-O3, " in text
    assert "'hidden': " in text
