"""Each way to arrange a map's or a reduction's loops is chosen where it suits, and is right."""

import math

import numpy as np
import pytest

from tests.codegen.test_plans import RNG, assert_agrees, chosen, noise, weights
from tests.support.command import assert_close

TARGETS = pytest.mark.parametrize("tune", ["x86-64-v3", "x86-64-v4"])


def has_plan(tenon, model, words, *flags):
    plans = chosen(tenon, model, "--target", "x86-64-v4", *flags)
    return any(set(words.split()) <= set(plan.replace(",", "").split()) for plan in plans)


def run(tenon, model, tune, *cases):
    artifact = tenon.compile(model, 3, "--tune", tune)
    return [tenon.run(artifact, **inputs)[0] for inputs in cases]


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@pytest.mark.parametrize(("pads", "tune"), [((3, 2), "x86-64-v4"), ((40, 0), "x86-64-v3")])
def test_a_pad_has_an_interior(tenon, mode, pads, tune):
    graph = f'g(float[1,2,h,w] x) => (float[1,2,?,?] y) {{ y = Pad<mode="{mode}">(x, p) }}'
    model = tenon.model(graph, {"p": np.array([0, 0, 1, pads[0], 0, 0, 2, pads[1]])})
    assert has_plan(tenon, model, "map interior")
    images = [noise(1, 2, h, w) for h, w in [(1, 1), (3, 2), (19, 35), (2, 64), (2, 4200)]]
    for x, y in zip(images, run(tenon, model, tune, *({"x": x} for x in images)), strict=True):
        np.testing.assert_array_equal(y, np.pad(x, [(0, 0), (0, 0), (1, 2), pads], mode))


@pytest.mark.parametrize(
    ("node", "shape", "words"),
    [
        ("Tile(x, times)", "n,w", "map period=128"),
        ("Tile(x, twice)", "n,w", "map period=1 when"),
        ("Trilu(x)", "2,n,w", "map"),
        ("ReduceL2(x, last)", "n,w,40", "reduce mr=16"),
        ("Transpose<perm=[0,2,3,1]>(x)", "1,3,n,w", "map mr=3"),
        ("Concat<axis=2>(x, x, x)", "n,w,1", "map mr=3"),
        ("Concat<axis=2>(x, x, x)", "n,w,20", "map kc=546"),
        ("LogSoftmax(x)", "n,w,3", "map mr=3"),
        ("LogSoftmax<axis=0>(x)", "n,w", "columns"),
        ("ReduceSum(x, last)", "w,n", "map mr=1 when"),
        ("ReduceLogSumExp(x, ends)", "n,3,w", "reduce"),
        ('DepthToSpace<blocksize=3, mode="CRD">(x)', "1,9,n,w", "map mr=3 period=3"),
        ("MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)", "1,2,n,w", "interior"),
        ("AveragePool<kernel_shape=[9,7], pads=[4,3,4,3]>(x)", "1,2,n,w", "window=separable"),
    ],
)
def test_the_plan_suits_the_operator(tenon, node, shape, words):
    constants = {
        "times": np.array([1, 3]),
        "twice": np.array([2, 1]),
        "last": np.array([-1]),
        "ends": np.array([0, 2]),
    }
    used = {name: value for name, value in constants.items() if name in node}
    rank = shape.count(",")
    model = tenon.model(f"g(float[{shape}] x) => (float[?{',?' * rank}] y) {{ y = {node} }}", used)
    assert has_plan(tenon, model, words)
    sizes = [{"n": n, "w": w} for n, w in [(1, 1), (5, 37), (70, 16), (3, 2100)]]
    shapes = [[size.get(axis) or int(axis) for axis in shape.split(",")] for size in sizes]
    assert_agrees(tenon, model, ("--tune", "x86-64-v4"), *({"x": noise(*s)} for s in shapes))


@TARGETS
@pytest.mark.parametrize("width", [3, 16, 40, 64])
def test_erf_looks_up_its_pieces_in_vectors_of_any_width(tenon, tune, width):
    graph = f"g(float[n,1] x) => (float[n,{width}] y) {{ t = MatMul(x, w) y = Erf(t) }}"
    w = np.linspace(-1, 1, width, dtype=np.float32)[None]
    x = np.arange(0, 5, 1 / 64, dtype=np.float32)[:, None]
    (y,) = run(tenon, tenon.model(graph, {"w": w}), tune, {"x": x})
    assert_close(y, np.float32(np.vectorize(math.erf)(x * w)), rtol=4e-7, atol=0)


@TARGETS
def test_a_gather_of_columns_takes_any_positions(tenon, tune):
    model = tenon.model(
        "g(float[n,w] x, int64[m] i) => (float[n,m] y) { y = Gather<axis=1>(x, i) }"
    )
    assert has_plan(tenon, model, "map rows-inside")
    artifact = tenon.compile(model, 3, "--tune", tune)
    for w in 1, 31, 64, 65, 500:
        x, steps = noise(11, w), np.arange(100)
        for i in steps * w // 100, steps * 4 % w, -1 - steps % w, steps**2 % w, steps * 0 + w - 1:
            np.testing.assert_array_equal(tenon.run(artifact, x=x, i=i)[0], x[:, i])


