"""ONNX Runtime's attention operators, against it."""

from functools import partial

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.support import one_node
from tests.support.command import assert_close
from tests.support.one_node import OneNode, integers, noise

agrees = partial(one_node.agrees, microsoft=True)
Node = partial(OneNode, microsoft=True)


def masks(keys):
    """For 2 rows of 3 queries."""
    return {
        "ends": np.int32([keys, 2]),
        "ends and starts": np.int32([keys, 2, 1, 0]),
        "keys": np.int32(np.arange(keys) != [[1], [2]]),
        "pairs": integers(np.int32, 0, 2, 2, 3, keys),
    }


def self_attention(mask=None, past=None, bias=None, columns=48):
    return [noise(2, 3, 10), noise(10, columns, seed=1) / 3, noise(columns), mask, past, bias]


@pytest.mark.parametrize("mask", ["ends", "ends and starts", "pairs"])
def test_attention_masks(tenon, mask):
    agrees(tenon, "Attention", self_attention(masks(3)[mask]), num_heads=2, mask_filter_value=-3.0)


@pytest.mark.parametrize("causal", [0, 1])
def test_attention_after_a_past(tenon, causal):
    runs = [self_attention(masks(3 + n)["keys"], noise(2, 2, 2, n, 8)) for n in (4, 0)]
    agrees(tenon, "Attention", *runs, outputs=2, num_heads=2, unidirectional=causal, scale=0.2)


def test_attention_with_a_bias_and_wider_values(tenon):
    runs = [self_attention(bias=noise(rows, 2, 3, 3), columns=40) for rows in (2, 1)]
    agrees(tenon, "Attention", *runs, num_heads=2, qkv_hidden_sizes=[8, 8, 24])


@pytest.mark.parametrize(("dtype", "shape"), [(np.int8, ()), (np.uint8, (48,))])
def test_quantized_attention(tenon, dtype, shape):
    x, weights = integers(np.uint8, 0, 255, 2, 3, 10), integers(dtype, 0, 60, 10, 48)
    scales = [np.float32(0.01), np.float32(0.01 + abs(noise(*shape)) / 100)]
    zeros = [np.uint8(120), integers(dtype, 25, 35, *shape)]
    inputs = [x, weights, noise(48), *scales, masks(7)["keys"], *zeros, noise(2, 2, 2, 4, 8)]
    agrees(tenon, "QAttention", inputs, outputs=2, num_heads=2, unidirectional=1)


@pytest.mark.parametrize("mask", ["ends", "pairs"])
def test_multi_head_attention_across_sequences(tenon, mask):
    parts = [noise(2, 3, 16), noise(2, 5, 16, seed=1), noise(2, 5, 24, seed=2)]
    inputs = [*parts, noise(56), masks(5)[mask], noise(1, 2, 3, 5)]
    agrees(tenon, "MultiHeadAttention", inputs, num_heads=2)


def test_multi_head_attention_with_keys_in_heads(tenon):
    inputs = [noise(2, 3, 16), noise(2, 2, 5, 8, seed=1), noise(2, 2, 5, 8, seed=2), noise(48)]
    agrees(tenon, "MultiHeadAttention", inputs, num_heads=2, scale=0.5)


def test_multi_head_attention_after_a_past(tenon):
    runs = [
        [noise(2, new, 16, seed=k) for k in range(3)]
        + [None] * 3
        + [noise(2, 2, past, 8, seed=k) for k in (3, 4)]
        for new, past in [(3, 4), (1, 5), (3, 0)]
    ]
    agrees(tenon, "MultiHeadAttention", *runs, outputs=3, num_heads=2, unidirectional=1)


@pytest.mark.parametrize(
    ("shape", "positions", "pairs", "attributes"),
    [
        ((2, 3, 16), np.int64([4]), 4, {}),
        ((2, 2, 3, 8), integers(np.int64, 0, 8, 2, 3), 4, {"interleaved": 1}),
        (
            (2, 3, 16),
            integers(np.int64, 0, 8, 2, 3),
            2,
            {"num_heads": 2, "rotary_embedding_dim": 4},
        ),
    ],
)
def test_rotary_embedding(tenon, shape, positions, pairs, attributes):
    inputs = [noise(*shape), positions, noise(9, pairs, seed=1), noise(9, pairs, seed=2)]
    agrees(tenon, "RotaryEmbedding", inputs, constants=[2, 3], **attributes)


# ---- GroupQueryAttention

HEADS = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
# New tokens, the past buffer's length, and each row's length afterwards: a prompt, one that is
# padded, a token, rows of different lengths, a buffer with room to spare, and a second prompt.
STEPS = [
    (5, 0, [5, 5]),
    (5, 0, [5, 3]),
    (1, 5, [6, 6]),
    (1, 5, [4, 6]),
    (1, 9, [6, 3]),
    (3, 4, [7]),
]


