"""Plans can be printed and forced, and each gives ONNX Runtime's answer."""

import re

import numpy as np
import onnxruntime
import pytest

from tests.support.command import AVX512, assert_close
from tests.support.runtime import Session

RNG = np.random.default_rng(0)


def weights(*shape):
    depth = shape[0] if len(shape) == 2 else np.prod(shape[1:])
    return RNG.normal(0, depth**-0.5, shape).astype("f")


def noise(*shape):
    return RNG.normal(size=shape).astype("f")


def chosen(tenon, model, *flags):
    listing = tenon.call("compile", model, "--emit", "plan", *flags).stdout
    return re.findall(r"^  (?:chosen|forced|drawn) +(.*)", listing, re.MULTILINE)


def assert_agrees(tenon, model, flags, *cases):
    artifact, peer = tenon.compile(model, 3, *flags), onnxruntime.InferenceSession(model)
    for inputs in cases:
        alone = tenon.run(artifact, "--threads", 1, **inputs)
        for ours, theirs in zip(alone, peer.run(None, inputs), strict=True):
            assert_close(ours, theirs, atol=1e-4)
        for shared, ours in zip(tenon.run(artifact, "--threads", 3, **inputs), alone, strict=True):
            np.testing.assert_array_equal(shared, ours)


def test_a_size_that_is_computed_in_floats_is_planned_for(tenon):
    """As the "same" padding of TensorFlow's models is, when PyTorch exports them."""
    graph = """g(float[1,8,h,w] x) => (float[1,8,?,?] y) {{
        s = Shape(x) {} pads = Concat<axis=0>(none, odd)
        padded = Pad(x, pads) y = Conv(padded, k) }}"""
    in_floats = "f = Cast<to=1>(s) m = Mod<fmod=1>(f, steps) odd = Cast<to=7>(m)"
    in_integers = "i = Cast<to=7>(steps) odd = Mod(s, i)"
    constants = {
        "none": np.zeros(4, "q"),
        "steps": np.float32([1, 1, 3, 3]),
        "k": noise(8, 8, 1, 1),
    }
    plans = [
        tenon.call("compile", tenon.model(graph.format(pads), constants), "--emit", "plan").stdout
        for pads in (in_floats, in_integers)
    ]
    bound, known = (re.search(r"algorithm=direct\s+(cycles .*)", plan)[1] for plan in plans)
    assert bound == known


@pytest.fixture
def deep(tenon):
    graph = "g(float[m,901] x) => (float[m,150] y) { p = MatMul(x, w) y = Relu(p) }"
    return tenon.model(graph, {"w": weights(901, 150)})


def test_the_listing_gives_each_choice_with_its_reasons(tenon, deep):
    listing = tenon.call("compile", deep, "--emit", "plan", "--target", "x86-64-v3").stdout
    assert listing.startswith("m is likely 1, 128 or 1024\n")
    assert re.search(r"chosen  gemm fma mr=2 .*, when m <= 2\n +cycles \S+ / - / -: ", listing)
    assert re.search(
        r"chosen  gemm fma mr=6 nr=16 .*\n +cycles .*% arithmetic, .*% memory", listing
    )
    assert re.search(r"not     gemm .*\n.*\n  choice=\w+ has \d+ plans", listing)


@pytest.mark.parametrize("words", ["mr=3 nr=32", "nr=16 kc=384", "nc=128 kc=384", "kc=all"])
def test_a_forced_plan_is_used(tenon, deep, words):
    flags = "--tune", "x86-64-v4", "--plan", words
    assert all(set(words.split()) <= set(plan.split()) for plan in chosen(tenon, deep, *flags)[-1:])
    assert_agrees(tenon, deep, flags, *({"x": noise(m, 901)} for m in (1, 13, 700)))


def test_a_wish_can_be_for_one_node(tenon):
    graph = "g(float[m,40] x) => (float[m,40] y) { p = MatMul(x, w) y = MatMul(p, w) }"
    model = tenon.model(graph, {"w": weights(40, 40)})
    first, second = chosen(tenon, model, "--plan", "node=p mr=3; node=y mr=4")
    assert ("mr=3" in first, "mr=4" in second) == (True, True)


