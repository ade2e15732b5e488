"""Which step of another tool is wrong, how findings are grouped, and the folder of one."""

import json
import os
import shlex
import subprocess
import sys

import numpy as np
import onnx
import pytest

import tenon
from tests.python.support import proto
from tests.support.command import PROGRAM, ROOT

LAYERS = proto(
    """g(float[n,3] x) => (float[n,3] y)
    { a = Tanh(x) b = Neg(a) c = Relu(b) d = Sigmoid(c) y = Abs(d) }""",
    opsets='"": 21',
)


def nodes_of(model, op_type):
    return [node for node in model.graph.node if node.op_type == op_type]


def replacing(old, new):
    def replace(model):
        for node in nodes_of(model, old):
            node.op_type = new

    return replace


def harmless(model):
    onnx.checker.check_model(model)


def mark(model):
    model.doc_string = "marked"


def spoil_marked(model):
    for node in nodes_of(model, "Relu") if model.doc_string else []:
        node.op_type = "Abs"


def reproduce(folder, status=1):
    """With no Tenon to import."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    words = [sys.executable, folder / "reproduce.py"]
    done = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_a_step_is_named_with_those_that_it_needs():
    steps = [harmless, mark, harmless, spoil_marked, replacing("Abs", "Abs")]
    blame = tenon.check(LAYERS, transform=steps)["blame"]
    assert (blame["pass"], blame["needs"]) == ("spoil_marked", "mark")


def test_a_commands_steps_are_bisected(tmp_path):
    right, wrong = (
        proto(f"g(float[2] x) => (float[2] y) {{ y = {op}(x) }}") for op in ("Abs", "Neg")
    )
    onnx.save(right, tmp_path / "right.onnx")
    onnx.save(wrong, tmp_path / "wrong.onnx")
    command = """sh -c 'case $0 in *c*) cp wrong.onnx $2;; *) cp $1 $2;; esac' {steps} {in} {out}"""
    words = PROGRAM, "check", "right.onnx", "--transform", command, "--steps", "a,b,c,d", "--json"
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, check=False)
    assert json.loads(done.stdout)["blame"]["pass"] == "c"


def test_a_folder_reproduces_a_transforms_fault_until_it_is_mended(tmp_path):
    folder = tmp_path / "finding"
    steps = {"check": harmless, "same": lambda model: model, "wrong": replacing("Relu", "Abs")}
    tenon.check(LAYERS, transform=replacing("Tanh", "Sin"), reduce=folder)  # To be replaced.
    assert tenon.check(LAYERS, transform=steps, reduce=folder)["blame"]["pass"] == "wrong"
    assert [n.op_type for n in onnx.load(folder / "transformed.onnx").graph.node] == ["Abs"]
    text = (folder / "README.md").read_text()
    assert "pass:     wrong" in text
    assert f"onnx {onnx.__version__}" in text
    assert "REPRODUCED: 'c' at" in reproduce(folder)
    source = (folder / "tool.py").read_text()
    (folder / "tool.py").write_text(source.replace("new='Abs'", "new='Relu'"))
    assert "not reproduced" in reproduce(folder, status=0)


def test_a_users_readme_is_left_alone(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    report = tenon.check(LAYERS, transform=replacing("Relu", "Abs"), reduce=tmp_path)
    assert "is in the way" in report["notes"][-1]
    assert (tmp_path / "README.md").read_text() == "mine"


ENGINE = f"""import sys
sys.path.insert(0, {str(ROOT / "adapters")!r})
import onnx, onnx.reference, protocol

def load(path, skipped=()):
    model = onnx.load(path)
    for node in model.graph.node:
        if "fuse" not in skipped and node.op_type == "Sigmoid":
            node.op_type = "Tanh"
    return lambda inputs: onnx.reference.ReferenceEvaluator(model).run(None, inputs)