def grouped(new, past, lengths, *, packed=False, pairs=0, extra=""):
    batch, total = len(lengths), max(lengths)
    parts = [noise(batch, new, heads * 32, seed=k) for k, heads in enumerate([4, 2, 2])]
    return [
        *([np.concatenate(parts, axis=2), None, None] if packed else parts),
        *(noise(batch, 2, past, 32, seed=k) for k in (3, 4)),
        np.int32(lengths) - 1,
        np.int32(total),
        *(noise(16, pairs, seed=k) / 2 if pairs else None for k in (5, 6)),
        integers(np.int64, 0, 9, batch, new) if extra == "positions" else None,
        noise(batch, 1, new, total) if extra == "bias" else None,
        noise(4) if extra == "sinks" else None,
    ]


@pytest.mark.parametrize(
    ("form", "attributes"),
    [
        ({"packed": True, "pairs": 16}, {"do_rotary": 1}),
        ({"pairs": 8}, {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 2}),
        ({"pairs": 16, "extra": "positions"}, {"do_rotary": 1, "smooth_softmax": 1}),
        ({"extra": "bias"}, {"softcap": 1.5, "scale": 0.3}),
        ({"extra": "sinks"}, {"causal": 0}),
    ],
    ids=str,
)
def test_group_query_attention(tenon, form, attributes):
    runs = [grouped(*step, **form) for step in STEPS]
    node = Node(tenon, "GroupQueryAttention", runs[0], **HEADS, **attributes)
    peer = onnxruntime.InferenceSession(node.path)
    for inputs, (new, _, lengths) in zip(runs, STEPS, strict=True):
        feed = {f"x{k}": np.asarray(x) for k, x in enumerate(inputs) if x is not None}
        (y, *caches), (wanted, *wanted_caches) = node.run(*inputs), peer.run(None, feed)
        is_token = np.arange(new) < np.int32(lengths)[:, None]  # Results for padding mean nothing.
        assert_close(y[is_token], wanted[is_token])
        for cache, expected in zip(caches, wanted_caches, strict=True):
            assert_close(cache, expected)


def test_group_query_attention_without_a_past(tenon):
    inputs = grouped(5, 0, [5, 5])
    inputs[3:5] = None, None
    agrees(tenon, "GroupQueryAttention", inputs, **HEADS)


def test_lengths_beyond_the_past_are_an_error(tenon):
    inputs = grouped(1, 3, [6])
    assert "5 past tokens" in Node(tenon, "GroupQueryAttention", inputs, **HEADS).refusal(*inputs)


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes"),
    [
        ("Attention", self_attention(masks(3)["keys"]), {"num_heads": 2}),
        ("GroupQueryAttention", grouped(1, 5, [6, 6], pairs=16), HEADS | {"do_rotary": 1}),
    ],
)
def test_attention_becomes_a_chain(tenon, operator, inputs, attributes):
    model = onnx.load(Node(tenon, operator, inputs, **attributes).path)
    for declared in model.graph.input:  # A chain needs heads that are known to be small.
        shape = inputs[int(declared.name[1:])].shape
        if declared.name in ("x0", "x1", "x2", "x3", "x4", "x7", "x8") and shape[-1] > 3:
            declared.type.tensor_type.shape.dim[-1].dim_value = shape[-1]
    assert "chain" in tenon.call("compile", tenon.save(model), "--emit", "graph").stdout


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes", "words"),
    [
        ("Attention", self_attention(), {"do_rotary": 1}, "'do_rotary'"),
        ("Attention", self_attention(np.ones((2, 1, 3, 3), np.int32)), {}, "mask of rank 4"),
        ("Attention", self_attention(np.ones(8, np.int32)), {}, "has 8 entries"),
        ("MultiHeadAttention", [noise(2, 3, 2, 3, 8)], {}, "packed"),
        ("GroupQueryAttention", [*grouped(1, 5, [6]), noise(1)], {}, "'k_scale'"),
        ("GroupQueryAttention", grouped(1, 5, [6]), {"k_quant_type": "PER_TENSOR"}, "k_quant_type"),
    ],
)
def test_refusals(tenon, operator, inputs, attributes, words):
    assert words in Node(tenon, operator, inputs, num_heads=2, **attributes).refusal(*inputs)


def test_the_padding_of_a_short_prompt_is_not_read(tenon):
    inputs = grouped(4, 0, [4, 2])
    node = Node(tenon, "GroupQueryAttention", inputs, **HEADS)
    expected = node.run(*inputs)[0]
    inputs[1][1, 2:], inputs[2][1, 2], inputs[2][1, 3] = np.nan, np.nan, np.inf
    np.testing.assert_array_equal(node.run(*inputs)[0], expected)
