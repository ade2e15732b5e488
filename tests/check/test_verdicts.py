"""check on Tenon's own levels: its cases, and what it makes of rounding."""

import json
import os
import pty
import subprocess

import numpy as np
import pytest

from tests.support.command import PROGRAM, ROOT

REGRESSIONS = sorted((ROOT / "tests/cases/regressions").glob("*/model.onnx"))


def check(tenon, *words, status=0):
    return json.loads(tenon.call("check", *words, "--json", status=status).stdout)


def reasons(report):
    return {cell.get("reason", "") for case in report["cases"] for cell in case["levels"]}


@pytest.mark.parametrize("model", REGRESSIONS, ids=lambda model: model.parent.name)
def test_regressions_agree(tenon, model):
    assert check(tenon, model)["verdict"] == "agree"


def test_a_dimension_that_must_span_the_others_is_found(tenon):
    model = tenon.model("""g(float[past] a, float[new] b, float[more] c, float[total] mask)
        => (float[?] y) <int64 zero = {0}, int64 one = {1}, int64[1] axis = {0}> {
        all = Concat<axis=0>(a, b, c) size = Size(all) end = Add(size, one)
        places = Range(zero, end, one) last = Sub(places, one) y = Gather(mask, last) }""")
    bounds = [word for name in ("past", "new", "more") for word in ("--dim", f"{name}=40..50")]
    assert check(tenon, model, *bounds)["verdict"] == "agree"


def test_a_kernel_may_leave_out_a_hidden_infinity(tenon):
    graph = """g(float[1,2,n,8] q, float[1,2,n,8] k, float[1,2,n,8] v) => (float[1,2,n,8] y)
        { y = Attention<is_causal=1>(q, k, v) }"""
    q, k, v = np.random.default_rng(0).normal(size=(3, 1, 2, 70, 8)).astype("f")
    v[0, 0, -1, 3] = np.inf
    report = check(tenon, tenon.model(graph, opset=23), *tenon.arguments({"q": q, "k": k, "v": v}))
    assert report["verdict"] in {"agree", "ill-conditioned"}


def test_texts_that_a_run_makes_do_not_become_inputs(tenon):
    doublings = " ".join(f"t{k + 1} = StringConcat(t{k}, t{k})" for k in range(8))
    model = tenon.model(f"g(string[n,m] t0) => (string[n,m] t8) {{ {doublings} }}")
    assert check(tenon, model)["verdict"] == "agree"


@pytest.mark.parametrize(
    ("nodes", "culprit"),
    [
        ("y = Floor(one)", "node 'y' (Floor) meets a value within rounding"),
        ("t = Less(one, unit) y = Cast<to=1>(t)", "node 't' (Less) compares values"),
        ("t = ArgMax<axis=0>(one) y = Cast<to=1>(t)", "node 't' (ArgMax) compares values"),
        ("t = Sub(one, unit) y = Mul(t, huge)", "node 't' (Sub) cancels"),
    ],
)
def test_amplified_rounding_is_named(tenon, nodes, culprit):
    model = tenon.model(f"""g(float[n,40] x) => (float[?,?] y)
        <int64[1] axis = {{1}}, float unit = {{1}}, float huge = {{1e9}}>
        {{ p = Softmax(x) one = ReduceSum(p, axis) {nodes} }}""")
    report = check(tenon, model)
    assert report["verdict"] == "ill-conditioned"
    assert any(culprit in reason for reason in reasons(report))


def test_a_sum_that_cancels_to_zero_is_no_mismatch(tenon):
    model = tenon.model("""g(float[n,33] x) => (float[n,1] y) <int64[1] axis = {1}, float c = {0.1}>
        { t = Mul(x, c) s = ReduceSum(t, axis) y = Reciprocal(s) }""")
    x = np.random.default_rng(0).integers(-6, 7, (200, 33)).astype("f")
    x[:, -1] = -x[:, :-1].sum(axis=1)
    assert check(tenon, model, *tenon.arguments({"x": x}))["verdict"] == "ill-conditioned"


def quantized_convolution(tenon, zero):
    """Its sums are multiples of 0.0014, so one in 50 is a tie between two steps of 0.01."""
    w = np.random.default_rng(0).integers(-3, 4, (18, 16, 1, 1)).astype(np.int8)
    return tenon.model(
        f"""g(uint8[1,16,h,w] x) => (float[1,18,h,w] c, uint8[1,18,h,w] y)
            <float s = {{0.07}}, float t = {{0.02}}, float u = {{0.01}}, uint8 z = {{{zero}}}> {{
            a = DequantizeLinear(x, s) b = DequantizeLinear(weights, t)
            c = Conv(a, b) r = Relu(c) y = QuantizeLinear(r, u, z) }}""",
        {"weights": w},
    )


