"""Quantization is exact, so every integer must equal ONNX Runtime's or the reference's."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.support.command import assert_close
from tests.support.one_node import OneNode, agrees, integers, noise

f32 = np.float32


def scales(*shape):
    return np.abs(noise(*shape, seed=1)) / f32(8) + f32(0.01)


@pytest.mark.parametrize("name", ["UINT8", "INT16", "INT4", "UINT2"])
def test_blocks_that_do_not_divide_the_axis(tenon, name):
    dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name))
    options = {"opset": 25, "axis": -2, "block_size": 4, "reference": True}
    parameters = scales(2, 3, 5), integers(dtype, 0, 1, 2, 3, 5)
    agrees(tenon, "QuantizeLinear", (noise(2, 9, 5) * 9, *parameters), **options)
    agrees(tenon, "DequantizeLinear", (integers(dtype, 0, 3, 2, 9, 5), *parameters), **options)


def test_a_constant_scale_is_divided_by(tenon, level):
    scale = f32(0.3)
    halves = (np.arange(-140, 140, dtype=f32) + f32(0.5)) * scale
    x = np.concatenate([halves, np.nextafter(halves, f32(0)), f32([np.inf, -np.inf, 3e38])])
    node = OneNode(tenon, "QuantizeLinear", (x, scale, np.int8(3)), constants=[1, 2])
    expected = np.clip(np.rint(np.clip(x, -99, 99) / scale) + 3, -128, 127).astype(np.int8)
    assert_close(node.run(x, level=level)[0], expected)


def test_precision_rounds_the_quotient(tenon):
    run = x, scale, _ = noise(300) * 500, f32(0.3), np.int16(0)
    (y,) = OneNode(tenon, "QuantizeLinear", run, opset=23, precision=TensorProto.FLOAT16).run(*run)
    assert_close(y, np.rint(x.astype("f2") / scale.astype("f2")).astype("i2"))


def test_a_vector_of_scales_may_turn_out_to_be_one(tenon):
    runs = [(noise(2, 3, 4), scales(n), integers("u1", 99, 150, n)) for n in (3, 1)]
    node = OneNode(tenon, "QuantizeLinear", runs[0])
    node.agrees(*runs)
    assert "size 2 does not broadcast to 3" in node.refusal(noise(2, 3, 4), scales(2), runs[0][2])


def test_dynamic_ranges(tenon):
    runs = [[noise(5, 40)], [-np.abs(noise(1, 3))], [np.zeros((2, 2), f32)]]
    agrees(tenon, "DynamicQuantizeLinear", *runs, outputs=3)


def test_zero_points_by_row_and_by_column(tenon):
    a, b = integers("u1", 0, 255, 2, 5, 300), integers("i1", -128, 127, 300, 5)
    rows, columns = integers("u1", 0, 255, 5), integers("i1", -128, 127, 5)
    (y,) = OneNode(tenon, "MatMulInteger", (a, b, rows, columns)).run(a, b, rows, columns)
    assert_close(y, (a.astype("i4") - rows[:, None]) @ (b.astype("i4") - columns))


def test_requantized_products(tenon):
    x = integers("u1", 0, 255, 2, 4, 7, 6), f32(0.02), np.uint8(121)
    w = integers("u1", 0, 255, 6, 19), scales(19), integers("u1", 120, 130, 19)
    y = f32(0.3), np.uint8(101)
    agrees(tenon, "QLinearMatMul", (*x, *w, *y))
    w = integers("u1", 0, 255, 6, 2, 3, 2), scales(6), np.uint8(127)
    geometry = {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1]}
    agrees(tenon, "QLinearConv", (*x, *w, *y, integers("i4", -999, 999, 6)), **geometry)
    agrees(tenon, "ConvInteger", (x[0], w[0], x[2], w[2]), constants=[1, 3], **geometry)


def test_a_vector_times_columns_with_scales_of_their_own(tenon):
    x = integers("u1", 0, 255, 6), f32(0.02), np.uint8(121)
    w = integers("u1", 0, 255, 6, 19), scales(19), integers("u1", 120, 130, 19)
    agrees(tenon, "QLinearMatMul", (*x, *w, f32(0.3), np.uint8(101)))


@pytest.mark.parametrize("name", ["INT4", "UINT4", "INT2", "UINT2"])
@pytest.mark.parametrize("source", [np.float16, np.float32])
def test_floats_in_range_become_narrow_integers(tenon, source, name):
    """ONNX's own cases of these also have floats out of range, for which no result is defined."""
    code = getattr(TensorProto, name)
    info = ml_dtypes.iinfo(helper.tensor_dtype_to_np_dtype(code))
    x = np.arange(info.min, info.max + 1, 0.5).astype(source)
    (y,) = OneNode(tenon, "Cast", [x], opset=25, to=code).run(x)
    assert y.tolist() == np.trunc(x).tolist()
