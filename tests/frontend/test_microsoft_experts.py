"""Mixtures of experts, and the gates that ONNX Runtime fuses, against it."""

import json
import re
from functools import partial

import numpy as np
import pytest

from tests.support import one_node
from tests.support.command import ROOT, assert_close
from tests.support.one_node import OneNode, integers, noise

agrees = partial(one_node.agrees, microsoft=True)
Node = partial(OneNode, microsoft=True)

EXPERTS, HIDDEN, INNER = 5, 96, 32
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}


def tokens(*shape, hidden=HIDDEN):
    """The input and the router's scores."""
    return [noise(*shape, hidden), noise(int(np.prod(shape)), EXPERTS, seed=1)]


def layer(outputs, inputs, seed=2):
    return [noise(EXPERTS, outputs, inputs, seed=seed) / 8, noise(EXPERTS, outputs, seed=seed + 1)]


def mixture(tenon, operator, weights, example=None, **attributes):
    constants = [k for k, x in enumerate(weights, 2) if x is not None]
    inputs = [*(example or tokens(1)), *weights]
    return Node(tenon, operator, inputs, constants=constants, **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation_type": "relu", "k": 1},
        {"activation_type": "gelu", "k": 5, "normalize_routing_weights": 1},
        SWIGLU | {"k": 2, "swiglu_limit": 1.5, "activation_alpha": 1.7, "activation_beta": 1.0},
    ],
    ids=str,
)
def test_mixture(tenon, attributes):
    """The layers are no whole number of panels wide."""
    weights = layer(2 * 21 if "swiglu_fusion" in attributes else 21, 10) + layer(10, 21)
    runs = [tokens(*shape, hidden=10) + weights for shape in [(1, 1), (3, 13)]]
    runs[1][1][:4] = 0  # Ties.
    node = mixture(tenon, "MoE", weights, runs[0][:2], **attributes)
    node.agrees(*runs)
    assert node.run(*tokens(2, 0, hidden=10))[0].shape == (2, 0, 10)


def test_only_the_chosen_experts_are_counted(tenon):
    node = mixture(tenon, "MoE", layer(INNER, HIDDEN) + layer(HIDDEN, INNER), k=2)
    report = json.loads(tenon.call("inspect", node.path, "--json", "--dim", "x0.0=7").stdout)
    assert report["macs"] == 7 * 2 * 2 * HIDDEN * INNER


def test_check_sees_the_experts_run(tenon):
    report = tenon.call("check", ROOT / "tests/cases/field/ms_moe/model.onnx").stdout
    assert "verdict: agree" in report
    assert "never ran" not in report


def test_experts_that_are_inputs_in_the_older_shape(tenon):
    first, second = noise(EXPERTS, HIDDEN, INNER) / 8, noise(EXPERTS, INNER, HIDDEN) / 8
    agrees(tenon, "MoE", [*tokens(7), first, None, second], k=2, activation_type="silu")


@pytest.mark.parametrize("fusion", [0, 2])
def test_other_layouts_of_swiglu(tenon, fusion):
    """ONNX Runtime takes only the interleaved one on a CPU."""
    first, second = layer(2 * INNER, HIDDEN), layer(HIDDEN, INNER)
    interleaved = mixture(tenon, "MoE", first + second, k=2, **SWIGLU)
    gate, linear = ([x[:, k::2] for x in first] for k in (0, 1))
    joined = [np.concatenate(pair, axis=1) for pair in zip(gate, linear, strict=True)]
    weights = joined + second if fusion else gate + second + linear
    node = mixture(tenon, "MoE", weights, k=2, **SWIGLU | {"swiglu_fusion": fusion})
    assert_close(node.run(*tokens(9))[0], interleaved.run(*tokens(9))[0])


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


@pytest.mark.parametrize(
    ("name", "outputs", "activate"),
    [
        ("geglu", 2 * INNER, lambda x: gelu(x[:, ::2]) * x[:, 1::2]),
        ("relu2", INNER, lambda x: np.maximum(x, 0) ** 2),
    ],
)
def test_activations_that_onnx_runtime_lacks(tenon, name, outputs, activate):
    (x, logits), (w1, b1), (w2, b2) = tokens(9), layer(outputs, HIDDEN), layer(HIDDEN, INNER)
    attributes = {"activation_type": name, "swiglu_fusion": 1, "normalize_routing_weights": 1}
    (y,) = mixture(tenon, "MoE", [w1, b1, w2, b2], k=1, **attributes).run(x, logits)
    best = logits.argmax(axis=1)
    inner = activate(np.matvec(w1[best], x) + b1[best])
    assert_close(y, np.float32(np.matvec(w2[best], inner) + b2[best]))


