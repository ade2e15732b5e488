"""Text IR that a user has stored: it holds a whole model, and opens in every later release.

version_1/ has the model below as the first release wrote it, before and after the passes. Only
folding was left out, so that large weights stay formulas. kernels.tir is the second model after
all of -O3. Those files are never written anew.
"""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from tests.support.command import assert_close

KEPT = Path(__file__).parent / "version_1"

MODEL = """
<ir_version: 10, opset_import: ["": 21], metadata_props: ["purpose": "kept"]>
kept (float[1, 32, h, w] image, float[2, n, 8] tokens, uint8[n, 8] bytes, string[k] words,
      bool negate, float scale)
    => (float[1, 32, h, w] features, float[2, n, 8] attended, int32[n, 2] sums, float[2, n, 2] y,
        int64[3, m] places, float[3, 2, n, 8] powers, bool[k] found)
<float scale = {0.5}, float zero = {0}, float one = {1}, float taps = {9216}, int64 trips = {3},
 int64[4] filter_shape = {32, 32, 3, 3}, uint8 offset = {7}, string word = {"größe"},
 uint8[8, 2] weights = {1, 2, 3, 250, 5, 6, 7, 8, 9, 10, 200, 12, 13, 14, 15, 16},
 float[2] steps = {0.5, 0.25}> {
    counted = Range(zero, taps, one)
    waves = Sin(counted)
    filters = Reshape(waves, filter_shape)
    convolved = Conv<pads = [1, 1, 1, 1]>(image, filters)
    features = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(convolved)

    keys = Transpose<perm = [0, 2, 1]>(tokens)
    scores = MatMul(tokens, keys)
    scaled = Mul(scores, scale)
    shares = Softmax(scaled)
    attended = MatMul(shares, tokens)

    sums = MatMulInteger(bytes, weights, offset)
    widened = DequantizeLinear(weights, steps)
    product = MatMul(tokens, widened)
    y = If(negate) <
        then_branch = negated () => (float[2, n, 2] a) { a = Neg(product) },
        else_branch = kept () => (float[2, n, 2] b) { b = Abs(product) }
    >
    positive = Greater(tokens, zero)
    places = NonZero(positive)
    last, powers = Loop(trips, "", tokens) <
        body = step (int64 i, bool go, float[2, n, 8] v)
            => (bool on, float[2, n, 8] u, float[2, n, 8] s) {
            on = Identity(go)
            u = Mul(v, tokens)
            s = Identity(v)
        }
    >
    found = Equal(words, word)
}
"""


def inputs():
    random = np.random.default_rng(1)
    return {
        "image": random.integers(-2, 3, (1, 32, 5, 6)).astype(np.float32),
        "tokens": random.integers(-4, 5, (2, 3, 8)).astype(np.float32) / 4,
        "bytes": random.integers(0, 256, (3, 8), np.uint8),
        "words": np.array(["größe", "size"], object),
        "negate": np.array(True),
    }


@pytest.mark.parametrize("level", [0, 3])
@pytest.mark.parametrize("name", ["imported", "optimized"])
def test_text_of_the_first_release_gives_its_models_answers(tenon, name, level):
    expected = onnxruntime.InferenceSession(tenon.model(MODEL)).run(None, inputs())
    actual = tenon.run(tenon.compile(KEPT / f"{name}.tir", level), **inputs())
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs, atol=1e-4)


# A kernel of each kind that the first model lacks. It was written with --cache past=present and
# --precision bf16; its weights and inputs are small integers, which bfloat16 holds exactly.
KERNELS = """
kernels (float[1, 4, h, w] image, uint8[1, 16, h, w] levels, float[m, k] a, float[k, n] b,
         float[1, 2, s, 16] step, float[1, 2, p, 16] past, float[m, 6] rows, int64[m, 1] places)
    => (float[1, 5, h, w] mixed, int32[1, 2, h, w] sums, float[m, n] product,
        float[1, 2, s, 16] attended, float[1, 2, t, 16] present, float[m, 3] dense,
        float[m, 6] scattered)
<float zero = {0}, int64 axis = {0}> {
    spread = Conv<group = 4, pads = [1, 1, 1, 1]>(image, taps)
    positive = Relu(spread)
    joined = Concat<axis = 1>(image, positive)
    mixed = Conv(joined, mix)
    sums = ConvInteger<pads = [1, 1, 1, 1]>(levels, filters)
    product = MatMul(a, b)

    present = Concat<axis = 2>(past, step)
    keys = Transpose<perm = [0, 1, 3, 2]>(present)
    scores = MatMul(step, keys)
    shares = Softmax(scores)
    undefined = IsNaN(shares)
    guarded = Where(undefined, zero, shares)
    attended = MatMul(guarded, present)

    dense = MatMul(rows, weights)
    running = CumSum(rows, axis)
    scattered = ScatterND<reduction = "add">(running, places, rows)
}
"""


def pattern(*shape, dtype=np.float32):
    return (np.arange(np.prod(shape)).reshape(shape) * 7 % 5).astype(dtype)


def kernels_model(tenon):
    weights = {
        "taps": pattern(4, 1, 3, 3) - 2,
        "mix": pattern(5, 8, 1, 1),
        "filters": pattern(2, 16, 3, 3, dtype=np.uint8),
        "weights": pattern(6, 3),
    }
    return tenon.model(KERNELS, weights)


@pytest.mark.parametrize("flags", [["-O0"], [], ["--tune", "x86-64-v3"], ["--plan", "random=5"]])
def test_kernels_of_the_first_release_give_their_models_answers(tenon, flags):
    values = {
        "image": pattern(1, 4, 5, 7),
        "levels": pattern(1, 16, 5, 7, dtype=np.uint8),
        "a": pattern(9, 21),
        "b": pattern(21, 37),
        "step": pattern(1, 2, 3, 16) / 4,
        "past": pattern(1, 2, 18, 16) / 8,
        "rows": pattern(9, 6),
        "places": pattern(9, 1, dtype=np.int64),
    }
    expected = onnxruntime.InferenceSession(kernels_model(tenon)).run(None, values)
    actual = tenon.run(KEPT / "kernels.tir", *flags, **values)
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs)


def test_text_compiles_to_the_same_file_as_its_model(tenon):
    model = tenon.model(MODEL)
    tenon.call("opt", model, "-o", "model.tir")
    from_text = tenon.compile(tenon.folder / "model.tir")
    # Text is one specialization, whose ranks and names are demands.
    shapes = ["negate=", "scale=", "tokens=2,n,8", "bytes=n,8"]
    demands = [word for shape in shapes for word in ("--shape", shape)]
    assert from_text.read_bytes() == tenon.compile(model, 3, *demands).read_bytes()
