"""Products of quantized operands, which run on their bytes from -O2, against numpy's integers."""

import re

import numpy as np
import onnxruntime
import pytest

from tests.support.command import assert_close
from tests.support.runtime import Session

TYPES = {"uint8": np.uint8, "int8": np.int8}


def draw(dtype, *shape):
    """Half of them are the type's extremes, where a sum of two products leaves 16 bits."""
    limits, generator = np.iinfo(dtype), np.random.default_rng(sum(shape))
    anywhere = generator.integers(limits.min, limits.max + 1, shape)
    extreme = generator.choice([limits.min, limits.max], shape)
    return np.asarray(np.where(generator.random(shape) < 0.5, extreme, anywhere), dtype)


def runs_on_bytes(tenon, model, *flags):
    return " grouped : " in tenon.call("compile", model, "--emit", "graph", *flags).stdout


def convolve(x, w, stride, pad, dilation):
    x = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    span = (w.shape[2] - 1) * dilation + 1
    windows = np.lib.stride_tricks.sliding_window_view(x, (span, span), (2, 3))
    return np.einsum(
        "nchwij,ocij->nohw", windows[:, :, ::stride, ::stride, ::dilation, ::dilation], w
    )


@pytest.mark.parametrize(
    ("left", "right", "depth", "width", "flags"),
    [
        ("uint8", "int8", 64, 48, []),
        ("uint8", "uint8", 37, 17, []),
        ("int8", "int8", 3, 5, []),
        ("int8", "uint8", 3001, 100, []),
        ("uint8", "int8", 70, 100, ["--tune", "x86-64-v4"]),
        ("uint8", "int8", 70, 21, ["--target", "x86-64-v2"]),
    ],
)
def test_integer_sums_are_exact(tenon, left, right, depth, width, flags):
    w, w_zero = draw(TYPES[right], depth, width), draw(TYPES[right], width)
    model = tenon.model(
        f"""g({left}[b,m,{depth}] x, {left} zero) => (int32[b,m,{width}] y) {{
            y = MatMulInteger(x, w, zero, w_zero) }}""",
        {"w": w, "w_zero": w_zero},
    )
    assert runs_on_bytes(tenon, model)
    with Session(tenon.compile(model, 3, *flags)) as session:
        for batch, rows in (1, 1), (2, 1), (0, 3), (1, 7), (3, 41):
            x, zero = draw(TYPES[left], batch, rows, depth), draw(TYPES[left], rows)[0]
            expected = (np.int64(x) - zero) @ (np.int64(w) - w_zero)
            assert_close(session.run({"x": x, "zero": zero})[0], np.int32(expected))


@pytest.mark.parametrize(
    ("channels", "taps", "stride", "pad", "dilation"),
    [(32, 3, 1, 1, 1), (16, 3, 2, 2, 2), (5, 1, 2, 0, 1), (3, 7, 2, 3, 1), (33, 3, 1, 1, 1)],
)
def test_padding_stands_for_the_zero_point(tenon, channels, taps, stride, pad, dilation):
    w = draw(np.int8, 34, channels, taps, taps)
    geometry = f"strides={[stride] * 2}, pads={[pad] * 4}, dilations={[dilation] * 2}"
    model = tenon.model(
        f"""g(uint8[n,{channels},h,w] x) => (int32[n,34,?,?] y) <uint8 zero = {{201}}> {{
            y = ConvInteger<{geometry}>(x, weights, zero) }}""",
        {"weights": w},
    )
    flags = "--tune", "x86-64-v4+vnni"  # Without dot products, few channels are quicker as floats.
    assert runs_on_bytes(tenon, model, *flags)
    with Session(tenon.compile(model, 3, *flags)) as session:
        for batch, height, width in (1, 1, 1), (2, 5, 9), (1, 23, 14):
            x = draw(np.uint8, batch, channels, height, width)
            expected = convolve(np.int64(x) - 201, np.int64(w), stride, pad, dilation)
            assert_close(session.run({"x": x})[0], np.int32(expected))


