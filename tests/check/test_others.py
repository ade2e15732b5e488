"""check on saved outputs, other models, optimizers and engines."""

import json
import shlex
import sys

import numpy as np
import onnx
import pytest

from tests.support.command import ROOT

PAIR = [ROOT / f"tests/cases/pairs/shared_bias_{side}.onnx" for side in ("before", "after")]
ONNX_RUNTIME = shlex.join([sys.executable, str(ROOT / "adapters/onnx_runtime.py")])
LAYERS = """g(float[n,3] x) => (float[n,3] y) <float[3] bias = {0,0,0}, float[3] gain = {1,2,3}>
    { a = Tanh(x) b = Add(a, bias) c = Mul(b, gain) d = Sigmoid(c) y = Neg(d) }"""


def blame(tenon, *words):
    return json.loads(tenon.call("check", *words, "--json", status=1).stdout)["blame"]


def script(tenon, source):
    path = tenon.folder / "a script.py"
    path.write_text(source)
    return shlex.join([sys.executable, str(path)])


def test_the_wrong_bias_of_the_pair_is_shown(tenon):
    found = blame(tenon, PAIR[0], "--against", PAIR[1])
    assert (found["value"], found["node"]) == ("y0", "node 'node_Conv_0' (Conv)")
    assert "b0: float32[2] = -0.5356694, 0.36159506" in found["before"]
    assert "x_bias: float32[2] = -0.62327445, 0.04132598" in found["after"]
    assert "verdict: agree" in tenon.call("check", PAIR[0], "--against", PAIR[0]).stdout


def test_values_are_paired_by_structure(tenon):
    other = tenon.model("""g(float[m,3] p) => (float[m,3] u) <float[3] k = {1,2,4}>
        { q = Tanh(p) s = Mul(q, k) t = Sigmoid(s) u = Neg(t) }""")
    found = blame(tenon, tenon.model(LAYERS), "--against", other)
    assert (found["value"], found["node"]) == ("c", "node 's' (Mul)")


DROP_ADDS = """import onnx, sys
model = onnx.load(sys.argv[1])
for node in model.graph.node:
    if node.op_type == "Add":
        node.op_type = "Identity"
        del node.input[1]
onnx.save(model, sys.argv[2])
"""


def test_random_weights_expose_an_optimizer(tenon):
    model, command = tenon.model(LAYERS), script(tenon, DROP_ADDS) + " {in} {out}"
    assert "verdict: agree" in tenon.call("check", model, "--transform", command).stdout
    found = blame(tenon, model, "--transform", command, "--randomize-weights", "--reduce", "small")
    assert (found["value"], found["reduced_nodes"]) == ("b", 1)
    assert onnx.load(tenon.folder / "small/model.onnx").graph.node[0].op_type == "Add"


@pytest.mark.parametrize("flag", ["--transform", "--engine"])
@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import os; os.abort()", "it crashed: Aborted"),
        ("import time; time.sleep(60)", "it was stopped after 1 seconds"),
        ("raise SystemExit('no luck')", "it ended with status 1, having printed:\nno luck"),
    ],
)
def test_a_failed_command_is_a_finding(tenon, flag, source, reason):
    command = script(tenon, source) + " {in} {out}"
    limit = 1 if "sleep" in source else 60
    assert blame(tenon, tenon.model(LAYERS), flag, command, "--timeout", limit)["reason"] == reason


def test_commands_see_no_shell(tenon):
    model = tenon.model(LAYERS).rename(tenon.folder / "$(touch made); 'a b'.onnx")
    assert "verdict: agree" in tenon.call("check", model, "--transform", "cp {in} {out}").stdout
    tenon.call("check", model, "--transform", "cp {in} {out} > made", status=1)
    assert not (tenon.folder / "made").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--engine", "no-such-engine"], "cannot run 'no-such-engine'"),
        (["--engine", "true"], "wrote no levels.txt"),
        (["--transform", "cp"], "{in} and {out}"),
        (["--transform", "cp '{in} {out}"], "a quote is left open"),
        (["--engine", "a", "--against", "b"], "only one of"),
        (["--against", "b.tir", "--reduce", "c"], "needs --transform"),
        (["--expect", "."], "holds no output_0.npy"),
        (["--against", PAIR[1], "--randomize-weights"], "the same weights"),
        (["--report", "model0.onnx"], "would overwrite the input"),
    ],
)
def test_refusals(tenon, words, message):
    assert message in tenon.refusal("check", tenon.model(LAYERS), *words)


