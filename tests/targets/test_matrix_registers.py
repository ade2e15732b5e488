"""Products in AMX's registers, against numpy. A CPU without them only compiles that code."""

from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

from tests.support.command import assert_close
from tests.support.one_node import integers, noise
from tests.support.runtime import Session

AMX = "x86-64-v4+amx"
HAS_AMX = "amx_bf16" in Path("/proc/cpuinfo").read_text().split()
BF16 = "--precision", "bf16"
# The planner would leave the smallest of these products in vectors.
INT8_AMX, BF16_AMX = ("--plan", "u8s8_amx"), ("--plan", "bf16_amx")
ROWS = 0, 1, 2, 3, 15, 16, 17, 32, 33, 48, 49, 131, 700
# Words of a row, and columns: whole registers, shorter steps, half a tile, a lone panel.
SIZES = [(16, 32), (48, 53), (20, 37), (7, 9), (4, 16), (330, 100)]


def assembly(tenon, model, *flags):
    return tenon.call("compile", model, "--target", AMX, "--emit", "asm", *flags).stdout


def results(tenon, model, inputs, *flags):
    artifact = tenon.compile(model, 3, "--target" if HAS_AMX else "--tune", AMX, *flags)
    with Session(artifact, threads=1) as one, Session(artifact, threads=3) as three:
        for x in inputs:
            (y,) = one.run({"x": x})
            np.testing.assert_array_equal(y, *three.run({"x": x}))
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
