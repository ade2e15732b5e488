"""Pairs of models that part only at some magnitude or size, and pairs that only seem to."""

import json
import shlex
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.support.command import ROOT

ONNX_RUNTIME = shlex.join([sys.executable, str(ROOT / "adapters/onnx_runtime.py")])
CONSTANTS = {
    "zero": np.float32(0),
    "one": np.float32(1),
    "half": np.float32(0.5),
    "six": np.float32(6),
    "cut": np.float32(0.3),
    "far": np.float32(31337),
    "speck": np.float32(1e-12),
    "root2": np.float32(2**0.5),
    "gain": np.float32(0.37),
    "mean": np.float32(123.675),
    "offset": np.float32(-123.675 * 0.37),
    "ones": np.ones(8, "f"),
    "first": np.int64([0]),
    "last": np.int64([-1]),
    "end": np.int64([500]),
    "i0": np.int64(0),
    "i1": np.int64(1),
    "i77": np.int64(77),
    "i130": np.int64(130),
}
ROWS = "float[n,8] x) => (float[?,8] y"
IDS = "int64[n] x) => (int64[n] y"
PLACES = "s = Shape<end=1>(x) n0 = Squeeze(s) places = Range(i0, n0, i1)"
CAUSAL = f"""{PLACES} queries = Unsqueeze(places, last) %s
    seen = LessOrEqual(places, limit) scores = Einsum<equation="ik,jk->ij">(x, x)
    minus = Log(zero) masked = Where(seen, scores, minus) p = Softmax(masked) y = MatMul(p, x)"""
NORMALIZED = "m = ReduceMean(x, last) d = Sub(x, m) %s e = Add(v, cut) r = Sqrt(e) y = Div(d, r)"
SOFTMAX = "e = Exp(%s) s = ReduceSum(e, last) y = Div(e, s)"