def test_saved_outputs(tenon):
    model, x = tenon.model(LAYERS), np.linspace(-2, 2, 12, dtype="f").reshape(4, 3)
    y = -1 / (1 + np.exp(-np.tanh(x) * np.float32([1, 2, 3])))
    np.savez(tenon.folder / "inputs.npz", x=x)
    np.save(tenon.folder / "output_0.npy", y)
    assert "verdict: agree" in tenon.call("check", model, "--expect", ".").stdout
    y[3, 2] += 1e-4
    np.save(tenon.folder / "output_0.npy", y)
    text = tenon.call("check", model, "--expect", ".", status=1).stdout
    assert "at expected: output 'y' at [3, 2]" in text


def test_a_test_folder_is_expected(tenon):
    folder = ROOT / "tests/cases/exports/resnet_torchscript"
    assert "verdict: agree" in tenon.call("check", folder / "model.onnx", "--expect", folder).stdout


def test_onnx_runtime_agrees_at_each_level(tenon):
    report = json.loads(tenon.call("check", PAIR[0], "--engine", ONNX_RUNTIME, "--json").stdout)
    assert report["verdict"] == "agree"
    assert [cell["level"] for cell in report["cases"][0]["levels"]] == [
        "disabled",
        "basic",
        "extended",
        "all",
    ]


WRONG_ENGINE = f"""import sys
sys.path.insert(0, {str(ROOT / "adapters")!r})
import onnx, onnx.reference, protocol

def load(path, wrong=False):
    model = onnx.load(path)
    for node in model.graph.node:
        if wrong and node.op_type == "Mul":
            node.op_type = "Div"
    return lambda inputs: onnx.reference.ReferenceEvaluator(model).run(None, inputs)

protocol.serve({{"plain": load, "clever": lambda path: load(path, True)}})
"""


def test_an_engines_first_wrong_value_is_found(tenon):
    found = blame(tenon, tenon.model(LAYERS), "--engine", script(tenon, WRONG_ENGINE))
    assert (found["level"], found["value"], found["node"]) == ("clever", "c", "node 'c' (Mul)")
    assert "only when optimized" in found["reason"]


@pytest.mark.parametrize(
    ("declared", "node"), [("seq", "SequenceConstruct"), ("optional", "Optional")]
)
def test_an_engine_with_nothing_to_compare_is_inconclusive(tenon, declared, node):
    model = tenon.model(f"g(float[n] x) => ({declared}(float[n]) y) {{ y = {node}(x) }}")
    engine = "sh -c 'echo idle > $1/levels.txt'"
    report = json.loads(tenon.call("check", model, "--engine", engine, "--json", status=4).stdout)
    assert report["verdict"] == "inconclusive"
    assert report["notes"] == ["output 'y' is not a tensor, and is not compared"]


UNKNOWN_OPERATOR = """import onnx, sys
model = onnx.load(sys.argv[1])
model.graph.node[-1].op_type, model.graph.node[-1].domain = "Fused", "vendor"
model.opset_import.add(domain="vendor", version=1)
onnx.save(model, sys.argv[2])
"""
REFUSING_ENGINE = """import pathlib, sys
folder = pathlib.Path(sys.argv[2])
(folder / "levels.txt").write_text("only")
for case in folder.glob("test_data_set_*"):
    (case / "level_0").mkdir()
    (case / "level_0/error.txt").write_text("no license")
"""


