"""check(), fuzz() and tenon.testing on a function of the test's own."""

import os
import re
import time
from pathlib import Path

import onnx
import pytest

import tenon
from tenon.testing import assert_preserves
from tests.python.support import proto

LAYERS = proto(
    """g(float[n,3] x) => (float[n,3] y)
    { a = Tanh(x) b = Neg(a) c = Relu(b) d = Sigmoid(c) y = Abs(d) }""",
    opsets='"": 21',
)


@pytest.fixture(autouse=True)
def findings_stay_here(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def replacing(old, new):
    def replace(model):
        for node in model.graph.node:
            if node.op_type == old:
                node.op_type = new

    return replace


def test_a_function_may_return_a_model_or_change_it():
    before = LAYERS.SerializeToString()
    assert tenon.check(LAYERS, transform=lambda model: model)["verdict"] == "agree"
    assert tenon.check(LAYERS, transform=replacing("Relu", "Abs"))["blame"]["value"] == "c"
    assert LAYERS.SerializeToString() == before
    assert tenon.check(LAYERS, against=LAYERS)["verdict"] == "agree"
    assert tenon.check(LAYERS, transform="cp {in} {out}")["verdict"] == "agree"


@pytest.mark.parametrize(
    ("transform", "reason"),
    [
        (lambda model: {}["key"], "KeyError: 'key'"),
        (lambda model: os.abort(), "it crashed: Aborted"),
        (lambda model: time.sleep(60), "it was stopped after 1 seconds"),
        (lambda model: (model, True), "returns a ModelProto or None, not a tuple"),
    ],
)
def test_a_failure_is_a_finding(transform, reason):
    report = tenon.check(LAYERS, transform=transform, timeout=1 if "stopped" in reason else 60)
    assert reason in report["blame"]["reason"]


def test_the_assertion_shows_the_reduced_case(tmp_path):
    assert_preserves(replacing("Abs", "Identity"), LAYERS)
    assert not list(tmp_path.glob("tenon-finding-*"))
    with pytest.raises(AssertionError, match="to 1 node: Relu") as failure:
        assert_preserves(replacing("Relu", "Abs"), LAYERS)
    message = str(failure.value)
    assert re.search(r"The reduced model:.*c = Relu \(b\).*\nb = \[\[", message, re.DOTALL)
    folder = Path(message.partition("kept in ")[2].strip())
    assert [node.op_type for node in onnx.load(folder / "model.onnx").graph.node] == ["Relu"]


def test_the_assertion_on_generated_models():
    assert_preserves(lambda model: None, count=4, nodes=2)
    with pytest.raises(AssertionError, match="to 1 node: Floor"):
        assert_preserves(replacing("Floor", "Ceil"), ops=["Floor"], nodes=3, jobs=1)
    with pytest.raises(AssertionError, match="no model could be judged"):
        assert_preserves(lambda model: None, ops=["Gelu"], opset=13, count=1)


def test_mutations_find_what_the_model_itself_hides():
    drop_abs = replacing("Abs", "Identity")  # Right only after the Sigmoid.
    result = tenon.fuzz(transform=drop_abs, mutate=LAYERS, nodes=5, stop_after=1, jobs=1)
    assert "(Identity)\nbecause: " in result["groups"][0]["story"]
    assert "reduced:  to 1 node: Abs\n" in result["groups"][0]["story"]


def test_refusals():
    with pytest.raises(tenon.CompileError, match="did you mean 'Softmax'"):
        tenon.fuzz(ops=["Sofmax"])
    with pytest.raises(TypeError, match="no option 'cuont'"):
        tenon.fuzz(cuont=1)
    with pytest.raises(TypeError, match="mutate=model"):
        assert_preserves(print, LAYERS, count=3)