@pytest.mark.parametrize("words", ["gemm mr=99", "node=nowhere gemm", "random=x"])
def test_a_wish_that_nothing_fits_is_refused(tenon, deep, words):
    assert words.split("=")[-1] in tenon.refusal("compile", deep, "--plan", words, "-o", "out")
    assert not (tenon.folder / "out").exists()


def test_random_plans_differ_and_repeat(tenon, deep):
    drawn = [tuple(chosen(tenon, deep, "--plan", f"random={seed}")) for seed in (1, 2, 3, 4, 1)]
    assert len(set(drawn)) == 4


@pytest.mark.parametrize(
    "algorithm", ["direct", "planar", "winograd kernels=3 tile=2", "winograd kernels=1 tile=4"]
)
def test_a_convolutions_algorithm_can_be_forced(tenon, algorithm):
    graph = "g(float[1,5,h,w] x) => (float[1,7,h,w] y) { y = Conv<pads=[1,1,1,1]>(x, k) }"
    model, flags = (
        tenon.model(graph, {"k": weights(7, 5, 3, 3)}),
        ("--plan", f"algorithm={algorithm}"),
    )
    assert chosen(tenon, model, *flags)[0] == f"algorithm={algorithm}"
    graph = tenon.call("compile", model, "--emit", "graph", *flags).stdout
    assert ("winograd_" in graph) == ("winograd" in algorithm)
    assert_agrees(tenon, model, flags, {"x": noise(1, 5, 9, 14)})


def test_another_target_changes_no_plan(tenon):
    """This convolution is int8 only with dot products, and only AVX-512 packs in tiles."""
    graph = """g(uint8[1,64,h,w] x, float[m,k] a, float[k,n] b) => (float[1,64,h,w] y, float[m,n] z)
        <float s = {0.01}> { f = DequantizeLinear(x, s) w = DequantizeLinear(q, s)
        y = Conv<pads=[1,1,1,1]>(f, w) z = MatMul(a, b) }"""
    model = tenon.model(graph, {"q": RNG.integers(-99, 99, (64, 64, 3, 3), np.int8)})
    assert chosen(tenon, model, "--target", "x86-64-v2")[0].startswith("algorithm=winograd")
    assert chosen(tenon, model, "--target", "aarch64+dotprod")[0] == "algorithm=int8"

    def kernels(targets):
        """The names of x86-64-v2's, which end in their numbers."""
        data = tenon.compile(model, 3, "--target", targets).read_bytes()
        return sorted(set(re.findall(rb"\0(\w+_\d+)\.x86-64-v2\0", data)))

    assert kernels("x86-64-v2,aarch64") == kernels("aarch64+dotprod,x86-64-v4+vnni,x86-64-v2") != []


ATTENTION = """g(float[2,{m},{d}] q, float[2,{d},{n}] k, float[2,{n},{d}] v, float[1,{m},{n}] mask)
    => (float[2,{m},{d}] y) <float zero = {{0}}> {{
    s = MatMul(q, k) t = Add(s, mask) p = Softmax(t) {weights} y = MatMul(w, v) }}"""
PLAIN, GUARDED = "w = Identity(p)", "bad = IsNaN(p) w = Where(bad, zero, p)"


