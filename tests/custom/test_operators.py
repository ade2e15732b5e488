import json

import numpy as np
import onnx
import pytest

from tests.support.command import BUILD, ROOT, assert_close

DECLARED = ["--operators", ROOT / "tests/custom/functions.ops"]
OWN = ["--library", BUILD / "tests/libcustom_functions.so"]
BLAS = ["--library", "libopenblas.so.0"]
HEADER = '<ir_version: 10, opset_import: ["": 21, "test": 1]>'
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def build(tenon, graph, level=3, *flags):
    return tenon.compile(tenon.model(HEADER + graph), level, *DECLARED, *flags)


LAYERS = """main (float[b, 2, n] x) => (float[b, 2, k] y) {
  t = Tanh(x)
  c = test.Clamp<high = 0.25>(t)
  s = test.Axpy<alpha = 3.0>(c, t)
  f = test.Correlate<taps = [1.0, 2.0, -4.0], step = 2, mode = "flip">(s)
  g = test.Correlate<taps = [1.0, 2.0, -4.0], step = 2>(t)
  y = Sub(f, g)
}"""


def layers(x):
    def correlate(x, taps):
        return np.lib.stride_tricks.sliding_window_view(x, 3, -1)[..., ::2, :] @ np.float32(taps)

    t = np.tanh(x)
    return correlate(3 * np.clip(t, -0.5, 0.25) + t, [-4, 2, 1]) - correlate(t, [1, 2, -4])


def test_calls_among_kernels_at_any_size(tenon, level):
    artifact = build(tenon, LAYERS, level)
    for x in normal(3, 2, 40), normal(1, 2, 3), normal(0, 2, 5):
        assert_close(*tenon.run(artifact, *OWN, *BLAS, x=x), layers(x))


def test_the_text_form_keeps_the_calls(tenon):
    tenon.call("opt", tenon.model(HEADER + LAYERS), *DECLARED, "-o", "layers.tir")
    x = normal(2, 2, 9)
    assert_close(*tenon.run("layers.tir", *OWN, *BLAS, x=x), layers(x))


def test_every_type_of_number_arrives(tenon):
    big = -(2**52) - 1
    artifact = build(
        tenon, f"main (bool[n] x) => (double[20] y) {{ y = test.Numbers<big = {big}>(x) }}"
    )
    integers = [-3, 255, -32768, 65535, -6, 2**32 - 1, big, 9, 1]
    floats = [0.5, 0.1, -np.inf, big, 1, 2, 3, 4, 5000, -6]
    (y,) = tenon.run(artifact, *OWN, x=np.zeros(3, bool))
    assert y.tolist() == [*integers, *floats, 1]


def test_returned_values_and_fortran(tenon):
    model = tenon.model(
        HEADER
        + """main (int64[k] i, float[n] x, double[m, n] a) => (int8 c, int64[k] r, float d,
                                                               double[m] y) {
          positive = test.Clamp(i)
          c, r = test.CountDown(positive)
          d = test.Dot(x, x)
          wide = Cast<to = 11>(x)
          y = test.Gemv<alpha = 0.5>(a, wide)
        }"""
    )
    saved = onnx.load(model)
    saved.graph.node[1].domain = "test-2"
    model = tenon.save(saved)
    x, a = normal(7), np.float64(normal(4, 7))
    flags = [*DECLARED, *OWN, *BLAS]
    count, backwards, dot, y = tenon.run(model, *flags, i=np.int64([4, -5, 6]), x=x, a=a)
    assert (count.dtype, count, backwards.tolist()) == (np.int8, -3, [6, 0, 4])
    assert_close(dot, x @ x)
    assert_close(y, a @ x / 2, rtol=1e-12, atol=1e-12)
    assert "verdict: agree" in tenon.call("check", model, *flags).stdout


def test_calls_are_neither_folded_nor_merged(tenon):
    graph = """main () => (int64 a, int64 b, int64[3] more) <int64 n = {3}, bool go = {1}> {
      a = test.Ticket()
      b = test.Ticket()
      more = Loop(n, go) <body = body (int64 i, bool in) => (bool out, int64 t) {
        out = Identity(in)
        t = test.Ticket()
      }>
    }"""
    assert [y.tolist() for y in tenon.run(build(tenon, graph), *OWN)] == [1, 2, [3, 4, 5]]


def test_a_declaration_replaces_an_operator_of_onnx(tenon):
    (tenon.folder / "neg.ops").write_text(
        "operator Neg input x: i64[n] output y: i64[n] call clamp_int(x, y, size_t n)"
    )
    model = tenon.model("main (int64[n] x) => (int64[n] y) { y = Neg(x) }")
    (y,) = tenon.run(model, "--operators", "neg.ops", *OWN, x=np.int64([-1, 2]))
    assert y.tolist() == [0, 2]


def test_a_checked_artifact_calls_them_at_the_lower_level_too(tenon):
    x = normal(2, 2, 9)
    assert_close(*tenon.run(build(tenon, LAYERS, 3, "--checked"), *OWN, *BLAS, x=x), layers(x))


def test_bench_times_them(tenon):
    flags = [*OWN, *BLAS, "--size", 8, "--runs", 2, "--profile"]
    assert "cblas_saxpy" in tenon.call("bench", build(tenon, LAYERS), *flags).stdout