protocol.serve({{"only": load}}, steps=["fold", "fuse", "tidy"])
"""


def test_an_engines_fault_is_blamed_within_its_reduced_model(tmp_path):
    (tmp_path / "engine.py").write_text(ENGINE)
    engine = shlex.join([sys.executable, str(tmp_path / "engine.py")])
    blame = tenon.check(LAYERS, engine=engine, reduce=tmp_path / "finding")["blame"]
    assert (blame["pass"], blame["node"], blame["reduced_nodes"]) == (
        "fuse",
        "node 'd' (Sigmoid)",
        1,
    )
    (tmp_path / "engine.py").unlink()
    assert "onnx.reference gives the saved outputs" in reproduce(tmp_path / "finding")


def test_an_engine_that_narrows_float64_is_told_so(tmp_path):
    run = "onnx.reference.ReferenceEvaluator(model).run(None, inputs)"
    (tmp_path / "engine.py").write_text(ENGINE.replace(run, f"[{run}[0].astype('f').astype('d')]"))
    engine = shlex.join([sys.executable, str(tmp_path / "engine.py")])
    model = proto("g(double[5] x) => (double[5] y) { y = Sin(x) }", opsets='"": 21')
    assert tenon.check(model, engine=engine)["blame"]["cause"] == "it computes float64 in float32"


def crash_twice(model):
    for node in nodes_of(model, "Floor"):
        raise ValueError(f"cannot fold '{node.output[0]}' of {len(model.graph.node)} nodes")
    for node in nodes_of(model, "Ceil"):
        try:
            {}[node.output[0]]
        except KeyError as error:
            raise RuntimeError("a pass failed") from error


def test_crashes_are_grouped_by_their_root_cause():
    result = tenon.fuzz(transform=crash_twice, ops=["Floor", "Ceil"], nodes=1, count=10)
    assert result["mismatch"] == 10
    assert sorted(group["culprit"] for group in result["groups"]) == [
        "transformed fails: KeyError at `{}[node.output[0]]` in crash_twice",
        "transformed fails: ValueError in crash_twice: cannot fold of nodes",
    ]


def test_one_behaviour_on_many_operators_is_one_group():
    def first_axis(model):
        for attribute in (a for node in model.graph.node for a in node.attribute):
            if attribute.name == "axis":
                attribute.i = 0

    ops = ["Hardmax", "LogSoftmax", "LpNormalization"]
    (group,) = tenon.fuzz(transform=first_axis, ops=ops, nodes=1, count=12)["groups"]
    assert group["culprit"] == "transformed is wrong: the attribute 'axis' changes"
    assert len(group["reduced_to"]) > 1


def test_a_frozen_default_is_one_cause():
    def freeze(model):
        del model.graph.input[1:]

    for op_type in "Add", "Max":
        graph = f"g(float[2] x, float[2] w) => (float[2] y) {{ y = {op_type}(x, w) }}"
        blame = tenon.check(proto(graph, w=np.float32([1, 2])), transform=freeze)["blame"]
        assert blame["cause"] == "it freezes an input that has a default"


WEIGHT = np.ones((4, 50), np.float32)


@pytest.mark.parametrize(
    ("alpha", "weight", "difference"),
    [
        ("<alpha=0.25>", 1, "node 'y' (LeakyRelu): 'alpha' was 0.5, and is 0.25"),
        ("", 1, "node 'y' (LeakyRelu): 'alpha' was 0.5, and is not given"),
        (
            "<alpha=0.5>",
            3,
            "node 't' (Mul): 'w' at [2, 41] was 1.0, and is 3.0 (changed: 1 of 200)",
        ),
    ],
)
def test_what_differs_is_shown(alpha, weight, difference):
    graph = "g(float[4,50] x) => (float[4,50] y) { t = Mul(x, w) y = LeakyRelu%s(t) }"
    changed = WEIGHT.copy()
    changed[2, 41] = weight
    before, after = proto(graph % "<alpha=0.5>", w=WEIGHT), proto(graph % alpha, w=changed)
    assert tenon.check(before, against=after)["blame"]["difference"] == difference