def attention_inputs(m, n, d):
    """Rows that see everything, nothing, only the last keys, a NaN, and ever higher scores."""
    mask = np.zeros((1, m, n), "f")
    for row, value in enumerate([-np.inf, np.repeat([-np.inf, 0], [n - n // 9, n // 9])], 1):
        mask[:, row : row + 1] = value
    mask[:, 3:4, n // 2 :] = np.nan
    mask[:, 4:5] = np.arange(n) / 4
    return {"q": noise(2, m, d) * d**-0.5, "k": noise(2, d, n), "v": noise(2, n, d), "mask": mask}


def attend(q, k, v, mask, is_guarded):
    with np.errstate(invalid="ignore"):
        scores = q.astype("d") @ k + mask
        shares = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
        shares /= shares.sum(-1, keepdims=True)
    return ((np.nan_to_num(shares) if is_guarded else shares) @ v).astype("f")


@pytest.mark.parametrize("schedule", ["attention", "stages"])
@pytest.mark.parametrize(("spelling", "d"), [(PLAIN, 20), (GUARDED, 20), (PLAIN, 300)])
def test_attention_of_any_length(tenon, schedule, spelling, d):
    model = tenon.model(ATTENTION.format(m="m", n="n", d=d, weights=spelling))
    assert chosen(tenon, model)[-1].startswith("attention")
    artifact = tenon.compile(model, 3, "--plan", schedule)
    for m, n in (1, 1), (1, 900), (5, 0), (31, 384), (130, 1001):
        inputs = attention_inputs(m, n, d)
        (y,) = tenon.run(artifact, **inputs)
        assert_close(y, attend(**inputs, is_guarded=spelling == GUARDED), atol=1e-4)


@pytest.mark.parametrize("spelling", [PLAIN, GUARDED])
@pytest.mark.parametrize("rows", ["m", 6])
def test_one_tokens_long_context_is_split_without_changing_a_bit(tenon, spelling, rows):
    model = tenon.model(ATTENTION.format(m=rows, n="n", d=20, weights=spelling))
    assert "split=" in chosen(tenon, model)[-1 if rows == 6 else -2]
    artifact = tenon.compile(model, 3, "--plan", "attention")
    with Session(artifact, threads=1) as one, Session(artifact, threads=5) as five:
        for n in 0, 384, 385, 2000, 20001:
            whole = attention_inputs(6, n, 20)
            for part in [slice(6)] if rows == 6 else [slice(k, k + 1) for k in range(6)]:
                inputs = whole | {"q": whole["q"][:, part], "mask": whole["mask"][:, part]}
                (y,) = one.run(inputs)
                np.testing.assert_array_equal(y, *five.run(inputs))
                assert_close(y, attend(**inputs, is_guarded=spelling == GUARDED), atol=1e-3)


def test_fixing_attentions_length_keeps_its_plan(tenon):
    model = tenon.model(ATTENTION.replace("[2,", "[1,").format(m="n", n="n", d=64, weights=PLAIN))
    plans = chosen(tenon, model, "--tune", "x86-64-v4", "--dim", "n=1500")
    assert plans[-1].startswith("attention")


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("schedule", ["sliding", "depthwise"])
def test_an_inverted_residual_block_runs_in_stages(tenon, stride, schedule):
    graph = f"""g(float[n,8,h,w] x) => (float[n,8,?,?] y) {{
        a = Conv(x, up) b = Relu(a)
        c = Conv<group=48, pads=[2,2,2,2], strides=[{stride},{stride}]>(b, taps) d = Relu(c)
        y = Conv(d, down) }}"""
    shapes = {"up": (48, 8, 1, 1), "taps": (48, 1, 5, 5), "down": (8, 48, 1, 1)}
    model = tenon.model(graph, {name: weights(*shape) for name, shape in shapes.items()})
    flags = *AVX512, "--plan", schedule
    assert any(
        re.match(f"stages .*gemm .*{schedule} .*gemm", plan)
        for plan in chosen(tenon, model, *flags)
    )
    sizes = (1, 1, 1), (2, 7, 5), (1, 67, 90), (1, 19, 3000)
    assert_agrees(tenon, model, flags, *({"x": noise(n, 8, h, w)} for n, h, w in sizes))


def test_a_tile_of_one_row_serves_only_one_row(tenon):
    """At the usual length this has one frame, which says nothing of the lengths that it gets."""
    graph = "g(float[n,1,t] x) => (float[n,258,?] y) { y = Conv<strides=[128]>(x, k) }"
    model = tenon.model(graph, {"k": weights(258, 1, 128)})
    products = [plan for plan in chosen(tenon, model, "--tune", "x86-64-v3") if "gemm" in plan]
    assert "mr=6" in products[-1]
    assert_agrees(tenon, model, (), *({"x": noise(1, 1, t)} for t in (128, 256, 1000)))


@pytest.mark.parametrize("taps", [9, 15, 31])
def test_a_large_depthwise_filter_keeps_its_schedule(tenon, taps):
    graph = f"""g(float[1,20,h,w] x) => (float[1,20,h,w] y)
        {{ c = Conv<group=20, pads={[taps // 2] * 4}>(x, k) y = Relu(c) }}"""
    model = tenon.model(graph, {"k": weights(20, 1, taps, taps)})
    flags = "--plan", "algorithm=depthwise"
    assert any(plan.startswith(("depthwise", "sliding")) for plan in chosen(tenon, model, *flags))
    assert_agrees(tenon, model, flags, {"x": noise(1, 20, 11, 23)})


def test_an_infinite_depthwise_weight_meets_the_padding(tenon):
    graph = """g(float[1,32,h,w] x) => (float[1,32,h,w] y)
        { y = Conv<group=32, pads=[1,1,1,1]>(x, k) }"""
    k = np.ones((32, 1, 3, 3), np.float32)
    k[0, 0, 1, 0] = np.inf
    model, x = tenon.model(graph, {"k": k}), np.ones((1, 32, 4, 5), np.float32)
    (y,) = tenon.run(model, "--plan", "algorithm=depthwise", x=x)
    assert np.isnan(y[0, 0, :, 0]).all()
    assert np.isinf(y[0, 0, :, 1:]).all()


def test_siblings_are_one_kernel(tenon):
    graph = """g(float[m,40] x) => (float[m,70] q, float[m,5] k, float[m,33] v) {
        a = MatMul(x, wq) q = Relu(a) k = MatMul(x, wk) c = MatMul(x, wv) v = Tanh(c) }"""
    model = tenon.model(graph, {"wq": weights(40, 70), "wk": weights(40, 5), "wv": weights(40, 33)})
    assert tenon.call("compile", model, "--emit", "loops").stdout.count("kernel ") == 1
    assert_agrees(tenon, model, (), *({"x": noise(m, 40)} for m in (1, 2, 300)))


def test_concats_and_splits_copy_nothing(tenon):
    graph = """g(float[1,4,h,w] x) => (float[1,4,h,w] y) {
        first = Conv(x, k0) a, b = Split<axis=1, num_outputs=2>(first)
        c = Conv<pads=[1,1,1,1]>(b, k1) two = Concat<axis=1>(a, b, c)
        d = Conv(two, k2) all = Concat<axis=1>(a, b, c, d) y = Conv(all, k3) }"""
    shapes = [(32, 4, 1, 1), (16, 16, 3, 3), (16, 48, 1, 1), (4, 64, 1, 1)]
    model = tenon.model(graph, {f"k{k}": weights(*shape) for k, shape in enumerate(shapes)})
    kernels = tenon.call("compile", model, "--emit", "loops").stdout
    assert "concat" not in kernels
    assert tenon.call("inspect", model, "-O3").stdout.count("in place ->") == 2
    assert_agrees(tenon, model, (), {"x": noise(1, 4, 9, 14)}, {"x": noise(1, 4, 70, 33)})


def test_a_skip_connection_is_written_into_its_concat(tenon):
    graph = """g(float[1,4,h,w] x) => (float[1,4,h,w] y) {
        skip = Conv(x, k0) small = MaxPool<kernel_shape=[2,2], strides=[2,2]>(skip)
        up = ConvTranspose<strides=[2,2]>(small, k1) both = Concat<axis=1>(up, skip)
        y = Conv(both, k2) }"""
    shapes = [(16, 4, 1, 1), (16, 16, 2, 2), (4, 32, 1, 1)]
    model = tenon.model(graph, {f"k{k}": weights(*shape) for k, shape in enumerate(shapes)})
    kernels = tenon.call("compile", model, "--emit", "loops").stdout.split("\nkernel ")
    (concat,) = (kernel for kernel in kernels if "concat" in kernel.splitlines()[0])
    assert concat.count(" store ") == 1
    assert_agrees(tenon, model, (), {"x": noise(1, 4, 2, 6)}, {"x": noise(1, 4, 70, 34)})
