"""Products of bytes, block weights and 16-bit floats, on every target, against numpy."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from ml_dtypes import bfloat16, int4, uint4

from tests.support.command import assert_close
from tests.support.one_node import OneNode, integers, noise
from tests.support.rounding import in_255_steps
from tests.support.runtime import Session
from tests.targets.emulation import CORTEX_A76, HASWELL, NEHALEM, run

EMULATED = NEHALEM, HASWELL, CORTEX_A76
# qemu has none of these. A CPU without them runs their schedules in its own instructions.
BEYOND_QEMU = {
    "x86-64-v3+vnni": "avx_vnni",
    "x86-64-v4": "avx512bw",
    "x86-64-v4+vnni+bf16": "avx512_bf16",
    "x86-64-v4+amx": "amx_bf16",
}
FEATURES = Path("/proc/cpuinfo").read_text().split()
ROWS = 1, 2, 0, 3, 9, 29


def agrees_everywhere(tenon, model, inputs, expect, *flags, **tolerance):
    runs = [{name: x} for name, arrays in inputs.items() for x in arrays]
    artifact = tenon.compile(model, 3, "--target", ",".join(c.target for c in EMULATED), *flags)
    results = {cpu.target: run(cpu, artifact, runs) for cpu in EMULATED}
    assert [result.target for result in results.values()] == list(results)
    outputs = [result.outputs for result in results.values()]
    for target, feature in BEYOND_QEMU.items():
        choice = "--target" if feature in FEATURES else "--tune"
        with Session(tenon.compile(model, 3, choice, target, *flags)) as session:
            outputs.append([session.run(feed) for feed in runs])
    for by_run in outputs:
        for feed, (actual,) in zip(runs, by_run, strict=True):
            assert_close(actual, expect(*feed.values()), **tolerance)


def product_in(tenon, model, *flags):
    graph = tenon.call("compile", model, "--emit", "graph", *flags).stdout
    return next(line for line in graph.splitlines() if " packed" in line)


def test_sums_of_bytes_are_the_same(tenon):
    w = np.where(noise(70, 53) > 0, 127, -128).astype(np.int8)
    text = "g(uint8[m,70] x) => (int32[m,53] y) { y = MatMulInteger(x, w) }"
    inputs = [np.where(noise(m, 70) > -1, 255, 0).astype(np.uint8) for m in ROWS]
    agrees_everywhere(tenon, tenon.model(text, {"w": w}), {"x": inputs}, lambda x: np.int32(x) @ w)


def test_pairs_at_the_edge_of_16_bits_do_not_saturate(tenon):
    text = "g(uint8[m,64] x) => (int32[m,32] y) { y = MatMulInteger(x, w) }"
    x = np.full((7, 64), 255, np.uint8)
    for largest, fits in (64, True), (65, False):
        w = np.tile(np.int8([64, -64]), (64, 16))
        w[-1, -2] = largest
        model = tenon.model(text, {"w": w})
        plan = tenon.call("compile", model, "--target", HASWELL.target, "--emit", "plan").stdout
        assert ("u8s8_maddubs" in plan) == fits
        agrees_everywhere(tenon, model, {"x": [x]}, lambda x, w=w: np.int32(x) @ w)


def test_convolutions_of_bytes_are_the_same(tenon):
    # The filters' shape and their largest weight, their zero point, the groups and the stride.
    layers = [
        ((20, 24, 3, 3), 127, 0, 1, 2),
        ((24, 4, 3, 3), 64, 0, 6, 1),
        ((24, 1, 3, 3), 64, 0, 24, 1),
        ((24, 1, 5, 5), 127, 0, 24, 2),
        ((24, 1, 3, 3), 127, -20, 24, 1),
    ]
    weights, nodes = {"flat": np.int64([-1])}, ""
    for k, (shape, largest, zero, groups, stride) in enumerate(layers):
        weights |= {f"w{k}": integers(np.int8, -largest, largest, *shape), f"z{k}": np.int8(zero)}
        geometry = f"group={groups}, strides={[stride] * 2}, pads={[shape[2] // 2] * 4}"
        nodes += f"c{k} = ConvInteger<{geometry}>(x, w{k}, zero, z{k}) y{k} = Reshape(c{k}, flat) "
    nodes += f"y = Concat<axis=0>({', '.join(f'y{k}' for k in range(len(layers)))})"
    text = f"g(uint8[1,24,h,w] x) => (int32[?] y) <uint8 zero = {{201}}> {{ {nodes} }}"
    model = tenon.model(text, weights)
    peer = onnxruntime.InferenceSession(str(model))
    inputs = {"x": [integers(np.uint8, 0, 255, 1, 24, *size) for size in ((1, 1), (7, 10))]}
    agrees_everywhere(tenon, model, inputs, lambda x: peer.run(None, {"x": x})[0], rtol=0)


def test_a_function_of_a_byte_is_the_same(tenon):
    text = """g(uint8[n] x) => (uint8[n] y) <float s = {0.5}, float t = {0.008}, uint8 z = {128}> {
        real = DequantizeLinear(x, s) wave = Sin(real) y = QuantizeLinear(wave, t, z) }"""
    model = tenon.model(text)
    assert "= gather " in tenon.call("compile", model, "--emit", "graph").stdout
    table = np.uint8(np.round(np.sin(np.arange(256) / 2) / 0.008) + 128)
    agrees_everywhere(tenon, model, {"x": [np.uint8(np.arange(300) * 7)]}, table.take, rtol=0)


def packed(fields, bits):
    in_byte = 8 // bits
    fields = np.pad(fields, [(0, 0)] * (fields.ndim - 1) + [(0, -fields.shape[-1] % in_byte)])
    return np.uint8(sum(fields[..., k::in_byte] << (k * bits) for k in range(in_byte)))


@pytest.mark.parametrize(
    ("bits", "block", "depth", "has_zeros", "level"),
    [
        (4, 32, 96, False, 0),
        (4, 32, 100, True, 4),
        (4, 128, 256, False, 4),
        (8, 16, 37, True, 0),
        (8, 32, 64, False, 4),
        (8, 32, 96, True, 4),
        (2, 16, 48, True, 4),
    ],
)
def test_matmul_in_blocks(tenon, bits, block, depth, has_zeros, level):
    width, blocks = 75, -(-depth // block)
    fields = integers(np.uint8, 0, 2**bits - 1, width, blocks, block)
    zeros = integers(np.uint8, 0, 2**bits - 1, width, blocks) if has_zeros else None
    scales = noise(width, blocks) / 2**bits
    example = [noise(1, depth), packed(fields, bits), scales]
    if has_zeros:
        example.append(packed(zeros, bits))
    attributes = {"K": depth, "N": width, "bits": bits, "block_size": block}
    model = OneNode(
        tenon,
        "MatMulNBits",
        example,
        microsoft=True,
        constants=range(1, len(example)),
        accuracy_level=level,
        **attributes,
    ).path
    assert f"bits={bits} block={block}" in product_in(tenon, model)

    steps = np.float64(fields) - (zeros[..., None] if has_zeros else 2 ** (bits - 1))
    w = (steps * scales[..., None]).reshape(width, -1)[:, :depth].T
    inputs = [noise(m, depth, seed=m) for m in ROWS]
    inputs[-1][0, :block] = 0

    def expect(x):
        return np.float32((in_255_steps(x, block) if level == 4 else x) @ w)

    agrees_everywhere(tenon, model, {"x0": inputs}, expect, rtol=1e-5)


@pytest.mark.parametrize(("bits", "block"), [(2, 256), (4, 32), (4, 128), (8, 64)])
def test_the_largest_block_sums_overflow_nothing(tenon, bits, block):
    fields = np.full((32, 256 // block, block), 2**bits - 1, np.uint8)
    example = [noise(1, 256), packed(fields, bits), np.ones(fields.shape[:2], np.float32)]
    attributes = {"K": 256, "N": 32, "bits": bits, "block_size": block, "accuracy_level": 4}
    node = OneNode(tenon, "MatMulNBits", example, microsoft=True, constants=[1, 2], **attributes)
    inputs = [np.full((m, 256), 127 * (-1) ** m, np.float32) for m in (1, 2, 12, 13)]
    w = np.full((256, 32), 2 ** (bits - 1) - 1, np.float32)
    agrees_everywhere(tenon, node.path, {"x0": inputs}, lambda x: x @ w, rtol=0, atol=0)


@pytest.mark.parametrize(("dtype", "low", "high"), [(int4, -8, 7), (uint4, 0, 15)])
def test_dequantized_blocks_behind_gemm_stay_packed(tenon, dtype, low, high):
    w, scales = integers(dtype, low, high, 20, 72), np.float32(np.float16(noise(20, 3)))
    text = """g(float[m,72] x) => (float[m,20] y) {
        d = DequantizeLinear<axis=1, block_size=24>(w, scales) y = Gemm<transB=1>(x, d) }"""
    model = tenon.model(text, {"w": w, "scales": scales})
    assert "bits=4 block=24" in product_in(tenon, model)
    matrix = (np.float64(w) * np.repeat(scales, 24, 1)).T
    inputs = {"x": [noise(m, 72) / 8 for m in ROWS]}
    agrees_everywhere(tenon, model, inputs, lambda x: np.float32(x @ matrix), rtol=1e-5)


def test_integers_that_were_cast_from_floats_keep_their_signs(tenon):
    w = np.float16(integers(np.int8, -100, 100, 8, 5))
    text = """g(float[m,8] x) => (float[m,5] y) <float scale = {0.5}> {
        q = Cast<to=3>(w) d = DequantizeLinear(q, scale) y = MatMul(x, d) }"""
    model, x = tenon.model(text, {"w": w}), noise(3, 8)
    assert "bits=8" in product_in(tenon, model)
    assert_close(*tenon.run(model, x=x), x @ np.float32(w) / 2)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_16_bit_weights_stay_so(tenon, dtype):
    w = (noise(256, 200) / 16).astype(dtype)
    w[3, :] = np.array([1], np.uint16).view(dtype)  # A subnormal, which must count.
    text = "g(float[m,256] x) => (float[m,200] y) { f = Cast<to=1>(w) y = MatMul(x, f) }"
    model = tenon.model(text, {"w": w})
    assert tenon.compile(model).stat().st_size < 1.5 * w.nbytes
    inputs = [noise(m, 256) for m in ROWS]
    inputs.append(np.eye(256, dtype=np.float32)[3:4] * (1e38 if dtype == bfloat16 else 1e7))
    agrees_everywhere(
        tenon, model, {"x": inputs}, lambda x: np.float32(x @ np.float64(w)), rtol=1e-5
    )


def rounded(x):
    return np.float64(x.astype(bfloat16))


def test_precision_rounds_both_operands_of_a_product(tenon):
    w = noise(37, 53) / 6
    model = tenon.model("g(float[m,37] x) => (float[m,53] y) { y = MatMul(x, w) }", {"w": w})
    assert "grouped" not in product_in(tenon, model)
    assert "grouped" in product_in(tenon, model, "--precision", "bf16")
    inputs = {"x": [noise(m, 37) for m in ROWS]}

    def expect(x):
        return np.float32(rounded(x) @ rounded(w))

    agrees_everywhere(tenon, model, inputs, expect, "--precision", "bf16", rtol=1e-5)
    x = inputs["x"][-1]
    assert_close(*tenon.run(model, "-O0", "--precision", "bf16", x=x), expect(x), rtol=1e-5)

    # What check says that it costs.
    report = tenon.call("check", model, *tenon.arguments({"x": x}), "--precision", "bf16", "--json")
    cost = np.linalg.norm(expect(x) - x @ w) / np.linalg.norm(x @ w)
    assert json.loads(report.stdout)["verdict"] == "agree"
    assert f"output 'y' moves by {cost:.1e} of its norm" in report.stdout


def test_precision_in_a_convolution(tenon):
    w = noise(20, 16, 3, 3) / 12
    text = """g(float[n,16,h,w] x) => (float[n,20,?,?] y) {
        y = Conv<strides=[2,2], pads=[1,1,1,1]>(x, weights) }"""

    def expect(x):
        padded = np.pad(rounded(x), [(0, 0), (0, 0), (1, 1), (1, 1)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
        return np.float32(np.einsum("nchwij,ocij->nohw", windows, rounded(w)))

    inputs = {"x": [noise(1, 16, 1, 1), noise(2, 16, 9, 6)]}
    model = tenon.model(text, {"weights": w})
    agrees_everywhere(tenon, model, inputs, expect, "--precision", "bf16", rtol=1e-5)