def test_a_step_at_a_tie_is_told_from_a_step_elsewhere(tenon):
    x = tenon.arguments({"x": np.random.default_rng(0).integers(0, 40, (1, 16, 20, 20), np.uint8)})
    model = quantized_convolution(tenon, 0)
    report = check(tenon, model, *x)
    assert report["verdict"] == "ill-conditioned"
    assert all("(QuantizeLinear) meets a value within rounding" in why for why in reasons(report))
    tenon.call("check", model, *x, "--against", quantized_convolution(tenon, 1), status=1)


def test_a_tie_that_only_another_tie_leads_to(tenon):
    """1 / 0.08 is 12.5. Only if all 64 round down is a sum 2,500, and so the result 7.5."""
    weights = np.random.default_rng(0).integers(-4, 0, (64, 32), np.int8)
    model = tenon.model(
        """g(float[1,64] x) => (int8[1,32] y) <float s = {0.08}, float t = {0.003}, int8 z = {0}> {
            q = QuantizeLinear(x, s) a = DequantizeLinear(q, s) b = DequantizeLinear(weights, t)
            both = Mul(s, t) c = DequantizeLinear(bias, both)
            sums = Gemm(a, b, c) y = QuantizeLinear(sums, s, z) }""",
        {"weights": weights, "bias": np.int32(2500 - 12 * weights.sum(0))},
    )
    x = tenon.arguments({"x": np.ones((1, 64), np.float32)})
    assert check(tenon, model, *x)["verdict"] == "ill-conditioned"


def test_the_tangent_of_a_huge_product_may_be_anything(tenon):
    model = tenon.model("""g(float[4000,20] x) => (float[4000,1] y) <int64[1] axis = {1}> {
        p = ReduceProd(x, axis) y = Tan(p) }""")
    x = np.random.default_rng(0).uniform(10, 20, (4000, 20)).astype(np.float32)
    assert check(tenon, model, *tenon.arguments({"x": x}))["verdict"] == "ill-conditioned"


def test_a_product_may_underflow_in_another_order(tenon):
    """In vectors, the small factors meet in one lane, and their 0 then meets the infinity."""
    model = tenon.model("g(float[256] x) => (float[1] y) { y = ReduceProd(x) }")
    x = np.ones(256, np.float32)
    x[[0, 1, 64, 128]] = 1e-30, np.inf, 1e-30, 1e-30
    assert check(tenon, model, *tenon.arguments({"x": x}))["verdict"] == "ill-conditioned"


def test_block_weights_may_cancel_exactly(tenon):
    """Their integers sum to 0, where the scaled terms leave a rounding of either sign."""
    rng = np.random.default_rng(0)
    model = tenon.model(
        """<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g(float[400,16] x) => (float[400,64] y) { p = com.microsoft.MatMulNBits
            <K = 16, N = 64, bits = 4, block_size = 16, accuracy_level = 4>(x, w, s)
            y = Floor(p) }""",
        {"w": rng.integers(0, 256, (64, 1, 8), np.uint8), "s": rng.random((64, 1), np.float32)},
    )
    x = tenon.arguments({"x": rng.normal(size=(400, 16)).astype(np.float32)})
    assert check(tenon, model, *x)["verdict"] == "ill-conditioned"


def test_a_row_that_cancels_to_zero_as_a_whole(tenon):
    """Whether equal numbers less their mean are 0 depends on the order of the sum."""
    rng = np.random.default_rng(0)
    model = tenon.model(
        """g(float[1,31] x) => (bool[1,33] y) { p = Softmax(x) n = LayerNormalization(p, gain)
            m = MatMul(n, w) y = Cast<to = 9>(m) }""",
        {"gain": 1 + rng.random(31, np.float32), "w": rng.random((31, 33), np.float32)},
    )
    x = tenon.arguments({"x": np.full((1, 31), 1e-10, np.float32)})
    assert check(tenon, model, *x)["verdict"] in ("agree", "ill-conditioned")


def test_a_rare_rounding_is_excused_beside_an_output_that_is_an_input(tenon):
    rng = np.random.default_rng(0)
    model = tenon.model(
        """g(float[1,31] x) => (bool[1,33] y, float[1,31] same) { same = Identity(x) p = Softmax(x)
            n = LayerNormalization(p, gain) m = MatMul(n, w) y = Cast<to = 9>(m) }""",
        {"gain": 1 + rng.random(31, np.float32), "w": rng.random((31, 33), np.float32)},
    )
    x = tenon.arguments({"x": np.full((1, 31), 1e-10, np.float32)})
    assert check(tenon, model, *x)["verdict"] in ("agree", "ill-conditioned")


