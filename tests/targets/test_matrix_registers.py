"""Products in AMX's registers, against numpy. They are emulated where the CPU lacks only them.

A CPU that lacks more of the target only compiles that code.
"""

from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

from tests.support.command import BUILD, assert_close
from tests.support.one_node import integers, noise
from tests.support.rounding import in_255_steps
from tests.targets.test_narrow_products import packed

AMX = "x86-64-v4+amx"
HAS_AMX = "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()
BF16 = "--precision", "bf16"
# The planner would leave the smallest of these products in vectors.
INT8_AMX, BF16_AMX = ("--plan", "u8s8_amx"), ("--plan", "bf16_amx")
BLOCKS_AMX = "--plan", "blocks_amx"
ROWS = 0, 1, 2, 3, 15, 16, 17, 32, 33, 48, 49, 131, 700
# Words of a row, and columns: whole registers, shorter steps, half a tile, a lone panel.
SIZES = [(16, 32), (48, 53), (20, 37), (7, 9), (4, 16), (330, 100)]


def assembly(tenon, model, *flags):
    return tenon.call("compile", model, "--target", AMX, "--emit", "asm", *flags).stdout


def results(tenon, model, inputs, *flags):
    artifact = tenon.compile(model, 3, "--target" if HAS_AMX else "--tune", AMX, *flags)
    tenon.program = BUILD / "tests/amx_tenon"
    for x in inputs:
        (y,) = tenon.run(artifact, "--threads", 1, x=x)
        np.testing.assert_array_equal(y, *tenon.run(artifact, "--threads", 3, x=x))
        yield x, y


def product_of_bytes(tenon, depth, columns, rows="m"):
    w = integers(np.int8, -128, 127, depth, columns)
    text = f"g(uint8[{rows},{depth}] x) => (y) {{ y = MatMulInteger(x, w) }}"
    return tenon.model(text, {"w": w}), w


@pytest.mark.parametrize(("words", "columns"), SIZES)
def test_bytes(tenon, words, columns):
    depth = 4 * words - columns % 4
    model, w = product_of_bytes(tenon, depth, columns)
    assert "tdpbusd" in assembly(tenon, model, *INT8_AMX)
    inputs = [integers(np.uint8, 0, 255, m, depth) for m in ROWS]
    for x, y in results(tenon, model, inputs, *INT8_AMX * HAS_AMX):
        np.testing.assert_array_equal(y, np.int32(x) @ w)


@pytest.mark.parametrize("rows", [4, 16, 19, 37, 50, 64])
def test_a_fixed_number_of_rows(tenon, rows):
    model, w = product_of_bytes(tenon, 64, 40, rows)
    assert "tdpbusd" in assembly(tenon, model, *INT8_AMX)
    ((x, y),) = results(tenon, model, [integers(np.uint8, 0, 255, rows, 64)], *INT8_AMX * HAS_AMX)
    np.testing.assert_array_equal(y, np.int32(x) @ w)


@pytest.mark.parametrize(("words", "columns"), SIZES)
def test_bfloats_keep_a_nan_to_its_row_and_column(tenon, words, columns):
    depth = 2 * words - columns % 2
    w = noise(depth, columns) / np.float32(depth)
    w[0, -1] = np.nan
    model = tenon.model(f"g(float[m,{depth}] x) => (y) {{ y = MatMul(x, w) }}", {"w": w})
    assert "tdpbf16ps" in assembly(tenon, model, *BF16, *BF16_AMX)
    inputs = [noise(m, depth, seed=m) for m in reversed(ROWS)]
    for x in inputs:
        x[2::5, 0] = np.nan
    for x, y in results(tenon, model, inputs, *BF16, *BF16_AMX * HAS_AMX):
        expected = np.float64(x.astype(bfloat16)) @ np.float64(w.astype(bfloat16))
        assert_close(y, np.float32(expected), rtol=1e-5)


def product_in_blocks(tenon, bits, block, depth, has_zeros, rows="m"):
    width, count = 75, -(-depth // block)
    fields = integers(np.uint8, 0, 2**bits - 1, width, count, block)
    zeros = integers(np.uint8, 0, 2**bits - 1, width, count)
    weights = {"w": packed(fields, bits), "s": noise(width, count) / 2**bits}
    if has_zeros:
        weights["z"] = packed(zeros, bits)
    text = f"""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g(float[{rows},{depth}] x) => (y) {{ y = com.microsoft.MatMulNBits<K={depth}, N={width},
        bits={bits}, block_size={block}, accuracy_level=4>(x, {", ".join(weights)}) }}"""
    steps = np.float64(fields) - (zeros[..., None] if has_zeros else 2 ** (bits - 1))
    w = (steps * weights["s"][..., None]).reshape(width, -1)[:, :depth].T
    return tenon.model(text, weights), w


@pytest.mark.parametrize(
    ("bits", "block", "depth", "has_zeros", "rows"),
    [
        (4, 32, 96, False, "m"),
        (4, 32, 100, True, 19),
        (4, 128, 300, True, "m"),
        (8, 32, 32, False, "m"),
        (8, 16, 37, True, 50),
        (2, 64, 192, True, "m"),
    ],
)
def test_block_weights(tenon, bits, block, depth, has_zeros, rows):
    model, w = product_in_blocks(tenon, bits, block, depth, has_zeros, rows)
    assert "tdpbsud" in assembly(tenon, model, *BLOCKS_AMX)
    inputs = [noise(m, depth, seed=m) for m in (ROWS if rows == "m" else [rows])]
    for x, y in results(tenon, model, inputs, *BLOCKS_AMX * HAS_AMX):
        assert_close(y, np.float32(in_255_steps(x, block) @ w), rtol=1e-5)


def test_a_prompt_takes_matrix_registers_and_a_token_vectors(tenon):
    model, _ = product_in_blocks(tenon, 4, 32, 1024, False)
    plans = tenon.call("compile", model, "--target", AMX, "--emit", "plan").stdout
    chosen = [line.split()[2] for line in plans.splitlines() if line.split()[:1] == ["chosen"]]
    assert chosen[-2:] == ["blocks_vnni", "blocks_amx"]


@pytest.mark.parametrize(("rows", "words"), [("m", 17), ("m", 3), (2, 16)])
def test_other_products_stay_in_vectors_and_do_not_demand_amx(tenon, rows, words):
    model, _ = product_of_bytes(tenon, 4 * words, 32, rows)
    assert "vpdpbusd" in assembly(tenon, model)
    assert "tmm" not in assembly(tenon, model)
    description = tenon.call("inspect", tenon.compile(model, 3, "--target", AMX)).stdout
    assert "x86-64-v4+vnni+bf16" in description
    assert AMX not in description


def test_a_product_in_matrix_registers_demands_amx(tenon):
    model, _ = product_of_bytes(tenon, 64, 32)
    assert AMX in tenon.call("inspect", tenon.compile(model, 3, "--target", AMX)).stdout