@pytest.mark.parametrize(
    ("groups", "channels", "filters", "taps"), [(4, 48, 32, 1), (3, 20, 21, 3), (8, 8, 4, 3)]
)
def test_each_group_takes_off_its_own_sum(tenon, groups, channels, filters, taps):
    """Dynamic quantization gives the weights a zero point."""
    w = draw(np.uint8, groups * filters, channels, taps, taps)
    model = tenon.model(
        f"""g(uint8[n,{groups * channels},h,w] x, uint8 zero) => (int32[n,?,?,?] y)
            <uint8 w_zero = {{119}}> {{
            y = ConvInteger<group={groups}, pads={[taps // 2] * 4}>(x, weights, zero, w_zero) }}""",
        {"weights": w},
    )
    flags = "--plan", "algorithm=int8"
    with Session(tenon.compile(model, 3, *flags)) as session:
        for batch, height, width in (1, 1, 1), (2, 5, 9):
            x = draw(np.uint8, batch, groups * channels, height, width)
            parts = np.split(np.int64(x) - 7, groups, 1), np.split(np.int64(w) - 119, groups)
            sums = [convolve(*pair, 1, taps // 2, 1) for pair in zip(*parts, strict=True)]
            (y,) = session.run({"x": x, "zero": np.uint8(7)})
            assert_close(y, np.int32(np.concatenate(sums, 1)))


def test_layers_that_differ_only_in_their_scales_share_code(tenon):
    layers = " ".join(
        f"""s{k} = Constant<value = float {{{0.01 + k / 777}}}>()
        w{k} = DequantizeLinear(weights{k}, s{k}) a{k} = DequantizeLinear(q{k}, s{k})
        p{k} = MatMul(a{k}, w{k}) q{k + 1} = QuantizeLinear(p{k}, s{k})"""
        for k in range(4)
    )
    weights = {f"weights{k}": draw(np.int8, 32, 32) for k in range(4)}
    model = tenon.model(f"g(uint8[m,32] q0) => (uint8[m,32] q4) {{ {layers} }}", weights)
    code = tenon.call("compile", model, "--emit", "llvm").stdout
    assert len([line for line in code.splitlines() if "define" in line and "@gemm" in line]) == 1


@pytest.mark.parametrize(
    ("axis", "size", "on_bytes"), [(1, 0.01, True), (0, 0.01, False), (1, 1e-25, False)]
)
def test_scales_move_only_past_sums_that_they_are_constant_in(tenon, axis, size, on_bytes):
    w, scales = draw(np.int8, 20, 20), np.linspace(size, 2 * size, 20, dtype=np.float32)
    model = tenon.model(
        f"""g(int8[m,20] x) => (float[m,20] y) <float scale = {{0.5}}, int8 zero = {{-3}}> {{
            a = DequantizeLinear(x, scale, zero) b = DequantizeLinear<axis={axis}>(w, scales)
            y = MatMul(a, b) }}""",
        {"w": w, "scales": scales},
    )
    assert runs_on_bytes(tenon, model) == on_bytes
    x = draw(np.int8, 9, 20)
    expected = ((np.float64(x) + 3) * 0.5) @ (w * np.expand_dims(np.float64(scales), 1 - axis))
    assert_close(tenon.run(model, x=x)[0] / size, np.float32(expected / size), rtol=1e-5, atol=0.05)


def quantized(name, source, scale, zero, dtype):
    """Text that makes `name`, as `source` looks after a quantization, and its bytes `name`_q."""
    shift = 128 if dtype == "int8" else 0
    return f"""{name}_s = Constant<value = float {{{scale}}}>()
        {name}_z = Constant<value = {dtype} {{{zero - shift}}}>()
        {name}_q = QuantizeLinear({source}, {name}_s, {name}_z)
        {name} = DequantizeLinear({name}_q, {name}_s, {name}_z) """


def as_written(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(str(model), options).run(None, inputs)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("scale", "divides"), [(0.0547, False), (0.0842, True)])
def test_a_sum_of_any_two_bytes_keeps_its_result(tenon, dtype, scale, divides):
    """A scale that is twice an operand's makes exact ties, which need the division."""
    nodes = quantized("a", "x", 0.0421, 123, dtype) + quantized("b", "y", 0.0371, 7, dtype)
    nodes += "sum = Add(a, b) positive = Relu(sum) " + quantized("z", "positive", scale, 33, dtype)
    model = tenon.model(f"g(float[n,1] x, float[1,m] y) => (float[n,m] z) {{ {nodes} }}")
    assert tenon.call("compile", model, "--emit", "graph").stdout.count("= div ") == 2 + divides
    steps = np.arange(256, dtype=np.float32)
    inputs = {"x": (steps[:, None] - 123) * 0.0421, "y": (steps[None] - 7) * 0.0371}
    np.testing.assert_array_equal(tenon.run(model, **inputs)[0], as_written(model, inputs)[0])


@pytest.mark.parametrize("dtype", TYPES)
def test_a_block_of_a_detector_stays_in_bytes(tenon, dtype):
    nodes = [
        quantized("image", "x", 0.0369, 129, dtype),
        "w = DequantizeLinear<axis=0>(w8, scales) units = Mul(scales, image_s)",
        "b = DequantizeLinear<axis=0>(b32, units) conv = Conv<pads=[1,1,1,1]>(image, w, b)",
        quantized("c", "conv", 0.0421, 131, dtype),
        "sigmoid = Sigmoid(c)",
        quantized("s", "sigmoid", 0.0039, 0, dtype),
        "silu = Mul(c, s)",
        quantized("a", "silu", 0.0215, 13, dtype),
        "pool = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(a)",
        quantized("p", "pool", 0.0215, 13, dtype),
        "d = DequantizeLinear<axis=0>(d8, scales) each = Conv<group=24, pads=[1,1,1,1]>(p, d)",
        "low = Constant<value = float {-1}>() high = Constant<value = float {2}>()",
        "clipped = Clip(each, low, high)",
        quantized("e", "clipped", 0.0331, 90, dtype),
        "all = Concat<axis=1>(a, p, e)",
        quantized("y", "all", 0.0297, 40, dtype),
    ]
    weights = {
        "w8": draw(np.int8, 24, 3, 3, 3),
        "d8": draw(np.int8, 24, 1, 3, 3),
        "b32": np.int32(draw(np.int8, 24)) * 50,
        "scales": np.linspace(0.001, 0.003, 24, dtype=np.float32),
    }
    text = f"g(float[1,3,m,n] x) => ({dtype}[1,72,?,?] y_q) {{ {' '.join(nodes)} }}"
    model = tenon.model(text, weights)
    graph = tenon.call("compile", model, "--emit", "graph").stdout
    assert graph.count("= div ") == 1  # The input's.
    assert not re.search(r"^  %\d+ = (?!const)[^:]*: f32", graph, re.MULTILINE)
    inputs = {"x": np.random.default_rng(0).normal(size=(1, 3, 21, 34)).astype(np.float32)}
    # A sum within rounding of a tie may fall either way, and then moves its neighbours.
    assert np.mean(tenon.run(model, **inputs)[0] != as_written(model, inputs)[0]) < 1e-3
