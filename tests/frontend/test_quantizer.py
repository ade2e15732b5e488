"""What ONNX Runtime's quantizers write for recurrent layers, codebooks and channels-last images."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from tests.support.command import assert_close
from tests.support.one_node import OneNode, agrees, integers, noise


def quantized_lstm(directions, dtype, per_channel):
    """Its inputs from W to R_zero_point."""
    limits, shape = np.iinfo(dtype), (directions, 20) if per_channel else (directions,)
    # Without VNNI, ONNX Runtime's sums saturate on weights of more than 7 bits.
    w, r = (integers(dtype, limits.min // 2, limits.max // 2, directions, k, 20) for k in (6, 5))
    zero = np.full(shape, 60 * (dtype == np.uint8), dtype)
    scales = [np.float32(0.01 + abs(noise(*shape, seed=k)) / 200) for k in range(2)]
    return [w, r, noise(directions, 40) / 4], [scales[0], zero, scales[1], zero]


@pytest.mark.parametrize(
    ("direction", "dtype", "per_channel", "lengths", "skipped"),
    [
        ("forward", np.uint8, False, None, []),
        ("bidirectional", np.int8, True, None, []),
        ("bidirectional", np.int8, False, [2, 4, 1], []),
        ("reverse", np.uint8, True, [3, 5, 1], [0]),
    ],
)
def test_dynamically_quantized_lstm(tenon, direction, dtype, per_channel, lengths, skipped):
    count = 1 + (direction == "bidirectional")
    weights, parameters = quantized_lstm(count, dtype, per_channel)
    x = noise(5, 3, 6) * np.float32([1, 1, 1, 1, 3])[:, None, None]
    states = [noise(count, 3, 5, seed=k) / 2 for k in (1, 2)]
    inputs = [x, *weights, lengths and np.int32(lengths), *states, noise(count, 15), *parameters]
    node = OneNode(
        tenon,
        "DynamicQuantizeLSTM",
        inputs,
        microsoft=True,
        constants=[1, 2, 3, *range(7, 12)],
        outputs=3,
        skipped=skipped,
        hidden_size=5,
        direction=direction,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Each of its threads takes the range of its own rows.
    peer = onnxruntime.InferenceSession(str(node.path), options)
    wanted = peer.run(None, {port.name: inputs[int(port.name[1:])] for port in peer.get_inputs()})
    for actual, expected in zip(node.run(*inputs), wanted, strict=True):
        assert_close(actual, expected)


def coded_weights(depth, columns, block):
    count = depth * columns
    return [integers(np.uint8, 0, 255, -(-count // 2)), abs(noise(-(-count // block))) / 4]


@pytest.mark.parametrize(
    ("depth", "columns", "block", "attributes", "is_packed"),
    [
        (128, 37, 64, {"quant_type": 1}, True),
        (96, 20, 64, {"quant_type": 0}, True),  # Blocks run on from one column into the next.
        (37, 5, 16, {"quant_type": 1}, False),
    ],
)
def test_bnb4(tenon, depth, columns, block, attributes, is_packed):
    weights = coded_weights(depth, columns, block)
    runs = [[noise(*rows, depth), *weights] for rows in ([1, 1], [2, 19])]
    sizes = {"K": depth, "N": columns, "block_size": block}
    node = OneNode(
        tenon, "MatMulBnb4", runs[0], microsoft=True, constants=[1, 2], **sizes | attributes
    )
    node.agrees(*runs)
    assert ("bits=4" in tenon.call("compile", node.path, "--emit", "graph").stdout) == is_packed


def test_bnb4_without_its_transpose(tenon):
    inputs = [np.eye(16, dtype=np.float32), *coded_weights(16, 16, 16)]
    options = {"microsoft": True, "K": 16, "N": 16, "block_size": 16, "quant_type": 1}
    usual, other = (OneNode(tenon, "MatMulBnb4", inputs, transB=k, **options) for k in (1, 0))
    usual.agrees(inputs)
    assert_close(other.run(*inputs)[0], usual.run(*inputs)[0].T)


@pytest.mark.parametrize("tune", ["x86-64-v2", "x86-64-v3", "x86-64-v4"])
def test_products_of_one_input_keep_their_codebooks(tenon, tune):
    nodes = [
        helper.make_node(
            "MatMulBnb4",
            ["x", "w", "s"],
            [f"y{k}"],
            domain="com.microsoft",
            K=64,
            N=48,
            block_size=32,
            quant_type=k,
        )
        for k in range(2)
    ]
    graph = helper.make_graph(
        nodes,
        "siblings",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 64])],
        [helper.make_empty_tensor_value_info(node.output[0]) for node in nodes],
        [
            numpy_helper.from_array(*each)
            for each in zip(coded_weights(64, 48, 32), "ws", strict=True)
        ],
    )
    opsets = [helper.make_opsetid("com.microsoft", 1)]
    path = tenon.save(helper.make_model(graph, opset_imports=opsets, ir_version=10))
    artifact = tenon.compile(path, 3, "--tune", tune)
    for x in noise(1, 64), noise(21, 64):
        wanted = onnxruntime.InferenceSession(str(path)).run(None, {"x": x})
        for actual, expected in zip(tenon.run(artifact, x=x), wanted, strict=True):
            assert_close(actual, expected)


def test_convolution_with_channels_last(tenon):
    x, w = integers(np.uint8, 0, 255, 2, 5, 6, 4), integers(np.int8, -60, 60, 6, 2, 3, 3)
    scales = np.float32([1, 2, 3, 4, 5, 6]) / 917
    inputs = [
        x,
        np.float32(0.02),
        np.uint8(99),
        w,
        scales,
        np.int8(0),
        np.float32(0.013),
        np.uint8(120),
    ]
    options = {"channels_last": 1, "group": 2, "pads": [1, 0, 1, 1]}
    agrees(tenon, "QLinearConv", inputs, microsoft=True, constants=range(1, 8), **options)


def test_pool_with_channels_last(tenon):
    x = integers(np.int8, -128, 127, 2, 7, 6, 5)
    options = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
    agrees(tenon, "NhwcMaxPool", [x], microsoft=True, **options)
