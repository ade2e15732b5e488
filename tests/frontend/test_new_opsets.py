"""What opsets 27 to 29 added, and changed in older operators."""

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.support.command import assert_close
from tests.support.one_node import OneNode, agrees, integers, noise


def result(tenon, operator, *inputs, opset=29, **attributes):
    return OneNode(tenon, operator, inputs, opset=opset, **attributes).run(*inputs)[0]


def test_floats_have_a_floored_remainder(tenon):
    x = np.float32([0, -0.0, 4, -4, 5.5, -5.5, np.inf, -np.inf, np.nan])
    with np.errstate(invalid="ignore"):
        expected = np.mod(x[:, None], x)
    actual = result(tenon, "Mod", x[:, None], x, opset=28)
    assert_close(actual, expected)
    zeros = expected == 0
    assert_close(np.signbit(actual[zeros]), np.signbit(expected[zeros]))


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
@pytest.mark.parametrize(
    ("direction", "shift"), [("LEFT", np.left_shift), ("RIGHT", np.right_shift)]
)
def test_signed_shifts(tenon, dtype, direction, shift):
    info = np.iinfo(dtype)
    x = np.array([[info.min], [-5], [-1], [0], [5], [info.max]], dtype)
    amounts = np.array([-1, 0, 1, info.bits - 1, info.bits], dtype)
    actual = result(tenon, "BitShift", x, amounts, opset=28, direction=direction)
    assert_close(actual, shift(x, amounts))


def test_space_to_depth_by_channel(tenon):
    x = noise(2, 3, 4, 6)
    expected = x.reshape(2, 3, 2, 2, 3, 2).transpose(0, 1, 3, 5, 2, 4).reshape(2, 12, 2, 3)
    assert_close(result(tenon, "SpaceToDepth", x, opset=28, blocksize=2, mode="CRD"), expected)


def test_a_range_of_halves_is_computed_in_float32(tenon):
    actual = result(tenon, "Range", *np.float16([2040, 2060, 1]), opset=27, stash_type=1)
    assert_close(actual, np.arange(2040, 2060).astype(np.float16), rtol=0)


def test_hamming_has_new_coefficients(tenon):
    size = np.int64(9)
    assert_close(result(tenon, "HammingWindow", size, periodic=0), np.float32(np.hamming(size)))
    hann = result(tenon, "HammingWindow", size, periodic=0, alpha=0.5, beta=0.5)
    assert_close(hann, np.float32(np.hanning(size)))


def test_gemm_takes_a_vector_or_a_batch(tenon):
    w, bias, vector, batch = noise(4, 5), noise(5), noise(4), noise(2, 4, 3)
    assert_close(result(tenon, "Gemm", vector, w, bias, transA=1), vector @ w + bias)
    assert_close(result(tenon, "Gemm", batch, w, bias, transA=1), batch.swapaxes(1, 2) @ w + bias)


def test_normalization_takes_an_epsilon(tenon):
    x = noise(7)
    actual = result(tenon, "MeanVarianceNormalization", x, axes=[0], epsilon=0.5)
    assert_close(actual, (x - x.mean()) / (x.std() + 0.5))


def test_an_opset_beyond_the_newest_is_refused(tenon):
    node = OneNode(tenon, "Relu", [noise(2)], opset=30)
    assert "opset 30 is not supported; the newest is 29" in node.refusal(noise(2))


def test_a_classical_opset_beyond_the_newest_is_refused(tenon):
    model = tenon.model("""<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 6]>
        g (float[2] x) => (y) { y = ai.onnx.ml.Binarizer(x) }""")
    assert "not in opset 6" in tenon.refusal("compile", model, "-o", "model.tenon")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("operator", "function"), [("Log1p", np.log1p), ("Expm1", np.expm1)])
def test_digits_near_zero_are_kept(tenon, operator, function, dtype):
    x = np.geomspace(np.finfo(dtype).tiny, 0.9, 200, dtype=dtype) * dtype([[1], [-1]])
    assert_close(result(tenon, operator, x), function(x), rtol=4 * np.finfo(dtype).eps, atol=0)


@pytest.mark.parametrize("operator", ["SwiGLU", "GeGLU"])
def test_a_gate_is_not_broadcast(tenon, operator):
    inputs = noise(2, 3), noise(1, 3)
    assert "is 1, but must be 2" in OneNode(tenon, operator, inputs, opset=29).refusal(*inputs)


@pytest.mark.parametrize("axis", [0, -1])
def test_log_cum_sum_exp_over_any_range(tenon, axis):
    x = noise(5, 133) * np.float32([[1], [1e4], [1], [1], [1]])
    x[2] = -60
    x[2, 0] = 0
    x[3, :40], x[3, 70:72], x[4, 90] = -np.inf, np.inf, np.nan
    node = OneNode(tenon, "LogCumSumExp", [x], opset=29, axis=axis)
    for given in x, x[:1, :1], x[:, :0], x[:4, :64]:
        given = given.T if axis == 0 else given
        with np.errstate(invalid="ignore"):
            expected = np.float32(np.logaddexp.accumulate(np.float64(given), axis))
        assert_close(node.run(given)[0], expected, rtol=1e-5, atol=1e-30)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64, np.float32, np.float64])
