"""Commands as passes, and text IR as the subject of --against, --transform and --reduce."""

import json
import shlex
import sys

import numpy as np
import onnx
import pytest

from tests.support.command import ROOT, assert_close
from tests.support.one_node import noise

EXAMPLE = ROOT / "examples/subtract"
PYTHON = shlex.join([sys.executable, "-IS"])
SUBTRACT = f"{PYTHON} {shlex.quote(str(EXAMPLE / 'subtract.py'))} {{in}} {{out}} {{limit}}"
SUMS = """g(float[n,3] x, float[n,3] w) => (float[n,3] y)
    { t = Tanh(x) m = Neg(w) a = Add(t, m) b = Sigmoid(a) c = Add(m, b) y = Abs(c) }"""
# An update in place, a loop, a size that data decides, and a product with an epilogue.
VARIED = """g(float[n,4] x, int64 trips) => (float[k,4] y, int64[2,m] where)
    <float[4,4] w = {1,2,3,4, 0,1,0,1, -1,2,-3,4, 2,2,1,1}, int64[1,1] at = {0},
     float[1,4] row = {9,8,7,6}> {
    p = MatMul(x, w) r = Relu(p) s = ScatterND(r, at, row) where = NonZero(s)
    y = Loop(trips, "", s) <body = b(int64 i, bool go, float[j,4] all) => (bool on, float[l,4] more)
        { on = Identity(go) more = Concat<axis = 0>(all, row) }> }"""
TEXT = """func @main(%x: f32[n, 3]) {
  %gain = const [1.0, 2.0, 3.0] : f32[1, 3]
  %a = tanh %x : f32[n, 3]
  %b = mul %a, %gain : f32[n, 3]
  %flat = reshape %b : f32[3*n]
  %c = exp %flat : f32[3*n]
  %d = neg %c : f32[3*n]
  return %d
}"""


def sed(script):
    return f"sh -c 'sed -E \"$0\" <$1 >$2' {shlex.quote(script)} {{in}} {{out}}"


def blame(tenon, *words):
    return json.loads(tenon.call("check", *words, "--json", status=1).stdout)["blame"]


def text_file(tenon, name, text):
    (tenon.folder / name).write_text(text)
    return name


def test_the_example_passes_its_test(tenon):
    words = "opt", "--test", EXAMPLE / "test.tir", "--pass"
    assert tenon.call(*words, f"subtract: {SUBTRACT}").stdout == "1 passed, 0 failed\n"
    assert "1 failed" in tenon.call(*words, "subtract: cp {in} {out}", status=1).stdout


def test_the_example_is_compiled_and_checked(tenon):
    model, flags = tenon.model(SUMS), ("--pass", f"subtract after simplify: {SUBTRACT}")
    listing = tenon.call("compile", model, "--emit", "graph", *flags).stdout
    assert (listing.count(" = sub "), listing.count(" = neg ")) == (2, 0)
    x, w = noise(5, 3), 2 * noise(5, 3)
    (y,) = tenon.run(model, *flags, x=x, w=w)
    assert_close(y, abs(1 / (1 + np.exp(w - np.tanh(x))) - w))
    assert "verdict: agree" in tenon.call("check", model, "--dim", "n=2", *flags).stdout


def test_passes_stand_where_they_are_put(tenon):
    places = ["a", "b after simplify#2", "c before cse", "d after simplify#2", "e after a", "f"]
    flags = [word for place in places for word in ("--pass", place + ": cp {in} {out}")]

    def order(*more):
        dump = tenon.call("opt", tenon.model(SUMS), "--dump", *flags, *more).stdout
        return " ".join(line.split()[2][:-1] for line in dump.splitlines() if "; after" in line)

    assert order("-O1").startswith("a e f simplify carried-layout pack simplify b c d cse fold")
    assert order() == "a e f b c d"
    assert order("--passes", "dce,c,a") == "dce c a"