def quantized(bits, block, has_zero_points, dtype=np.float32):
    weights, zero_points = [], []
    for outputs, inputs in (2 * INNER, HIDDEN), (HIDDEN, INNER):
        blocks = (EXPERTS, outputs, inputs // block) if block else (EXPERTS, outputs)
        weights += [
            integers(np.uint8, 0, 255, EXPERTS, outputs, inputs * bits // 8),
            dtype(noise(*blocks) / 2**bits / 2),
            dtype(noise(EXPERTS, outputs)),
        ]
        zero_points.append(integers(np.uint8, 0, 255, *blocks[:-1], -(-blocks[-1] * bits // 8)))
    return weights + [None] * 3 + zero_points * has_zero_points


def quantized_mixture(tenon, bits, block, has_zero_points, **attributes):
    attributes |= {"expert_weight_bits": bits, "k": 2} | ({"block_size": block} if block else {})
    return mixture(tenon, "QMoE", quantized(bits, block, has_zero_points), **SWIGLU, **attributes)


@pytest.mark.parametrize(
    ("bits", "block", "has_zero_points", "accuracy"),
    [(4, 16, 1, 0), (4, 32, 0, 4), (8, 32, 1, 0), (2, 0, 1, 0), (8, 0, 0, 0)],
)
def test_quantized_experts_stay_packed(tenon, bits, block, has_zero_points, accuracy):
    node = quantized_mixture(tenon, bits, block, has_zero_points, accuracy_level=accuracy)
    node.agrees(tokens(1), tokens(11))
    graph = tenon.call("compile", node.path, "--emit", "graph").stdout
    columns = re.findall(rf"matmul .* bits={bits} .*, (\d+)\]", graph)
    assert sorted(map(int, columns)) == [2 * INNER, HIDDEN]  # Of one expert.


def test_quantized_experts_that_are_unpacked_in_each_run(tenon):
    quantized_mixture(tenon, 4, 32, True).agrees(tokens(6), level=1)


def test_quantized_experts_in_float16(tenon):
    inputs = [np.float16(x) for x in tokens(6)]
    weights = quantized(4, 32, False, np.float16)
    half = mixture(tenon, "QMoE", weights, inputs, k=2, block_size=32, **SWIGLU)
    weights = [x if x is None or x.dtype == np.uint8 else np.float32(x) for x in weights]
    single = mixture(tenon, "QMoE", weights, k=2, block_size=32, **SWIGLU)
    assert_close(half.run(*inputs)[0], np.float16(single.run(*map(np.float32, inputs))[0]))


@pytest.mark.parametrize("normalizes", [0, 1])
def test_router_weights(tenon, normalizes):
    inputs = [*tokens(6), *quantized(4, 0, False), None, None, None, abs(noise(6, EXPERTS))]
    agrees(tenon, "QMoE", inputs, k=3, normalize_routing_weights=normalizes, **SWIGLU)


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ({"k": 6}, "k is 6, but there are only 5 experts"),
        ({"block_size": 16}, "fc1_scales has 192 elements for each expert, not 64 by 6"),
        ({"swiglu_fusion": 0}, "a gated activation needs"),
        ({"quant_type": "fp4"}, "export them as integers"),
        ({"weights_prepacked": 1}, "weights_prepacked=0"),
        ({"use_sparse_mixer": 1}, "'use_sparse_mixer'"),
    ],
)
def test_refusals(tenon, attributes, words):
    attributes = SWIGLU | {"k": 2, "block_size": 32} | attributes
    node = mixture(tenon, "QMoE", quantized(4, 32, False), **attributes)
    assert words in node.refusal(*tokens(3))


# ---- Gates


def test_gated_add(tenon):
    agrees(tenon, "GatedAdd", [noise(2, 3, 20), noise(2, 3, 20, seed=1), noise(2, 3, 1, seed=2)])


@pytest.mark.parametrize("attributes", [{}, {"activation": "sigmoid", "epsilon": 0.1}], ids=str)
def test_gated_normalization(tenon, attributes):
    inputs = [noise(2, 3, 60) / 100, noise(20, seed=1), noise(2, 3, 60, seed=2)]
    agrees(tenon, "GatedRMSNorm", inputs, **attributes)


def test_linear_attention_gate(tenon):
    inputs = [noise(2, 3, 5) * 40, noise(5, seed=1), noise(5, seed=2), noise(2, 3, 5, seed=3)]
    agrees(tenon, "LinearAttentionGate", inputs, outputs=2)