@pytest.mark.filterwarnings("ignore:overflow")
def test_a_scattered_mean_does_not_overflow(tenon, dtype):
    info = (np.iinfo if np.issubdtype(dtype, np.integer) else np.finfo)(dtype)
    data = np.array([info.max, info.min, info.min, 7, 3], dtype)
    updates = np.array([info.max, info.max - 1, info.min, info.min + 1, info.max, 2, 2], dtype)
    inputs = [data, np.int32([0, 0, 1, -4, 2, 3, 3]), updates]
    agrees(tenon, "ScatterElements", inputs, opset=29, reduction="mean", reference=True)


@pytest.mark.parametrize("reduction", ["add", "mean"])
def test_an_empty_index_tuple_addresses_the_whole_tensor(tenon, reduction):
    inputs = [noise(2, 3), np.zeros((4, 0), np.int64), noise(4, 2, 3, seed=1)]
    agrees(tenon, "ScatterND", inputs, opset=29, reduction=reduction, reference=True)


@pytest.mark.parametrize("name", ["FLOAT6E2M3", "FLOAT6E3M2"])
def test_six_bit_floats(tenon, name):
    code = getattr(onnx.TensorProto, name)
    dtype = helper.tensor_dtype_to_np_dtype(code)
    x = np.float32([*np.arange(-33, 33, 1 / 32), np.inf, -np.inf, np.nan, -0.0, 1])
    assert_close(result(tenon, "Cast", x, to=code).view(np.uint8), x.astype(dtype).view(np.uint8))
    every = np.arange(1, 64, dtype=np.uint8).view(dtype)
    expected = every.astype(np.float32) / 2
    assert_close(result(tenon, "DequantizeLinear", every, np.float32(0.5)), expected, 0, 0)

    node = OneNode(tenon, "Cast", [every], opset=28, constants=[0], to=1)
    model = onnx.load(node.path)
    model.graph.initializer[0].CopyFrom(helper.make_tensor("x0", code, every.shape, every))
    assert model.graph.initializer[0].int32_data
    assert_close(tenon.run(tenon.save(model))[0], expected * 2, 0, 0)


@pytest.mark.parametrize(("precision", "element"), [(1, "float"), (10, "float16"), (11, "double")])
def test_flex_attention_reads_the_graph_around_it(tenon, precision, element):
    signature = f"({element}[b, h, m, n] x) => ({element}[b, h, m, n] z)"
    model = tenon.model(f"""<ir_version: 14, opset_import: ["": 29, "ai.onnx.preview": 1]>
        g (float[b, 4, m, 8] q, float[b, 2, n, 8] k, float[b, 2, n, 5] v, float[m, n] bias)
        => (y) {{
          y = ai.onnx.preview.FlexAttention<softmax_precision = {precision},
            score_mod = s {signature} {{ c = CastLike(bias, x) z = Add(x, c) }},
            prob_mod = p {signature} {{ z = Mul(x, x) }}>(q, k, v) }}""")
    q, k, v = noise(2, 4, 7, 8), noise(2, 2, 9, 8, seed=1), noise(2, 2, 9, 5, seed=2)
    bias = np.where(np.tri(7, 9), np.float16(noise(7, 9)), -np.inf).astype(np.float32)
    powers = np.exp(q @ k.repeat(2, 1).swapaxes(2, 3) / np.float32(np.sqrt(8)) + bias)
    expected = (powers / powers.sum(-1, keepdims=True)) ** 2 @ v.repeat(2, 1)
    assert_close(tenon.run(model, q=q, k=k, v=v, bias=bias)[0], expected)


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("constants", [(), (1, 3)])
def test_each_row_meets_only_its_groups(tenon, transposed, constants):
    w, bias = noise(6, 40, 300, seed=1), noise(6, 300, seed=2)
    w[5] = np.nan
    given = np.ascontiguousarray(w.swapaxes(1, 2)) if transposed else w
    runs = [
        [noise(rows, 40), given, integers(np.int64, 0, 4, rows, choices), bias]
        for rows, choices in [(1, 2), (50, 3), (0, 2), (3, 0)]
    ]
    node = OneNode(
        tenon, "GroupedMatMul", runs[0], opset=29, constants=constants, transB=transposed
    )
    for x, _, chosen, _ in runs:
        expected = np.einsum("mk,mskn->msn", x, w[chosen]) + bias[chosen]
        assert_close(node.run(x, given, chosen, bias)[0], expected)
    for wrong in -1, 6:
        message = node.refusal(noise(1, 40), given, np.int64([[0, wrong]]), bias)
        assert f"an index is {wrong}, but must be from 0 to 5" in message
