"""If, Loop, Scan and functions on symbolic sizes, against ONNX Runtime or numpy."""

import numpy as np
import onnxruntime
import pytest

from tests.support.command import assert_close
from tests.support.runtime import Session, TenonError


def noise(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def agree(tenon, model, feeds, levels=(0, 3)):
    """Returns the last artifact."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    reference = onnxruntime.InferenceSession(model, options)
    for level in levels:
        artifact = tenon.compile(model, level)
        with Session(artifact, 1) as session:
            for feed in feeds:
                arrays = {name: np.asarray(value) for name, value in feed.items()}
                expected = reference.run(None, arrays)
                for actual, wanted in zip(session.run(arrays), expected, strict=True):
                    assert_close(actual, wanted)
    return artifact


def failure(artifact, **inputs):
    with Session(artifact, 1) as session, pytest.raises(TenonError) as caught:
        session.run({name: np.asarray(value) for name, value in inputs.items()})
    return str(caught.value)


# ---- If

SQUEEZE_IF_ONE = """
    last = Shape<start=-1>({x})
    is_one = Equal(last, one)
    {y} = If(is_one) <
        then_branch = g () => (t) {{ t = Squeeze({x}, minus_one) }},
        else_branch = g () => (e) {{ e = Identity({x}) }}>
"""
CONSTANTS = "<int64[1] one = {1}, int64[1] minus_one = {-1}>"


def test_branches_of_different_rank_rejoin(tenon):
    model = tenon.model(
        f"""main (float[n, m] x) => (float[k] y, float[1, k] z) {CONSTANTS} {{
            {SQUEEZE_IF_ONE.format(x="x", y="either")}
            axes = Constant<value_ints=[0]>()
            soft = Softmax(either)
            y = Reshape(soft, minus_one)
            z = Unsqueeze(y, axes) }}"""
    )
    agree(tenon, model, [{"x": noise(3, m)} for m in (1, 4)])
    after_the_if = tenon.call("opt", model).stdout.rsplit("}", 2)[1]
    assert "reshape" in after_the_if


def test_ranks_rejoin_outside_the_enclosing_branch(tenon):
    model = tenon.model(
        f"""main (float[n, m] x, bool c) => (float[k] y) {CONSTANTS} {{
            either = If(c) <
                then_branch = g () => (inner) {{ {SQUEEZE_IF_ONE.format(x="x", y="inner")} }},
                else_branch = g () => (other) {{ other = Neg(x) }}>
            soft = Softmax(either)
            y = Reshape(soft, minus_one) }}"""
    )
    agree(tenon, model, [{"x": noise(3, m), "c": c} for m in (1, 4) for c in (True, False)])


def test_a_range_decides_the_rank_of_an_output(tenon):
    body = SQUEEZE_IF_ONE.format(x="x", y="y")
    model = tenon.model(f"main (float[n, m] x) => (y) {CONSTANTS} {{ {body} }}")
    assert "guard" not in tenon.call("opt", model, "--dim", "m=2..9").stdout
    x = noise(3, 1)
    assert_close(tenon.run(tenon.compile(model, 0, "--dim", "m=1"), x=x)[0], x[:, 0])
    x = noise(3, 2)
    assert_close(tenon.run(tenon.compile(model, 0, "--dim", "m=2..9"), x=x)[0], x)


@pytest.mark.parametrize("broken", ["then", "else"])
def test_a_broken_branch_fails_only_when_taken(tenon, broken):
    working = "else" if broken == "then" else "then"
    model = tenon.model(
        f"""main (float[2, 3] x, bool c) => (float[2, 3] y) {{ y = If(c) <
            {broken}_branch = g () => ("t{{}}") {{ "t{{}}" = MatMul(x, x) }},
            {working}_branch = g () => (e) {{ e = Neg(x) }}> }}"""
    )
    artifact, x = tenon.compile(model), noise(2, 3)
    assert_close(tenon.run(artifact, x=x, c=broken != "then")[0], -x)
    assert "node 't{}' (MatMul): the left operand has 3 columns" in failure(
        artifact, x=x, c=broken == "then"
    )


def test_what_a_branch_requires_holds_only_there(tenon):
    model = tenon.model(
        """main (float[n] x, bool c) => (float y, int64[1] size) <float[3] w = {1, 2, 3}> {
            y = If(c) <
                then_branch = g () => (t) { t = MatMul(x, w) },
                else_branch = g () => (e) { e = ReduceSum<keepdims=0>(x) }>
            size = Shape(x) }"""
    )
    artifact = agree(tenon, model, [{"x": noise(3), "c": True}, {"x": noise(5), "c": False}])
    assert "MatMul" in failure(artifact, x=noise(5), c=True)


def test_a_long_chain_of_rank_changes_stays_linear(tenon):
    links = "".join(
        f"""v{k} = If(c) <
                then_branch = g () => (t) {{ t = Unsqueeze(x{k}, one) }},
                else_branch = g () => (e) {{ e = Neg(x{k}) }}>
            x{k + 1} = Reshape(v{k}, minus_one)
        """
        for k in range(101)
    )
    model = tenon.model(f"main (float[n] x0, bool c) => (float[n] x101) {CONSTANTS} {{ {links} }}")
    artifact, x = tenon.compile(model, 1), noise(3)
    assert_close(tenon.run(artifact, x0=x, c=False)[0], -x)


def test_branches_share_their_weights(tenon):
    w = noise(256, 256)
    model = tenon.model(
        """main (float[n, 256] x, bool c) => (float[k, 256] y) { y = If(c) <
            then_branch = g () => (t) { t = MatMul(x, w) },
            else_branch = g () => (e) { two = Concat<axis=0>(x, x) e = MatMul(two, w) }> }""",
        {"w": w / 16},
    )
    artifact = agree(tenon, model, [{"x": noise(3, 256), "c": c} for c in (True, False)])
    assert artifact.stat().st_size < 1.5 * w.nbytes


# ---- Loop


@pytest.mark.parametrize("header", ["trips, go", '"", go', 'trips, ""'])
def test_loop_with_shapes_that_change(tenon, header):
    """b takes over a's old shape, so it is seen to change only once a is."""
    model = tenon.model(
        f"""main (float[n, m] x, int64 trips, bool go)
            => (float[n, p] a, float[n, q] b, float[k, n] sums)
            <int64 limit = {{4}}, int64[1] one = {{1}}> {{
            a, b, sums = Loop({header}, x, x) <body = g (int64 i, bool c, float[n, r] a0,
                    float[n, s] b0) => (bool more, float[n, t] a1, float[n, r] b1, float[n] sum) {{
                more = Less(i, limit)
                a1 = Concat<axis=1>(a0, b0)
                b1 = Identity(a0)
                sum = ReduceSum<keepdims=0>(b0, one) }}> }}"""
    )
    runs = [(2, 3, 1), (1, 1, 3), (3, 2, 7)]
    feeds = [{"x": noise(n, m), "trips": trips, "go": True} for n, m, trips in runs]
    artifact = agree(tenon, model, feeds)
    x = noise(2, 3)
    a, b, sums = tenon.run(artifact, x=x, trips=-1 if "go" not in header else 2, go=False)
    assert_close(a, x)
    assert_close(b, x)
    assert sums.shape == (0, 2)


def test_every_loop_obeys_the_condition_of_its_body(tenon):
    """The first is how ONNX Script writes a for loop with a break."""
    body = """<body = g (int64 i, bool c) => (bool more, int64 j) {
        more = Less(i, two) j = Identity(i) }>"""
    model = tenon.model(
        f"""main (int64 trips) => (int64[a] counted, int64[b] endless) <int64 two = {{2}}> {{
            counted = Loop(trips, "") {body} endless = Loop("", "") {body} }}"""
    )
    counted, endless = tenon.run(agree(tenon, model, [{"trips": 2}, {"trips": 5}]), trips=5)
    assert_close(counted, np.arange(3))
    assert_close(endless, np.arange(3))


def test_a_scan_output_whose_shape_only_the_body_knows(tenon, level):
    model = tenon.model(
        """main (int64[n] ends, int64 trips) => (int64[k, m] y)
            <int64 zero = {0}, int64 one = {1}> {
            y = Loop(trips, "") <body = g (int64 i, bool c) => (bool c, int64[m] row) {
                end = Gather(ends, i)
                counted = Range(zero, end, one)
                row = Add(counted, i) }> }"""
    )
    artifact = tenon.compile(model, level)
    (y,) = tenon.run(artifact, ends=[4, 4, 4], trips=3)
    assert_close(y, np.arange(4) + np.arange(3)[:, None])
    assert tenon.run(artifact, ends=[4], trips=0)[0].shape == (0, 0)
    assert "changes from 4 to 2" in failure(artifact, ends=[4, 2], trips=2)


def test_scan_outputs_are_appended_in_place(tenon, level):
    model = tenon.model(
        """main (float[n] x, int64 trips) => (float[n] last, float[k, n] y) {
            last, y = Loop(trips, "", x) <body = g (int64 i, bool c, float[n] a)
                => (bool c, float[n] b, float[n] row) { b = Add(a, x) row = Neg(a) }> }"""
    )
    assert "grow" in tenon.call("compile", model, f"-O{level}", "--emit", "bytecode").stdout.lower()
    x = np.float32([1, 2, 3])
    _, y = tenon.run(tenon.compile(model, level), x=x, trips=100_000)
    assert_close(y, -x * np.arange(1, 100_001, dtype=np.float32)[:, None], 0, 0)


def test_nested_loops_with_a_branch(tenon):
    model = tenon.model(
        """main (float[n] x, int64 trips) => (float[m] y) <int64 two = {2}> {
            y = Loop(trips, "", x) <body = g (int64 i, bool c, float[p] a) => (bool c, float[q] b) {
                b = Loop(i, "", a) <body = g (int64 j, bool d, float[r] u) => (bool d, float[s] v) {
                    early = Less(j, two)
                    v = If(early) <
                        then_branch = g () => (float[f] t) { t = Concat<axis=0>(u, x) },
                        else_branch = g () => (float[h] e) { e = Neg(u) }> }> }> }"""
    )
    agree(tenon, model, [{"x": noise(n), "trips": trips} for n, trips in [(2, 5), (0, 2), (3, 0)]])


def test_a_sequence_goes_through_a_loop_and_a_branch(tenon):
    model = tenon.model(
        """main (float[n] x, int64 trips) => (float[m] y) <int64 two = {2}, int64 back = {-1}> {
            none = SequenceEmpty()
            all = Loop(trips, "", none) <body = g (int64 i, bool c, seq(float[p]) a)
                => (bool c, seq(float[q]) b) {
                early = Less(i, two)
                b = If(early) <
                    then_branch = g () => (seq(float[f]) t) { t = SequenceInsert(a, x) },
                    else_branch = g () => (seq(float[h]) e) {
                        last = SequenceAt(a, back)
                        longer = Concat<axis=0>(last, x)
                        e = SequenceInsert(a, longer) }> }>
            y = ConcatFromSequence<axis=0>(all) }"""
    )
    agree(tenon, model, [{"x": noise(n), "trips": trips} for n, trips in [(2, 5), (3, 1)]])


def test_a_carried_rank_may_not_keep_changing(tenon):
    model = tenon.model(
        f"""main (float[n] x, int64 trips) => (y) {CONSTANTS} {{
            y = Loop(trips, "", x) <body = g (i, c, a) => (c, b) {{ b = Unsqueeze(a, one) }}> }}"""
    )
    assert "changes from f32[n, 1] to f32[n, 1, 1]" in tenon.refusal("opt", model)


# ---- Scan

SCAN_BODY = """body = g (float[m] s, float[m] p, float[m] q) => (float[m] t, float[m] u, float[m] v)
    { product = Mul(s, p) t = Add(product, q) u = Identity(s) v = Neg(t) }"""


def test_scan_along_any_axis_in_either_direction(tenon):
    model = tenon.model(
        f"""main (float[m] s0, float[n, m] a, float[m, n] b)
            => (float[m] y, float[m, n] us, float[n, m] vs) {{
            y, us, vs = Scan<num_scan_inputs=2, scan_input_axes=[0, -1],
                scan_input_directions=[0, 1], scan_output_axes=[-1, 0],
                scan_output_directions=[1, 0], {SCAN_BODY}>(s0, a, b) }}"""
    )
    feeds = [{"s0": noise(m), "a": noise(n, m), "b": noise(m, n)} for n, m in [(4, 3), (1, 1)]]
    artifact = agree(tenon, model, feeds)
    outputs = tenon.run(artifact, s0=noise(2), a=noise(0, 2), b=noise(2, 0))
    assert [y.shape for y in outputs] == [(2,), (2, 0), (0, 2)]


def test_scan_of_opset_8_has_a_length_for_each_sequence(tenon):
    model = tenon.model(
        f"""main (int64[k] lengths, float[k, m] s0, float[k, n, m] a, float[k, n, m] b)
            => (float[k, m] y, float[k, n, m] us, float[k, n, m] vs) {{
            y, us, vs = Scan<num_scan_inputs=2, directions=[0, 1], {SCAN_BODY}>(lengths, s0, a, b)
        }}""",
        opset=8,
    )
    feed = {"lengths": [4, 1, 2], "s0": noise(3, 2), "a": noise(3, 4, 2), "b": noise(3, 4, 2) + 1}
    artifact = agree(tenon, model, [feed])
    assert "a sequence length is 5" in failure(artifact, **{**feed, "lengths": [1, 5, 1]})


# ---- Functions

HEADER = '<ir_version: 10, opset_import: ["": 21, "my": 1]>'


def function(text, opset=21, overload=""):
    named = f', overload: "{overload}"' if overload else ""
    return f'\n<domain: "my", opset_import: ["": {opset}, "my": 1]{named}> {text}'


def test_functions_with_attributes_overloads_and_their_own_opsets(tenon):
    model = tenon.model(
        HEADER
        + """main (float[2, 3, n] x, bool c) => (a, b, d, e, f) <float low = {0}> {
            a = my.Outer<slope = 0.5>(x, c)
            b = my.Outer(x, c)
            d = my.Outer:old(x)
            e = my.Bound(x)
            f = my.Bound(x, low) }"""
        + function(
            """Outer <slope> (x, c) => (y) { y = If(c) <
                then_branch = g () => (t) { t = my.Inner<alpha: float = @slope>(x) },
                else_branch = g () => (x) { }> }"""
        )
        + function(
            "Inner <alpha: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }"
        )
        + function("Outer (x) => (y) { y = Softmax(x) }", opset=11, overload="old")
        + function("Bound (x, low) => (y) { y = Clip(x, low) }")
    )
    x = noise(2, 3, 4)
    old_softmax = np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)
    expected = [np.maximum(x, x / 2), np.maximum(x, x / 4), old_softmax, x, np.maximum(x, 0)]
    for actual, wanted in zip(tenon.run(model, x=x, c=True), expected, strict=True):
        assert_close(actual, wanted)