WRONG = {
    "relu clipped": (ROWS, "y = Relu(x)", "y = Clip(x, zero, six)"),
    "clipped far out": (ROWS, "y = Relu(x)", "y = Clip(x, zero, far)"),
    "softmax overflows": (ROWS, "y = Softmax(x)", SOFTMAX % "x"),
    "softplus overflows": (ROWS, "y = Softplus(x)", "e = Exp(x) s = Add(e, one) y = Log(s)"),
    "a strict comparison": (
        ROWS,
        "c = Greater(x, cut) y = Where(c, x, zero)",
        "c = GreaterOrEqual(x, cut) y = Where(c, x, zero)",
    ),
    "another epsilon": (
        ROWS,
        "y = LayerNormalization<epsilon=1e-12>(x, ones)",
        "y = LayerNormalization<epsilon=1e-10>(x, ones)",
    ),
    "specks are flushed": (
        ROWS,
        "y = Mul(x, gain)",
        "a = Abs(x) c = Less(a, speck) t = Where(c, zero, x) y = Mul(t, gain)",
    ),
    "a variance that cancels": (
        ROWS,
        NORMALIZED % "q = Mul(d, d) v = ReduceMean(q, last)",
        NORMALIZED % "q = Mul(x, x) a = ReduceMean(q, last) b = Mul(m, m) v = Sub(a, b)",
    ),
    "NaN is kept": (ROWS, "c = IsNaN(x) y = Where(c, zero, x)", "y = Identity(x)"),
    "NaN is ordered": (
        ROWS,
        "c = Less(x, one) d = Not(c) y = Cast<to=1>(d)",
        "d = GreaterOrEqual(x, one) y = Cast<to=1>(d)",
    ),
    "integers in 32 bits": (IDS, "y = Identity(x)", "t = Cast<to=6>(x) y = Cast<to=7>(t)"),
    "integers as floats": (IDS, "y = Identity(x)", "t = Cast<to=1>(x) y = Cast<to=7>(t)"),
    "a mask past 130": (
        ROWS,
        CAUSAL % "limit = Identity(queries)",
        CAUSAL % "long = Greater(n0, i130) leak = Cast<to=7>(long) limit = Add(queries, leak)",
    ),
    "one size": (
        ROWS,
        "y = Neg(x)",
        "s = Shape<end=1>(x) c = Equal(s, i77) t = Neg(x) y = Where(c, x, t)",
    ),
    "rows are cut off": (ROWS, "y = Neg(x)", "t = Slice(x, first, end, first) y = Neg(t)"),
    "positions as float16": (
        IDS,
        f"{PLACES} y = Add(x, places)",
        f"{PLACES} h = Cast<to=10>(places) back = Cast<to=7>(h) y = Add(x, back)",
    ),
}
RIGHT = {
    "relu as a choice": (ROWS, "y = Relu(x)", "c = Greater(x, zero) y = Where(c, x, zero)"),
    "a stable softmax": (
        ROWS,
        "y = Softmax(x)",
        "m = ReduceMax(x, last) d = Sub(x, m) " + SOFTMAX % "d",
    ),
    "a softmax made stable": (ROWS, SOFTMAX % "x", "y = Softmax(x)"),
    "a log softmax": (ROWS, "p = Softmax(x) y = Log(p)", "y = LogSoftmax(x)"),
    "sigmoid": (ROWS, "y = Sigmoid(x)", "m = Neg(x) e = Exp(m) s = Add(e, one) y = Div(one, s)"),
    "gelu": (
        ROWS,
        "t = Div(x, root2) e = Erf(t) s = Add(e, one) h = Mul(x, half) y = Mul(h, s)",
        "y = Gelu(x)",
    ),
    "a layer norm": (
        ROWS,
        NORMALIZED % "q = Mul(d, d) v = ReduceMean(q, last)",
        "y = LayerNormalization<epsilon=0.3>(x, ones)",
    ),
    "a folded mean": (
        ROWS,
        "d = Sub(x, mean) t = Mul(d, gain) y = Tanh(t)",
        "d = Mul(x, gain) t = Add(d, offset) y = Tanh(t)",
    ),
    "a common factor": (
        ROWS,
        "a = Mul(x, one) b = Mul(x, half) y = Sub(a, b)",
        "y = Mul(x, half)",
    ),
    "a cast that does not fit": (
        "float[n] x) => (int8[n] y",
        "y = Cast<to=3>(x)",
        "t = Cast<to=6>(x) y = Cast<to=3>(t)",
    ),
}


def model_of(tenon, ports, nodes):
    words = nodes.replace("(", " ").replace(")", " ").replace(",", " ").split()
    used = {name: np.asarray(value) for name, value in CONSTANTS.items() if name in words}
    return tenon.model(f"g({ports}) {{ {nodes} }}", used)


def check(tenon, *words, status=0):
    return json.loads(tenon.call("check", *words, "--json", status=status).stdout)


def against(tenon, ports, before, after, *words, status=0):
    models = model_of(tenon, ports, before), model_of(tenon, ports, after)
    return check(tenon, models[0], "--against", models[1], *words, status=status)


def run_in_onnx_runtime(folder, name):
    tensors = map(onnx.load_tensor, folder.glob("test_data_set_0/input_*.pb"))
    inputs = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}
    return onnxruntime.InferenceSession(folder / name).run(None, inputs)[0]


@pytest.mark.parametrize("pair", WRONG)
def test_a_wrong_pair_is_found_and_reduced(tenon, pair):
    report = against(tenon, *WRONG[pair], "--reduce", "small", status=1)
    assert 0 <= report["blame"]["reduced_nodes"] <= 3
    assert report["notes"] == []
    first, second = (
        run_in_onnx_runtime(tenon.folder / "small", f"{name}.onnx") for name in ("model", "other")
    )
    assert not np.array_equal(first, second, equal_nan=True)