@pytest.mark.parametrize(
    ("graph", "x"),
    [
        ("(float[n] x) => (bool[n] y) { g = Gelu(x) y = Cast<to = 9>(g) }", np.float32([-6, -5])),
        (
            "(double[n] x) => (double[n] y) <double c = {1.001}> { s = Sigmoid(x) y = Sub(s, c) }",
            np.float64([36, 40]),
        ),
    ],
)
def test_a_function_may_reach_its_limit_early_or_late(tenon, graph, x):
    inputs = tenon.arguments({"x": np.linspace(*x, 500, dtype=x.dtype)})
    assert check(tenon, tenon.model(f"g{graph}"), *inputs)["verdict"] != "mismatch"


def test_short_operands_of_a_paired_product_need_not_sum_exactly(tenon):
    rng = np.random.default_rng(0)
    w = rng.integers(-(1 << 18), 1 << 18, (32, 64)).astype("f") / (1 << 18)
    model = tenon.model("g(float[m,32] x) => (float[m,64] y) { y = MatMul(x, w) }", {"w": w})
    x = tenon.arguments({"x": rng.choice(np.float32([-1, 1]), (48, 32))})
    flags = "--tune", "x86-64-v4+vnni+bf16", "--plan", "fma_paired"
    assert check(tenon, model, *x, *flags)["verdict"] == "agree"


def test_a_float64_sum_may_be_better_than_the_reference(tenon):
    model = tenon.model("g(double[20000] x) => (double[1] y) { y = ReduceSum(x) }")
    assert check(tenon, model, *tenon.arguments({"x": np.full(20000, 0.1)}))["verdict"] == "agree"


def test_a_tie_in_signed_bytes_is_no_fault(tenon):
    """Kernels hold those bytes unsigned, so the last node bypasses the value that has the name."""
    rng = np.random.default_rng(0)
    model = tenon.model(
        """g(int8[1,16,20,20] x) => (int8[1,16,20,20] q, float[1,16,20,20] y)
        <float s = {0.1}, float t = {0.3}, float u = {0.06}, int8 z = {0}> {
            a = DequantizeLinear(x, s) b = DequantizeLinear(weights, t) c = Conv(a, b)
            q = QuantizeLinear(c, u, z) y = DequantizeLinear(q, u, z) }""",
        {"weights": rng.integers(-3, 4, (16, 16, 1, 1), np.int8)},
    )
    x = tenon.arguments({"x": rng.integers(-9, 9, (1, 16, 20, 20), np.int8)})
    assert check(tenon, model, *x)["verdict"] == "ill-conditioned"


@pytest.mark.parametrize(
    ("nodes", "reason", "cell"),
    [
        ("zero = Sub(x, x) y = Div(zero, zero)", "output 'y' is all NaN", "? all NaN"),
        ("no = Less(x, x) y = Compress(x, no)", "no output has an element", "empty"),
        ("s = Shape(x) y = Gather(x, s)", "the model refuses its inputs: ", "refused"),
    ],
)
def test_judging_nothing_is_a_failure(tenon, nodes, reason, cell):
    model = tenon.model(f"g(float[n] x) => (float[?] y) {{ {nodes} }}")
    report = check(tenon, model, "--report", "page.html", status=4)
    assert (report["verdict"], report["judged"]) == ("inconclusive", 0)
    assert not any(case["judged"] for case in report["cases"])
    assert reason in report["reason"]
    assert "judged 0 of" in (tenon.folder / "page.html").read_text()
    done = tenon.call("check", model, status=4)
    assert f"no case could be judged: {reason}" in done.stderr
    assert cell in done.stdout
    assert "differs" not in done.stdout


def test_an_empty_input_is_judged(tenon):
    model = tenon.model("g(float[n] x) => (float[n] y) { y = Relu(x) }")
    assert "judged 6 of 6 cases\nverdict: agree" in tenon.call("check", model, "--dim=n=0").stdout


def test_the_largest_shape_is_ordinary_and_extremes_leave_something(tenon):
    weights = {"w": np.random.default_rng(0).normal(size=(64, 48)).astype("f")}
    graph = "g(float[a,b,c,64] x) => (float[a,b,c,48] y) { y = MatMul(x, w) }"
    report = check(tenon, tenon.model(graph, weights))
    judged = [case["shape"] for case in report["cases"] if case["judged"]]
    assert {"a=17 b=17 c=17", "a=1 b=67 c=45", "a=3 b=3 c=3, with one extreme"} <= set(judged)
    assert report["judged"] == len(judged) == len(report["cases"])


