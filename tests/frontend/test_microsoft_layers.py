"""ONNX Runtime's fused layers, against it."""

from functools import partial

import numpy as np
import pytest

from tests.support import one_node
from tests.support.one_node import OneNode, integers, noise

agrees = partial(one_node.agrees, microsoft=True)


@pytest.mark.parametrize(
    ("operator", "bias", "attributes"),
    [
        ("Gelu", [], {}),
        ("BiasGelu", [noise(7)], {}),
        ("FastGelu", [], {}),
        ("FastGelu", [noise(7)], {}),
        ("QuickGelu", [], {}),
        ("QuickGelu", [], {"alpha": 0.5}),
    ],
)
def test_gelu(tenon, operator, bias, attributes):
    agrees(tenon, operator, [2 * noise(3, 5, 7), *bias], **attributes)


@pytest.mark.parametrize(
    ("operator", "vectors"),
    [("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)],
)
def test_skip_normalization(tenon, operator, vectors):
    x, rows = noise(2, 3, 20), [noise(20, seed=k) for k in range(vectors)]
    runs = [[x, noise(batch, 3, 20, seed=5), *rows] for batch in (2, 1)]
    agrees(tenon, operator, *runs, outputs=4, epsilon=0.1)
    agrees(tenon, operator, [x / 1000, noise(3, 20, seed=5) / 1000, rows[0]])


def test_skip_normalization_gives_its_statistics(tenon):
    inputs = [noise(2, 3, 20), noise(2, 3, 20, seed=1), noise(20)]
    node = OneNode(tenon, "SkipLayerNormalization", inputs, microsoft=True, outputs=3)
    _, mean, inverse = node.run(*inputs)
    total = inputs[0] + inputs[1]
    np.testing.assert_allclose(mean, total.mean(-1, keepdims=True), atol=1e-6)
    np.testing.assert_allclose(inverse, 1 / total.std(-1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("axis", [-1, 1])
def test_simplified_normalization(tenon, axis):
    x = noise(2, 3, 20) + 1
    inputs = [x, noise(*x.shape[axis:], seed=1)]
    one_node.agrees(
        tenon, "SimplifiedLayerNormalization", inputs, outputs=2, axis=axis, epsilon=0.1
    )


@pytest.mark.parametrize("positions", [None, 1, 3])
def test_embed_normalization(tenon, positions):
    ids = partial(integers, np.int32, 0)
    words, places, segments = (noise(rows, 12, seed=rows) for rows in (30, 9, 2))
    inputs = [ids(29, 3, 5), None, words, places, None, noise(12), noise(12, seed=1)]
    if positions:
        inputs[1], inputs[4] = ids(1, 3, 5), segments
        inputs += [np.int32(np.arange(5) < [[5], [2], [1]]), ids(8, positions, 5)]
    tables = [k for k in range(2, 7) if inputs[k] is not None]
    agrees(tenon, "EmbedLayerNormalization", inputs, outputs=3, constants=tables)


def test_quantized_embed_normalization(tenon):
    ids = [integers(np.int32, 0, rows - 1, 3, 4) for rows in (9, 2)]
    tables = [integers(np.uint8, 0, 255, *shape) for shape in [(9, 8), (6, 8), (2, 8), [8], [8]]]
    mask = np.int32(np.arange(4) < [[4], [1], [3]])
    inputs = [
        *ids,
        *tables,
        mask,
        *np.float32([1, 2, 3, 4, 5]) / 100,
        *np.uint8([9, 200, 70, 5, 128]),
    ]
    agrees(
        tenon, "QEmbedLayerNormalization", inputs, outputs=2, constants=range(2, 7), epsilon=1e-3
    )


@pytest.mark.parametrize(
    ("left", "right", "attributes"),
    [
        ((2, 3, 4), (4, 5), {"alpha": 0.5}),
        ((2, 4, 3), (2, 5, 4), {"transA": 1, "transB": 1}),
        ((3, 2, 6, 4), (5, 2, 6, 4), {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
        ((4, 2, 3), (2, 4, 5), {"transBatchA": 1, "transA": 1}),
        ((4,), (5, 4), {"transA": 1, "transB": 1}),
    ],
)
def test_fused_matmul(tenon, left, right, attributes):
    agrees(tenon, "FusedMatMul", [noise(*left), noise(*right, seed=1)], **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation": "Relu", "alpha": 0.5, "beta": 2.0},
        {"activation": "LeakyRelu", "activation_alpha": 0.3},
        {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4},
        {"activation": "Selu", "activation_alpha": 0.3, "activation_gamma": 1.4},
        {"activation": "ScaledTanh", "activation_alpha": 0.3, "activation_beta": 1.4},
        {"activation": "ParametricSoftplus", "activation_alpha": 0.3, "activation_beta": 1.4},
    ],
)
def test_fused_gemm(tenon, attributes):
    agrees(tenon, "FusedGemm", [noise(3, 4), noise(5, 4, seed=1), noise(5)], transB=1, **attributes)


@pytest.mark.parametrize(
    ("activation", "parameters", "adds"),
    [
        ("Relu", None, True),
        ("Tanh", None, False),
        ("HardSwish", [0.5], True),
        ("LeakyRelu", [0.3], False),
        ("HardSigmoid", [0.3, 0.4], False),
        ("Clip", [-1.0, 2.0], True),
    ],
)
def test_fused_conv(tenon, activation, parameters, adds):
    inputs = [noise(2, 4, 5, 6), noise(6, 2, 3, 3, seed=1), noise(6)] + [noise(2, 6, 5, 6)] * adds
    attributes = {"activation": activation, "activation_params": parameters, "pads": [1] * 4}
    agrees(tenon, "FusedConv", inputs, constants=[1, 2], group=2, **attributes)


def test_an_unknown_activation_is_refused(tenon):
    inputs = [noise(3, 3), noise(3, 3)]
    node = OneNode(tenon, "FusedGemm", inputs, microsoft=True, activation="Cube")
    assert "'Cube'" in node.refusal(*inputs)