@pytest.mark.parametrize("pair", RIGHT)
def test_a_right_pair_passes(tenon, pair):
    report = against(tenon, *RIGHT[pair])
    assert sum("around" in case["shape"] and case["judged"] for case in report["cases"]) >= 4


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        ("g(float[n] x, float k) => (float[n] z) <float k = {2}> { z = Mul(x, k) }", "called 'z'"),
        ("g(float[n] u, float k) => (float[n] y) <float k = {2}> { y = Mul(u, k) }", "called 'u'"),
        ("g(float[n] x) => (float[n] y) <float k = {2}> { y = Mul(x, k) }", "no longer be given"),
        ("g(float[n] x, float k) => (float[n] y) { y = Mul(x, k) }", "lost its default"),
        (
            """g(float[n] x, float k) => (double[n] y) <float k = {2}>
            { t = Mul(x, k) y = Cast<to=11>(t) }""",
            "is now float64",
        ),
        ("g(float[n] x) => (float[n] y) { y = Rleu(x) }", "is invalid: unsupported operator: Rleu"),
        ("g(float[n] x) => (float[n] y) { y = Mul(x, nothing) }", "is invalid: "),
    ],
)
def test_a_changed_interface_or_an_invalid_file_is_a_mismatch(tenon, graph, reason):
    model = tenon.model("g(float[n] x, float k) => (float[n] y) <float k = {2}> { y = Mul(x, k) }")
    other = tenon.model(graph)
    for subject in ["--against", other], ["--transform", f"sh -c 'cp {other} $1' {{in}} {{out}}"]:
        report = check(tenon, model, *subject, "--reduce", "small", status=1)
        said = " ".join([report["blame"]["reason"], *report["notes"]])
        assert reason in said
        assert "invalid" in reason or "the interface has changed" in said


def test_what_onnx_leaves_to_an_engine_is_no_mismatch(tenon):
    model = tenon.model("""g(float[n,24] x, double[w] z) => (bool[n,24] y, double mean, uint8[w] c)
        { e = Elu(x) y = LessOrEqual(e, x) mean = ReduceMean<keepdims=0>(z) c = Cast<to=2>(z) }""")
    report = check(tenon, model, "--engine", ONNX_RUNTIME)
    assert any("w=0" in case["shape"] for case in report["cases"])


def shapes_of(report):
    return {case["shape"] for case in report["cases"] if case["judged"]}


def test_the_ends_of_a_range_and_each_plan_are_reached(tenon):
    weights = {"w": np.random.default_rng(0).normal(size=(64, 48)).astype("f")}
    model = tenon.model("g(float[n,64] x) => (float[n,48] y) { y = MatMul(x, w) }", weights)
    report = check(tenon, model, "--dim=n=2..777")
    assert {"n=2", "n=777"} <= {shape.partition(",")[0] for shape in shapes_of(report)}
    assert {"sizes n=2..777", "1, 2 and 3 threads"} <= set(report["covered"])
    plans = tenon.call("compile", model, "--dim=n=2..777", "--emit", "plan").stdout
    (line,) = (line for line in report["covered"] if line.startswith("plans on both sides of "))
    assert f"when {line.removeprefix('plans on both sides of ')}" in plans


def test_a_budget_is_spent_alike_each_time_and_its_gaps_are_named(tenon):
    pair = ROWS, "y = Relu(x)", "y = Max(x, zero)"
    usual = against(tenon, *pair, "--dim=n=1..100000000")
    assert usual["not_covered"][0].startswith("n=100000000 (the end of its range), which takes")
    first, second = (against(tenon, *pair, "--budget", 1) for _ in range(2))
    assert first == second
    assert len(first["cases"]) > 2 * len(usual["cases"])


def test_a_mask_is_given_no_value_that_overflows_its_penalty(tenon):
    model = tenon.model("""g(float[n,m] x, int64[n,m] mask) => (float[n,m] y)
        <float one = {1}, float lowest = {-3.4028235e38}> { f = Cast<to=1>(mask)
        hidden = Sub(one, f) penalty = Mul(hidden, lowest) s = Add(x, penalty) y = Softmax(s) }""")
    assert check(tenon, model)["verdict"] == "agree"
