"""float16 and bfloat16 values are held as float32, but for where docs/numerics.md rounds them."""

import ml_dtypes
import numpy as np
import pytest

from tests.support.command import assert_close

X = np.float16([[300, -1000, 0.001], [3, 4, 60000]])  # Most squares are out of float16's range.
CONSTANTS = """<int64[1] zero = {0}, int64[1] two = {2}, int64[2] order = {0, 1}, int64 first = {0},
    int64 trips = {3}, int64[2,1] rows = {0, 1}, int64[4] pads = {1, 0, 0, 0}, int64[1] one = {1},
    int64[1] three = {3}>"""
FUNCTION = '<domain: "own", opset_import: ["": 21]> Same(a) => (b) { b = Identity(a) }'
HEADER = '<ir_version: 10, opset_import: ["": 21, "own": 1]>'

# Each gives `t` the elements of `s`.
PASSAGES = {
    "views": "u = Transpose(s) v = Unsqueeze(u, zero) w = Squeeze(v, zero) t = Transpose(w)",
    "concat": "u = Concat<axis=0>(s, x) t = Slice(u, zero, two)",
    "pad": "u = Pad(s, pads) t = Slice(u, one, three)",
    "gather": "t = Gather(s, order)",
    "scatter": "u = Neg(x) t = ScatterND(u, rows, s)",
    "where": "t = Where(yes, s, x)",
    "function": "t = own.Same(s)",
    "sequence": """e = SequenceConstruct(x) q = SequenceInsert(e, s)
        at = Cast<to=7>(yes) t = SequenceAt(q, at)""",
    "optional": "o = Optional(s) t = OptionalGetElement(o)",
    "if": """t = If(yes) <then_branch = a() => (float16[2,3] p) { p = Identity(s) },
        else_branch = b() => (float16[2,3] q) { q = Identity(x) }>""",
    "swapped in a loop": """u, t = Loop(trips, yes, s, x) <body = b(int64 i, bool go,
        float16[2,3] p, float16[2,3] q) => (bool on, float16[2,3] p2, float16[2,3] q2)
        { on = Identity(go) p2 = Identity(q) q2 = Identity(p) }>""",
    "stacked by a loop": """u = Loop(trips, yes) <body = b(int64 i, bool go)
        => (bool on, float16[2,3] p) { on = Identity(go) p = Identity(s) }> t = Gather(u, first)""",
    "scan": """t = Scan(s) <num_scan_inputs = 1,
        body = b(float16[3] p) => (float16[3] q) { q = Abs(p) }>""",
}


@pytest.mark.parametrize("passage", PASSAGES)
def test_a_value_stays_wide_on_its_way(tenon, passage):
    model = tenon.model(f"""{HEADER} g(float16[2,3] x, bool yes) => (float16[2,3] y, float16[2,3] t)
        {CONSTANTS} {{ s = Mul(x, x) {PASSAGES[passage]} y = Sqrt(t) }} {FUNCTION}""")
    with np.errstate(over="ignore"):
        squares = X * X
    for level in 0, 3:
        y, t = tenon.run(tenon.compile(model, level), x=X, yes=np.True_)
        np.testing.assert_array_equal(y, np.abs(X), strict=True)
        np.testing.assert_array_equal(t, squares, strict=True)


@pytest.mark.parametrize(("name", "dtype"), [("float16", "f2"), ("bfloat16", ml_dtypes.bfloat16)])
def test_a_loop_sums_in_float32(tenon, name, dtype):
    """In 16 bits, the sum would stop growing at 2048 or at 256."""
    model = tenon.model(f"""g({name}[n] x) => ({name}[n] y) <int64 trips = {{4095}}> {{
        y = Loop(trips, , x) <body = b(int64 i, bool go, {name}[n] p) => (bool on, {name}[n] q)
            {{ on = Identity(go) q = Add(p, x) }}> }}""")
    assert tenon.run(model, x=np.ones(1, dtype))[0].astype("f") == 4096


def test_a_spelled_out_layer_norm_survives_an_outlier(tenon):
    model = tenon.model(
        """g(float16[n,64] x) => (float16[n,64] y) { m = ReduceMean<axes=[-1]>(x) d = Sub(x, m)
        p = Pow(d, two) v = ReduceMean<axes=[-1]>(p) s = Sqrt(v) y = Div(d, s) }""",
        {"two": np.float16(2)},
        opset=14,
    )
    x = np.random.default_rng(0).normal(size=(3, 64)).astype("f2")
    x[1, 5] = 800
    wide = x.astype("d")
    expected = (wide - wide.mean(axis=1, keepdims=True)) / wide.std(axis=1, keepdims=True)
    assert_close(tenon.run(model, x=x)[0], expected.astype("f2"))