def test_short_rows_are_summed_as_they_are_transposed(tenon):
    graph = """g(float[n,40,2] x) => (float[40,n,1] y)
        { t = Transpose<perm=[1,0,2]>(x) y = ReduceSumSquare(t, last) }"""
    model = tenon.model(graph, {"last": np.array([2])})
    assert has_plan(tenon, model, "transpose")
    assert_agrees(tenon, model, (), {"x": noise(1, 40, 2)}, {"x": noise(35, 40, 2)})


@pytest.mark.parametrize(
    ("node", "indices"), [("Gather(x, i)", "m"), ("GatherElements<axis=1>(x, i)", "n,m")]
)
def test_a_gather_from_a_large_table_prefetches(tenon, node, indices):
    model = tenon.model(f"g(float[n,w] x, int64[{indices}] i) => (float[?,?] y) {{ y = {node} }}")
    assert has_plan(tenon, model, "map prefetch")
    shapes = [(50,), (1,)] if indices == "m" else [(30, 50), (30, 1)]
    cases = ({"x": noise(30, 70), "i": RNG.integers(-30, 30, shape)} for shape in shapes)
    assert_agrees(tenon, model, (), *cases)


@TARGETS
@pytest.mark.parametrize("axes", [[0], [1], [2], [0, 2]])
def test_a_maximum_keeps_nan_and_only_nan(tenon, axes, tune):
    graph = "g(float[a,b,c] x) => (float[?,?,?] y) { y = ReduceMax(x, axes) }"
    model = tenon.model(graph, {"axes": np.array(axes)})
    for shape in (20, 37, 70), (20, 37, 3):
        x = noise(*shape)
        x[3, 4, 0], x[5, 4, 1], x[5, 6, 1], x[7, 9, 2], x[19, 36, -1] = (
            3e38,
            np.inf,
            -np.inf,
            1e-40,
            np.nan,
        )
        (y,) = run(tenon, model, tune, {"x": x})
        np.testing.assert_array_equal(y, x.max(tuple(axes), keepdims=True))


def test_a_long_column_keeps_its_digits(tenon):
    graph = "g(float[n,4] x) => (float[1,4] y) { y = ReduceSum(x, axes) }"
    model, x = tenon.model(graph, {"axes": np.array([0])}), np.full((1 << 20, 4), 0.1, "f")
    (y,) = run(tenon, model, "x86-64-v4", {"x": x})
    assert_close(y, x.sum(0, "d", keepdims=True).astype("f"), rtol=1e-5)


@pytest.mark.parametrize("attributes", ["", "antialias=1,"])
def test_shrinking_bytes_stores_no_copy_of_the_image(tenon, attributes):
    graph = f"""g(uint8[1,4000,600,3] x) => (uint8[1,20,30,3] y)
        {{ y = Resize<{attributes} mode="linear">(x, , , sizes) }}"""
    model = tenon.model(graph, {"sizes": np.array([1, 20, 30, 3])})
    kernels = tenon.call("compile", model, "--emit", "graph").stdout.splitlines()
    stored = [line.split(" : ")[1] for line in kernels if line.startswith("  %")]
    assert stored and not any(types.startswith("f32[1, 4000") for types in stored)


@pytest.mark.parametrize("mode", ['"nearest"', '"linear"', '"cubic"', '"linear", antialias=1'])
def test_one_resize_grows_and_shrinks(tenon, mode):
    graph = f"""g(float[1,2,h,w] x) => (float[1,2,8,32] y)
        {{ y = Resize<mode={mode}>(x, , , sizes) }}"""
    model = tenon.model(graph, {"sizes": np.array([1, 2, 8, 32])})
    sizes = (2, 4), (16, 400), (17, 64), (33, 9), (128, 100)
    assert_agrees(tenon, model, (), *({"x": noise(1, 2, h, w)} for h, w in sizes))


@pytest.mark.parametrize("channels", [3, 40])
def test_each_region_takes_its_own_samples(tenon, channels):
    graph = f"""g(float[2,{channels},h,w] x, float[n,4] r, int64[n] i) => (float[n,?,2,3] y)
        {{ y = RoiAlign<output_height=2, output_width=3>(x, r, i) }}"""
    regions = np.array([[0, 0, 29, 19], [3, 4, 5, 6], [10, 1, 11, 18], [-3, 15, 40, 17]], "f")
    inputs = {"x": noise(2, channels, 20, 30), "r": regions, "i": np.array([1, 0, 1, 0])}
    assert_agrees(tenon, tenon.model(graph), (), inputs)


def test_a_group_normalization_stays_channels_last(tenon):
    graph = """g(float[n,4,h,w] x) => (float[n,4,h,w] y) {
        a = Conv(x, k0) groups = Reshape(a, grouped) b = InstanceNormalization(groups, s, s)
        shape = Shape(a) c = Reshape(b, shape) y = Conv(c, k1) }"""
    constants = {"k0": weights(24, 4, 1, 1), "k1": weights(4, 24, 1, 1), "s": noise(3)}
    model = tenon.model(graph, constants | {"grouped": np.array([0, 3, -1])})
    assert "f32[n, 24, h, w]" not in tenon.call("compile", model, "--emit", "graph").stdout
    assert_agrees(tenon, model, (), {"x": noise(2, 4, 5, 9)})
