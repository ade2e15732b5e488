"""What skl2onnx, tf2onnx and older converters write beyond today's ONNX, against ONNX Runtime."""

from functools import partial

import numpy as np
import onnx
import pytest

from tests.support import one_node
from tests.support.command import assert_close
from tests.support.one_node import OneNode, integers, noise

agrees = partial(one_node.agrees, microsoft=True)


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("Affine", {"alpha": 0.3, "beta": -2.0}),
        ("ScaledTanh", {"alpha": 0.3, "beta": -2.0}),
        ("ParametricSoftplus", {"alpha": 0.3, "beta": -2.0}),
        ("Scale", {"scale": 0.3}),
        ("ImageScaler", {"scale": 0.3, "bias": [1.0, -2.0, 0.5]}),
        ("Crop", {"border": [1, 2, 3, 0]}),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [2, 4]}),
        ("MeanVarianceNormalization", {"across_channels": 0, "normalize_variance": 1}),
        ("MeanVarianceNormalization", {"across_channels": 1, "normalize_variance": 0}),
    ],
)
def test_retired(tenon, operator, attributes):
    runs = [noise(2, 3, 5, 7)], [noise(1, 3, 4, 5)]
    one_node.agrees(tenon, operator, *runs, opset=7, **attributes)


def test_a_crop_must_fit(tenon):
    x = noise(1, 1, 4, 4)
    node = OneNode(tenon, "Crop", [x], opset=7, border=[1, 2, 0, 0], scale=[3, 3])
    assert "does not fit dimension 2, which is 4" in node.refusal(x)


def test_dynamic_slice(tenon):
    inputs = [noise(4, 5), np.array([1]), np.array([-1]), np.array([1])]
    one_node.agrees(tenon, "DynamicSlice", inputs, opset=9, constants=[1, 2, 3])


@pytest.mark.parametrize(
    ("operator", "inputs", "options"),
    [
        ("ExpandDims", [noise(3, 4), np.int32(-2)], {}),
        ("GatherND", [noise(3, 4), np.int32([[2, 1], [0, 3]])], {"constants": [1]}),
        ("GridSample", [noise(1, 2, 4, 5), noise(1, 3, 2, 2)], {"constants": [1]}),
        ("MatMulInteger16", [integers(np.int16, -999, 999, 5, 5)] * 2, {}),
        ("Pad", [noise(3, 4), np.array([1, 0, 2, 1]), noise(1)], {}),
        ("Range", [np.int32(2), np.int32(7)], {}),
        ("Range", [np.float32(2), np.float32(-3), np.float32(-0.75)], {}),
        ("TransposeMatMul", [noise(4, 3), noise(4, 5)], {"transA": 1, "alpha": 0.5}),
        ("Trilu", [noise(2, 4, 5), np.int64(1)], {"upper": 0}),
        ("UnfoldTensor", [noise(2, 9, 3)], {"dim": 1, "size": 4, "step": 2}),
        ("Unique", [np.float32([2, 1, 1, 3, 2, 2])], {"outputs": 3}),
    ],
)
def test_variants_of_standard_operators(tenon, operator, inputs, options):
    agrees(tenon, operator, inputs, **options)


@pytest.mark.parametrize("constants", [[], [1, 3]])
def test_transposed_convolution_with_dynamic_pads(tenon, constants):
    x, w = noise(2, 3, 4, 5), noise(3, 4, 3, 4, seed=1)
    runs = [[x, w, np.array(pads), noise(4)] for pads in ([0, 0, 0, 0], [0, 1, 1, 1], [3, 4, 0, 2])]
    agrees(tenon, "ConvTransposeWithDynamicPads", *runs, constants=constants, strides=[2, 2])