def test_extremes_that_always_flood_are_shown_once(tenon):
    model = tenon.model("""g(float[n,m] x) => (float[1,1] y)
        { zero = Sub(x, x) t = Add(x, zero) y = ReduceSum(t) }""")
    report = check(tenon, model)
    (flooded,) = (case for case in report["cases"] if not case["judged"])
    assert "extreme" in flooded["shape"]
    assert (report["verdict"], report["judged"]) == ("agree", len(report["cases"]) - 1)


def test_a_loop_that_never_ran_is_reported(tenon):
    model = tenon.model("""g(float[n] x) => (float[n] y) <float zero = {0}, int64 trips = {3}> {
        sum = ReduceL1<keepdims=0>(x) never = Less(sum, zero)
        y = Loop(trips, never, x) <body = b(int64 i, bool go, float[n] a)
            => (bool on, float[n] c) { on = Identity(go) c = Neg(a) }> }""")
    assert check(tenon, model)["never_ran"] == ["the body of node 'y' (Loop)"]


def test_an_overflow_on_float16_hardware_is_named(tenon):
    model = tenon.model("g(float16[n] x) => (float16[n] y) { square = Mul(x, x) y = Sqrt(square) }")
    assert check(tenon, model)["overflows"] == []
    report = check(tenon, model, "x=[3,-300]")
    assert report["verdict"] == "agree"
    node = "node 'square' (Mul)"
    assert report["overflows"] == [
        {"node": node, "value": "square", "type": "float16", "reaches": 90000, "shape": "n=2"}
    ]
    text = tenon.call("check", model, "x=[3,-300]").stdout
    assert f"overflow: 'square' of {node} reaches 90000 at n=2" in text


def test_a_product_that_overflows_in_some_orders_is_ill_conditioned(tenon):
    """In order, the zero comes first. In vector lanes, it meets an infinity."""
    model = tenon.model("g(float[n] x) => (float[1] y) { y = ReduceProd(x) }")
    assert check(tenon, model, f"x={[0] + [1e10] * 255}")["verdict"] == "ill-conditioned"
    assert check(tenon, model, f"x={[0] + [1.25] * 255}")["verdict"] == "agree"


def test_the_terms_of_one_sign_may_overflow_by_themselves(tenon):
    """The sum is negative, and NaN if each term is rounded. Multiply-adds keep it infinite."""
    model = tenon.model("""g(float[n,5] x, float[5,m] w) => (uint8[n,m] y) {
        sums = MatMul(x, w) y = Cast<to=2>(sums) }""")
    x = np.tile(np.float32([2e19, -3e19, 0, 0, 0]), (3, 1))
    w = np.full((5, 40), 2e19, np.float32)
    assert check(tenon, model, *tenon.arguments({"x": x, "w": w}))["verdict"] == "ill-conditioned"


def test_symbols_are_equal_and_unequal(tenon):
    model = tenon.model("g(float[a] x, float[b] z) => (float[?] y) { y = Concat<axis=0>(x, z) }")
    shapes = {case["shape"].partition(",")[0] for case in check(tenon, model)["cases"]}
    assert {"a=3 b=3", "a=2 b=7", "a=0 b=3", "a=2 b=0", "a=17 b=3", "a=2 b=31"} <= shapes


def branch(name, condition, source):
    return f"""{name} = If({condition}) <
        then_branch = t() => (float[n] {name}1) {{ {name}1 = Neg({source}) }},
        else_branch = e() => (float[n] {name}2) {{ {name}2 = Abs({source}) }}>"""


def test_branches_are_sought_and_reported(tenon):
    model = tenon.model(f"""g(float[n] x, int64 rate) => (float[n] y)
        <int64 wanted = {{16000}}, int64 length = {{576}}, float zero = {{0}}> {{
        is_rate = Equal(rate, wanted) {branch("a", "is_rate", "x")}
        size = Size(x) is_long = Equal(size, length) {branch("b", "is_long", "a")}
        sum = ReduceL1<keepdims=0>(x) never = Less(sum, zero) {branch("y", "never", "b")} }}""")
    report = check(tenon, model)
    assert report["verdict"] == "agree"
    assert report["never_ran"] == ["the then branch of node 'y' (If)"]


def test_a_terminal_gets_a_progress_bar(tenon):
    model = tenon.model("g(float[n] x) => (float[n] y) { y = Relu(x) }")
    ours, theirs = pty.openpty()
    subprocess.run([PROGRAM, "check", model], stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert "\rreference    [" in shown
    assert tenon.call("check", model).stderr == ""