def check(tenon, graph, *flags, status=0):
    model = tenon.model(HEADER + graph)
    words = ["check", model, *DECLARED, *OWN, *BLAS, "--json", *flags]
    return json.loads(tenon.call(*words, status=status).stdout)


def test_check_agrees(tenon):
    report = check(tenon, LAYERS)
    assert report["verdict"] == "agree"
    assert any(case.get("reference_difference") for case in report["cases"])


def test_check_blames_a_function_that_leaves_its_output_unwritten(tenon):
    graph = """main (float[n] x) => (float[n] y) {
      t = test.Correlate<taps = [2.0]>(x)
      h = test.FillHalf(t)
      y = Neg(h)
    }"""
    blame = check(tenon, graph, "--reduce", "reduced", status=1)["blame"]
    assert (blame["node"], blame["reduced_nodes"]) == ("node 'h' (FillHalf)", 1)


@pytest.mark.parametrize(("alpha", "status"), [(1.0, 0), (1.01, 1)])
def test_check_holds_a_function_against_its_spelling(tenon, alpha, status):
    signature = "main (float[n] x, float[n] y) => (float[n] z)"
    called = tenon.model(f"{HEADER} {signature} {{ z = test.Axpy<alpha = {alpha}>(x, y) }}")
    check(tenon, signature + "{ z = Add(x, y) }", "--against", called, status=status)


def test_a_divisor_is_guarded(tenon):
    (tenon.folder / "split.ops").write_text(
        "operator test.Split input x: f32[n] output y: f32[8 / n] call fill_half(y, int 16 / n)"
    )
    model = tenon.model(HEADER + "main (float[n] x) => (float[k] y) { y = test.Split(x) }")
    words = ["--operators", "split.ops", *OWN]
    assert tenon.run(model, *words, x=normal(4))[0].tolist() == [1, 1]
    assert "a formula divides by 0" in tenon.refusal("run", model, *words, "x=[]")


FEW = "main (float[n] x) => (float[n] y) { y = test.CopyFew(x) }"


@pytest.mark.parametrize(
    ("graph", "inputs", "message"),
    [
        (FEW, {"x": normal(5)}, "node 'y' (CopyFew): copy_few returned 5"),
        (FEW, {"x": normal(257)}, "argument 2 of copy_few is 257, but must be at most 127"),
        (LAYERS, {"x": normal(1, 2, 2)}, "its declaration requires w <= n, but w is 3 and n is 2"),
        (
            "main (float[n] x, float[m] y) => (float z) { z = test.Dot(x, y) }",
            {"x": normal(2), "y": normal(3)},
            "node 'z' (Dot): dimension 0 of input 'y' is 3, but must be 2",
        ),
    ],
)
def test_runs_are_refused(tenon, graph, inputs, message):
    assert message in tenon.refusal(
        "run", build(tenon, graph), *OWN, *BLAS, *tenon.arguments(inputs)
    )


@pytest.mark.parametrize("command", ["run", "check"])
def test_missing_functions_and_libraries_are_named(tenon, command):
    words = [command, tenon.model(HEADER + FEW), "x=[1]", *DECLARED]
    missing = "node 'y' (CopyFew): the function 'copy_few' is missing"
    assert missing in tenon.refusal(*words)
    assert missing in tenon.refusal(*words, *BLAS)
    assert "./absent.so: cannot open" in tenon.refusal(*words, *OWN, "--library", "./absent.so")


def test_a_crash_points_at_the_declarations(tenon):
    artifact = build(tenon, "main () => (float y) { y = test.Crash() }")
    assert "custom operator" in tenon.call("run", artifact, *OWN, status=3).stderr


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("test.Clamp(x)", "attribute 'high' is missing"),
        ("test.Clamp<high = 1>(x)", "attribute 'high' must be a float"),
        ("test.Clamp<high = 1.0, hue = 2>(x)", "unknown attribute 'hue'"),
        ("test.Clamp(x, x)", "functions.ops:2 declares (f32[all...]), and "),
        ("test.Dot(x, m)", "its inputs are (f32[4], f32[2, 2]), but "),
        ("test.Axpy(x, m)", "input 'y' has rank 2, but 'all...' makes that 1"),
        ("test.Correlate<taps = [1]>(x)", "attribute 'taps' is i64[1], but "),
        ("test.Correlate<taps = [1.0], step = 0>(x)", "requires step >= 1, but step is 0"),
        ("test.Unknown(x)", "unsupported operator: test.Unknown"),
    ],
)
def test_nodes_that_do_not_fit_are_refused(tenon, node, message):
    model = tenon.model(f"{HEADER} main (float[4] x, float[2, 2] m) => (float y) {{ y = {node} }}")
    assert message in tenon.refusal("compile", model, *DECLARED, "-o", "out.tenon")


def test_a_function_cannot_change_how_kernels_round(tenon):
    graph = "main (float[n] a, float[n] b) => (float[n] y) { c = test.RoundDown(a) y = Mul(c, b) }"
    a, b = normal(2, 50)
    np.testing.assert_array_equal(*tenon.run(build(tenon, graph), *OWN, a=a, b=b), a * b)