def test_a_graph_comes_back_whole_at_every_place(tenon):
    model, x = tenon.model(VARIED), noise(3, 4)
    listed = tenon.refusal("opt", model, "--passes", "?").replace("\\x0a", "\n").splitlines()[1:]
    flags = []
    for k, line in enumerate(listed):
        flags += ["--pass", f"p{k} after {line.split()[0]}: {sed('$s/$/ ; read again/')}"]
    assert len(listed) > 30
    actual = tenon.run(model, "--verify", *flags, x=x, trips=np.int64(2))
    s = np.maximum(x @ onnx.numpy_helper.to_array(onnx.load(model).graph.initializer[0]), 0)
    s[0] = row = np.float32([9, 8, 7, 6])
    assert_close(actual[0], np.vstack([s, row, row]))
    assert_close(actual[1], np.stack(s.nonzero()))
    bytecode = "compile", model, "--emit", "bytecode"
    assert tenon.call(*bytecode, *flags[-2:]).stdout == tenon.call(*bytecode).stdout


def test_other_specializations_are_still_reached(tenon):
    model = tenon.model("g(float[n,1,3] x) => (float[] y) { s = Squeeze(x) y = Neg(s) }")
    artifact = tenon.compile(model, 3, "--pass", "p: " + sed("s/= neg /= abs /"))
    for n in 1, 2:
        x = noise(n, 1, 3)
        assert_close(*tenon.run(artifact, x=x), abs(x.squeeze()))


@pytest.mark.parametrize("place", ["", " after plan-memory"])
def test_a_wrong_pass_is_blamed_and_reduced(tenon, place):
    wrong = f"mine{place}: {sed('s/= sigmoid /= erf /')}"
    found = blame(tenon, tenon.model(SUMS), "--dim", "n=2", "--pass", wrong, "--reduce", "small")
    assert (found["level"], found["pass"], found["value"]) == ("-O0", "mine", "b")
    changed = [line for line in (found["before"] + found["after"]).splitlines() if line[0] != " "]
    assert [line.split()[3] for line in changed] == ["sigmoid", "erf"]
    (node,) = onnx.load(tenon.folder / "small/model.onnx").graph.node
    assert node.op_type == "Sigmoid"


@pytest.mark.parametrize(
    ("fault", "reason"), [("y = x", "'c' at"), ("raise SystemExit('no luck')", "no luck")]
)
def test_the_one_rewrite_is_found(tenon, fault, reason):
    source = (EXAMPLE / "subtract.py").read_text().replace("x, y = y, x", fault)
    command = f"{PYTHON} {text_file(tenon, 'wrong.py', source)} {{in}} {{out}} {{limit}}"
    text = tenon.call(
        "check", tenon.model(SUMS), "x=[[1,2,3]]", "w=[[4,5,6]]", "--pass", f"mine: {command}",
        status=1,
    ).stdout  # fmt: skip
    assert "pass:     mine\n" in text
    assert ", number 2\n" in text
    assert reason in text.partition("because:")[2]
    assert ("rewrite:  add-negation" in text) == (fault == "y = x")


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (sed("s/= tanh /= tan /"), "there is no primitive 'tan'"),
        (sed("s/(= tanh %[0-9]+) : f32/\\1 : i32/"), "the text that it wrote is invalid"),
        (sed('/return/s/"y"/"z"/'), "it renamed the output 'y' to 'z'"),
        (sed("s/f32/f64/g"), "it changed the input 'x' from f32[n, 3] to f64[n, 3]"),
        (sed("s/^symbol n/& in 1..4/"), "the symbol 'n' had another range"),
        ("true {in} {out}", "it wrote nothing to {out}"),
        ("sh -c 'echo no luck; exit 3' {in} {out}", "status 3, having printed:\nno luck"),
    ],
)
def test_what_a_pass_writes_is_verified(tenon, command, reason):
    model, flags = tenon.model(SUMS), ("--pass", f"mine: {command}")
    said = tenon.refusal("compile", model, "-o", "m.tenon", *flags)
    assert "pass 'mine': " in said
    assert reason in said
    assert not (tenon.folder / "m.tenon").exists()
    found = blame(tenon, model, "x=[[1,2,3]]", "w=[[4,5,6]]", *flags)
    assert found["pass"] == "mine"
    assert reason in found["reason"]