@pytest.mark.parametrize("constants", [[], [1]])
def test_a_negative_pad_extends_a_transposed_convolution(tenon, constants):
    inputs = [noise(1, 3, 4), noise(3, 2, 3, seed=1), np.array([0, 0])]
    options = {"microsoft": True, "constants": constants, "strides": [2]}
    node = OneNode(tenon, "ConvTransposeWithDynamicPads", inputs, **options)
    wanted = np.pad(node.run(*inputs)[0], [(0, 0), (0, 0), (3, 1)])
    assert_close(node.run(*inputs[:2], np.array([-3, -1]))[0], wanted)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_crop_and_resize(tenon, mode):
    boxes = np.float32([[0, 0, 1, 1], [0.9, 0.8, 0.1, 0.3], [-0.3, 0.2, 0.7, 1.4], [np.nan] * 4])
    x, images = noise(2, 3, 6, 8), np.int32([1, 0, 1, 0])
    runs = [[x, boxes, images, np.int32(size)] for size in ([3, 7], [1, 4], [11, 1])]
    for constants in [], [0]:  # With few channels that are known, they stay in front.
        agrees(
            tenon, "CropAndResize", *runs, mode=mode, extrapolation_value=9.0, constants=constants
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distances(tenon, dtype):
    x, y = noise(5, 7).astype(dtype), noise(19, 7, seed=1).astype(dtype)
    agrees(tenon, "CDist", [x, y], [x[:1, :2], y[:, :2]], metric="sqeuclidean")
    # Far from the origin, where a product in float32 would leave no digit of the nearest.
    x, y = x + 1000, np.concatenate([x + 0.01, y]) + 1000
    node = OneNode(tenon, "CDist", [x, y], microsoft=True, constants=[1], metric="euclidean")
    assert_close(node.run(x, y)[0], np.linalg.norm(x[:, None] - y, axis=-1))


def test_time_warping(tenon):
    with_ties, with_nan = integers(np.float32, 0, 2, 1, 9, 14), noise(1, 6, 7)
    with_nan[0, 2, 3] = np.nan
    runs = noise(1, 20, 50), noise(1, 7, 1), noise(1, 1, 1), with_ties, with_nan
    agrees(tenon, "DynamicTimeWarping", *([x] for x in runs))


@pytest.mark.parametrize("operator", ["MemcpyFromHost", "MemcpyToHost"])
def test_copies_between_devices(tenon, operator):
    x = noise(2, 3)
    assert_close(OneNode(tenon, operator, [x]).run(x)[0], x)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, np.float64, object])
def test_murmur_hash(tenon, dtype):
    texts = ["žluťoučký kůň"[:size] for size in range(14)]
    x = np.array(texts if dtype is object else noise(21) * 1e8).astype(dtype)
    agrees(tenon, "MurmurHash3", [x], seed=-5, positive=int(dtype is np.int64))


def test_classifiers_with_one_class(tenon):
    x = noise(3, 2)
    model = {"coefficients": [1.0, 2.0], "classlabels_strings": ["only"], "outputs": 2}
    for operator, offset in ("LinearClassifier", "intercepts"), ("SVMClassifier", "rho"):
        labels, scores = OneNode(tenon, operator, [x], ml_opset=1, **model, **{offset: [3.0]}).run(
            x
        )
        assert labels.tolist() == ["only"] * 3
        assert_close(scores, x @ np.float32([[1], [2]]) + 3)


@pytest.mark.parametrize(
    ("operator", "options"),
    [
        ("MaxPool", {"outputs": 2}),
        ("MaxPool", {"ceil_mode": 1}),
        ("LpPool", {}),
        ("AveragePool", {}),
        ("AveragePool", {"count_include_pad": 1, "pads": [1, 0, 0, 0]}),
        ("AveragePool", {"count_include_pad": 1, "opset": 17}),
    ],
)
def test_a_window_larger_than_its_input(tenon, operator, options):
    runs = [[noise(2, 3, *size)] for size in ([9, 7], [3, 2], [4, 1], [2, 3])]
    one_node.agrees(tenon, operator, *runs, kernel_shape=[5, 3], strides=[3, 3], **options)


def test_a_window_far_larger_than_its_input_is_refused(tenon):
    x = noise(1, 1, 2)
    node = OneNode(tenon, "MaxPool", [x], kernel_shape=[6], strides=[2])
    assert "the kernel spans 6 elements, but the padded input has only 2" in node.refusal(x)


def test_a_domain_that_is_not_imported(tenon):
    # The function has the model's Softmax, which works on all the axes from 1 on.
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 11, "local": 1]>
        g (float[n, 2, 3] x) => (float[n, 2, 3] y) {
            bits = ai.onnx.ml.Binarizer(x)
            y = local.f(bits)
        }
        <domain: "local", opset_import: ["com.microsoft": 1]>
        f (a) => (b) { b = Softmax(a) }
    """)
    x = noise(4, 2, 3)
    powers = np.exp(np.float32(x > 0))
    assert_close(tenon.run(tenon.save(model), x=x)[0], powers / powers.sum((1, 2), keepdims=True))