DOUBLING = "".join(
    function(f"F{k} (x) => (y) {{ t = my.F{k + 1}(x) y = my.F{k + 1}(t) }}") for k in range(40)
) + function("F40 (x) => (y) { y = Identity(x) }")


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        (
            function("F0 (x) => (y) { y = my.F1(x) }") + function("F1 (x) => (y) { y = my.F0(x) }"),
            "function 'F0' calls itself",
        ),
        (function("F0 (x) => (y) { t = Nope(x) y = my.Gone(t) }"), "operators: Nope, my.Gone"),
        (
            function("F0 (x) => (y) { [call] y = my.F1(x) }")
            + function("F1 (x) => (y) { [bad] y = Flatten<axis=7>(x) }"),
            "node 'out/call/bad' (Flatten)",
        ),
        (function("F0 () => (y) { y = Constant<value_int=1>() }"), "the function takes 0"),
        (DOUBLING, "expand too far"),
    ],
    ids=["recursion", "unsupported", "call path", "inputs", "runaway"],
)
def test_bad_functions_are_refused(tenon, functions, message):
    model = tenon.model(HEADER + "main (float[n] x) => (out) { out = my.F0(x) }" + functions)
    assert message in tenon.refusal("opt", model)


@pytest.mark.parametrize("condition", ["", "go"])
def test_the_first_trip_may_change_a_rank(tenon, condition):
    model = tenon.model(
        f"""main (float[n,m] x) => (total, steps) <float zero = {{0}}, bool go = {{1}}> {{
            rows = Shape<end=1>(x)
            total, steps = Loop(rows, {condition}, zero) <body = trip (int64 i, bool c, float[] sum)
                => (bool more, float[] next, float[] step) {{
                more = Identity(c)  row = Gather(x, i)  next = Add(sum, row)  step = Neg(next)
            }}> }}"""
    )
    artifact = agree(tenon, model, [{"x": noise(rows, 3)} for rows in (1, 2, 5)])
    assert "must make that trip" in tenon.refusal(
        "run", artifact, *tenon.arguments({"x": noise(0, 3)})
    )


def test_a_branch_that_a_later_node_rules_out(tenon, level):
    """The branch is imported under n == 0, and the window then demands n >= 2."""
    model = tenon.model("""g(float[1,1,n] x) => (float[1,1,n] y, float[1,1,?] z) <int64 one = {1}> {
        size = Size(x) is_empty = Less(size, one)
        y = If(is_empty) <then_branch = t() => (float[1,1,n] a) { a = Exp(x) },
                          else_branch = e() => (float[1,1,n] b) { b = Neg(x) }>
        z = MaxPool<kernel_shape=[2]>(x) }""")
    y, z = tenon.run(tenon.compile(model, level), x=np.float32([[[1, 3, 2]]]))
    assert (y.tolist(), z.tolist()) == ([[[-1, -3, -2]]], [[[3, 3]]])