def test_a_pass_cannot_make_a_run_read_out_of_bounds(tenon):
    model = tenon.model("g(float[n,m] x) => (float[m,n] y) { y = Transpose(x) }")
    wrong = "mine: " + sed("s/map=.#1, #0./map=[#0, #1]/")
    assert "outside its tensor" in tenon.refusal("run", model, "x=[[1,2,3]]", "--pass", wrong)


def test_the_fuzzer_groups_by_the_pass(tenon):
    words = "fuzz", "--seed", 1, "--count", 2, "--nodes", 2, "--json"
    found = json.loads(tenon.call(*words, "--pass", "mine: false {in} {out}", status=1).stdout)
    assert [(group["culprit"], group["models"]) for group in found["groups"]] == [("mine: mine", 2)]


@pytest.mark.parametrize(
    ("spelling", "reason"),
    [
        ("cp {in} {out}", "--pass takes 'NAME [before|after PASS]: COMMAND'"),
        ("mine beside cse: cp {in} {out}", "--pass takes"),
        ("mine: cat", "with {in} and {out}"),
        ("cse: cp {in} {out}", "there is a pass 'cse' already"),
        ("mine after nothing: cp {in} {out}", "there is no pass 'nothing'"),
        ("mine: ./missing {in} {out}", "cannot run './missing'"),
    ],
)
def test_a_pass_that_cannot_run_is_refused(tenon, spelling, reason):
    assert reason in tenon.refusal("check", tenon.model(SUMS), "--dim", "n=1", "--pass", spelling)


# ---- Text IR as the model


def test_text_is_held_against_text(tenon):
    first = text_file(tenon, "first.tir", TEXT)
    tenon.call("opt", first, "-O3", "-o", "optimized.tir")
    assert "verdict: agree" in tenon.call("check", first, "--against", "optimized.tir").stdout
    # Its values are numbered, so they are paired by structure.
    other = tenon.call("opt", text_file(tenon, "other.tir", TEXT.replace("3.0", "4.0"))).stdout
    found = blame(tenon, first, "--against", text_file(tenon, "numbered.tir", other))
    assert found["value"] == "b"
    assert "%b = mul %a, %gain : f32[n, 3]" in found["before"]
    assert "= 1.0, 2.0, 4.0" in found["after"]


def test_text_and_onnx_are_held_against_each_other(tenon):
    model = tenon.model(SUMS)
    text = tenon.call("opt", model, "-O1").stdout
    right = text_file(tenon, "right.tir", text)
    wrong = text_file(tenon, "wrong.tir", text.replace("= sigmoid", "= erf"))
    assert "verdict: agree" in tenon.call("check", model, "--against", right).stdout
    assert blame(tenon, model, "--against", wrong)["value"] == "b"
    assert blame(tenon, wrong, "--against", model)["value"] == "b"
    assert "need ONNX" in tenon.refusal("check", model, "--against", right, "--randomize-weights")


@pytest.mark.parametrize(("flag", "prefix"), [("--transform", ""), ("--pass", "mine: ")])
def test_text_is_reduced(tenon, flag, prefix):
    wrong = flag, prefix + sed("s/= exp /= expm1 /")
    found = blame(tenon, text_file(tenon, "m.tir", TEXT), *wrong, "--reduce", "small")
    assert found["reduced_nodes"] == 1
    assert "%c = exp %flat : f32[3*n]" in (tenon.folder / "small/model.tir").read_text()
    inputs = sorted((tenon.folder / "small/test_data_set_0").glob("input_*.pb"))
    tenon.call("check", "small/model.tir", *inputs, *wrong, status=1)
    tenon.call("check", "small/model.tir", "--expect", "small")