# s is [1, 1, 1, inf] in float16, and [1 - 2^-13, 1, 1 + 2^-13, 120000] in float32.
A, B = np.float16([1, 1, 1, 60000]), np.float16([-(2**-13), 0, 2**-13, 60000])
ROUNDED = {
    "y = Cast<to=1>(s)": [1, 1, 1, np.inf],
    "y = Cast<to=6>(low)": [1, 1, 1],
    "t = Cast<to=10>(low) y = Sub(t, unit)": [0, 0, 0],
    "t = CastLike(low, a) y = Sub(t, unit)": [0, 0, 0],
    "y = BitCast<to=4>(low)": [0x3C00] * 3,
    "y = Floor(low)": [1, 1, 1],
    "y = Ceil(low)": [1, 1, 1],
    "t = Add(low, half) y = Round(t)": [2, 2, 2],
    "t = Mul(b, b) y = Sign(t)": [0, 0, 0, 1],
    "t = Mul(b, b) y = NonZero(t)": [[3]],
    "y = Mod<fmod=1>(low, unit)": [0, 0, 0],
    "y = Equal(low, unit)": [1, 1, 1],
    "y = Less(low, unit)": [0, 0, 0],
    "y = Greater(low, unit)": [0, 0, 0],
    "y = LessOrEqual(low, unit)": [1, 1, 1],
    "y = GreaterOrEqual(low, unit)": [1, 1, 1],
    "y = IsInf(s)": [0, 0, 0, 1],
    "y = ArgMax(low)": [0],
    "y = ArgMin<select_last_index=1>(low)": [2],
    "y = Hardmax(low)": [1, 0, 0],
    "t, y = TopK(low, one)": [0],
    "y = Unique(low)": [1],
    "y = ThresholdedRelu(low)": [0, 0, 0],
    "y = Shrink<lambd=1.0>(low)": [0, 0, 0],
    "t = Reshape(low, line) u, y = MaxPool<kernel_shape=[3]>(t)": [[[0]]],
    "t = Add(low, half) y = QuantizeLinear<precision=1>(t, unit)": [2, 2, 2],
    "t = Div(low, half) y = QuantizeLinear(t, four)": [0, 0, 0],
}


@pytest.mark.parametrize("nodes", ROUNDED)
def test_a_conversion_or_a_jump_sees_the_rounded_value(tenon, nodes):
    model = tenon.model(
        f"""g(float16[4] a, float16[4] b) => (y)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] three = {{3}},
        int64[3] line = {{1,1,3}}>
        {{ s = Add(a, b) low = Slice(s, zero, three) {nodes} }}""",
        {"unit": np.float16(1), "half": np.float16(0.5), "four": np.float16(4)},
        opset=26,
    )
    assert tenon.run(model, a=A, b=B)[0].astype("d").tolist() == ROUNDED[nodes]


def test_a_size_is_the_same_whether_or_not_it_is_known(tenon):
    model = tenon.model("""g(float[n] x) => (float[?] y) <int64[1] zero = {0}> {
        n = Size(x) h = Cast<to=10>(n) square = Mul(h, h) listed = Unsqueeze(square, zero)
        root = Sqrt(listed) size = Cast<to=7>(root) y = ConstantOfShape(size) }""")
    for flags in [], ["--dim=n=300"]:
        assert tenon.run(tenon.compile(model, 3, *flags), x=np.zeros(300, "f"))[0].shape == (300,)


def test_weights_and_tables_stay_16_bits(tenon):
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(size=(512, 512)).astype("f2") for name in ("table", "w", "v")}
    model = tenon.model(
        """g(int64[n] ids) => (float16[n,512] y) { e = Gather(table, ids) same = Cast<to=10>(w)
        h = MatMul(e, same) turned = Transpose(v) y = MatMul(h, turned) }""",
        weights,
    )
    artifact = tenon.compile(model)
    assert artifact.stat().st_size < 1.1 * sum(weight.nbytes for weight in weights.values())
    table, w, v = (weight.astype("d") for weight in weights.values())
    expected = table[[7, 500]] @ w @ v.T
    assert_close(tenon.run(artifact, ids=np.int64([7, 500]))[0], expected.astype("f2"), atol=1e-3)


def test_a_cache_is_rounded_for_its_readers_too(tenon):
    model = tenon.model("""g(float16[p,4] past, float16[1,4] a, float16[1,4] b)
        => (float16[?,4] y, float16[?,4] present)
        { s = Add(a, b) present = Concat<axis=0>(past, s) y = Sub(present, a) }""")
    cache = "--cache=past=present"
    assert "append" in tenon.call("compile", model, cache, "--emit=graph").stdout
    for flags in [], [cache]:
        y, present = tenon.run(tenon.compile(model, 3, *flags), past=A[None], a=A[None], b=B[None])
        assert y.tolist() == [[0, 0, 0, 0], [0, 0, 0, np.inf]]
        assert present.dtype == np.float16


def test_scaled_keys_are_read_in_place(tenon):
    model = tenon.model(
        """g(float16[p,32] past, float16[1,32] k, float16[1,32] q)
        => (float16[1,?] y, float16[?,32] present) { present = Concat<axis=0>(past, k)
        turned = Transpose(present) scaled = Mul(turned, scale) y = MatMul(q, scaled) }""",
        {"scale": np.float16(0.3)},
    )
    cache = "--cache=past=present"
    assert "in_place" in tenon.call("compile", model, cache, "--emit=graph").stdout
    keys = np.random.default_rng(0).normal(size=(21, 32)).astype("f2")
    y, _ = tenon.run(tenon.compile(model, 3, cache), past=keys[:-1], k=keys[-1:], q=keys[:1])
    expected = keys[:1].astype("d") @ keys.T * np.float16(0.3)
    assert_close(y, expected.astype("f2"))