@pytest.mark.parametrize("command", ["check", "fuzz"])
@pytest.mark.parametrize(
    ("flag", "source", "reason"),
    [
        ("--transform", UNKNOWN_OPERATOR, "Fused"),
        ("--engine", REFUSING_ENGINE, "the engine refuses: no license"),
    ],
    ids=["transform", "engine"],
)
def test_a_subject_that_shows_nothing_does_not_pass(tenon, command, flag, source, reason):
    subject = script(tenon, source) + (" {in} {out}" if flag == "--transform" else "")
    operand = tenon.model(LAYERS) if command == "check" else "--count=2"
    done = tenon.call(command, operand, flag, subject, status=4)
    assert "judged 0 of " in done.stdout
    assert reason in done.stderr


def test_a_mask_does_not_excuse_the_other_elements(tenon):
    graph = """g(float[n,8] x) => (float[n,8] y) <float gain = {%s},
        float[8] mask = {0, 0, -1e9, -1e9, -1e9, -1e9, -3e38, -3e38}>
        { t = Mul(x, gain) y = Add(t, mask) }"""
    assert blame(tenon, tenon.model(graph % 1.1), "--against", tenon.model(graph % 1.2))


def test_an_output_that_was_not_saved_is_named(tenon):
    model = tenon.model("g(float[n] x) => (float[n] y, float[n] z) { y = Neg(x) z = Abs(x) }")
    np.savez(tenon.folder / "outputs.npz", y=np.float32([-1]))
    text = tenon.call("check", model, "x=[1]", "--expect", ".").stdout
    assert "note: output 'z' was not saved, and is not compared" in text


# ONNX's reference computes with numpy, so it rounds each float16 result.
NUMPY_ENGINE = WRONG_ENGINE.replace(', "clever": lambda path: load(path, True)', "")
HALF_LAYERS = """g(float16[n,32] x) => (float16[n,32] y) {
    a = Mul(x, x) b = Add(a, x) c = Sub(b, a) d = Sub(c, x) e = Mul(d, gain) y = Add(e, x) }"""


@pytest.mark.parametrize("engine", ["rounds", "holds"])
def test_an_engine_may_round_float16_or_hold_it(tenon, engine):
    model = tenon.model(HALF_LAYERS, {"gain": np.float16(100)})
    command = script(tenon, NUMPY_ENGINE) if engine == "rounds" else ONNX_RUNTIME
    assert "verdict: agree" in tenon.call("check", model, "--engine", command).stdout


def test_float16_may_be_rounded_here_and_there_but_not_be_wrong(tenon):
    model = tenon.model(HALF_LAYERS, {"gain": np.float16(100)})
    once = HALF_LAYERS.replace("b = Add(a, x)", "s = Add(a, x) b = Cast<to=10>(s)")
    tenon.call("check", model, "--against", tenon.model(once, {"gain": np.float16(100)}))
    wrong = HALF_LAYERS.replace("y = Add", "y = Sub")
    assert blame(tenon, model, "--against", tenon.model(wrong, {"gain": np.float16(100)}))


def test_a_cast_to_float16_may_not_be_skipped(tenon):
    graph = """g(float[n] x) => (float[n] y)
        { h = Cast<to=%d>(x) back = Cast<to=1>(h) y = Sub(back, x) }"""
    assert blame(tenon, tenon.model(graph % 10), "--against", tenon.model(graph % 1))


def test_a_lost_sign_is_not_blamed_on_rounding(tenon):
    model = tenon.model("g(float[2] x) => (float[2] y) { y = Neg(x) }")
    loses_it = tenon.model("g(float[2] x) => (float[2] y) { y = Abs(x) }")
    np.save(tenon.folder / "x.npy", np.float32([0, -1]))
    adapter = [*shlex.split(ONNX_RUNTIME), str(loses_it)]
    engine = script(tenon, f"import subprocess, sys\nsubprocess.run({adapter} + sys.argv[2:])")
    done = tenon.call("check", model, "x=x.npy", "--engine", engine, status=1)
    assert "'y' is the first that is wrong" in done.stdout
    assert "skips a rounding" not in done.stdout
