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
        "ends and totals": np.int32([keys, 2, 0, 3, 6, 0, keys, keys + 2]),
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


@pytest.mark.parametrize("mask", ["ends and totals", "pairs"])
def test_multi_head_attention_across_sequences(tenon, mask):
    parts = [noise(2, 3, 16), noise(2, 5, 16, seed=1), noise(2, 5, 24, seed=2)]
    inputs = [*parts, noise(56), masks(5)[mask], noise(1, 2, 3, 5)]
    agrees(tenon, "MultiHeadAttention", inputs, num_heads=2)


def test_multi_head_attention_with_keys_in_heads(tenon):
    inputs = [noise(2, 3, 16), noise(2, 2, 5, 8, seed=1), noise(2, 2, 5, 8, seed=2), noise(48)]
    agrees(tenon, "MultiHeadAttention", inputs, num_heads=2, scale=0.5)


def test_multi_head_attention_after_a_past(tenon):
    runs = [
        [noise(2, new if k else queries, 16, seed=k) for k in range(3)]
        + [None] * 3
        + [noise(2, 2, past, 8, seed=k) for k in (3, 4)]
        for queries, new, past in [(3, 3, 4), (1, 1, 5), (3, 3, 0), (2, 4, 1), (4, 2, 1)]
    ]
    agrees(tenon, "MultiHeadAttention", *runs, outputs=3, num_heads=2, unidirectional=1)


def test_a_step_of_a_beam_search(tenon):
    parts = [noise(6, 1, 16, seed=k) for k in range(3)]
    buffers = [noise(6, 2, 9, 8, seed=k) for k in (3, 4)]
    beams = integers(np.int32, 0, 2, 2, 3, 9)
    runs = [[*parts, None, None, None, *buffers, np.int32([used]), beams] for used in (0, 5, 8)]
    agrees(tenon, "MultiHeadAttention", *runs, outputs=3, num_heads=2, fixed=[1])


def test_multi_head_attention_in_a_shared_buffer(tenon):
    def step(new, used):
        parts = [noise(4, new, 16, seed=k) for k in range(3)]
        mask = np.int32(np.arange(used + new) != [[1], [2], [9], [9]])
        buffers = [noise(4, 2, 6, 8, seed=k) for k in (3, 4)]
        beams = integers(np.int32, 0, 1, 2, 2, 6)
        return [*parts, noise(48), mask, None, *buffers, np.int32([used]), beams]

    runs = [step(3, 0), step(1, 3), step(2, 4), step(1, 5)]
    node = Node(tenon, "MultiHeadAttention", runs[0], outputs=4, num_heads=2, unidirectional=1)
    model = onnx.load(node.path)  # ONNX Runtime cannot infer the scores' type.
    model.graph.output[3].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(model, node.path)
    node.agrees(*runs)
    assert "makes 7 tokens, but the past holds 6" in node.refusal(*step(2, 5))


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


@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((2, 3, 32), {"mrope_section": [2, 5, 1], "num_heads": 2}),
        ((2, 2, 3, 16), {"mrope_section": [5, 2, 1], "mrope_layout": 1, "interleaved": 1}),
        (
            (2, 3, 48),
            {"mrope_section": [2, 3, 3], "mrope_layout": 1, "scale": 0.5}
            | {"num_heads": 2, "rotary_embedding_dim": 16},
        ),
    ],
)
def test_multimodal_rotary_embedding(tenon, shape, attributes):
    tables = [noise(9, 8, seed=k) for k in (1, 2)]
    inputs = [noise(*shape), integers(np.int64, 0, 8, 3, 2, 3), *tables]
    agrees(tenon, "MRotaryEmbedding", inputs, constants=[2, 3], **attributes)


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


@pytest.mark.parametrize("stage", [1, 2])
def test_group_query_attention_shows_its_scores(tenon, stage):
    runs = [grouped(*step, extra="bias") for step in STEPS[:1] + STEPS[2:]]
    attributes = HEADS | {"outputs": 4, "qk_output": stage, "local_window_size": 3, "softcap": 2.0}
    agrees(tenon, "GroupQueryAttention", *runs, **attributes)


def test_a_layer_that_shares_its_keys(tenon):
    runs = [grouped(*step, pairs=16) for step in [(5, 5, [5, 5]), (1, 9, [6, 3]), (3, 7, [7])]]
    for inputs in runs:
        inputs[1:3] = (x[:, :0] for x in inputs[1:3])
    with_new_keys = grouped(1, 5, [4, 6], pairs=16)
    agrees(tenon, "GroupQueryAttention", *runs, with_new_keys, **HEADS, do_rotary=1)


def with_inputs(inputs, more):
    return inputs + [more.get(k) for k in range(len(inputs), 17)]


def assert_specified_parts_agree(node, inputs, counts, residents):
    """ONNX Runtime leaves anything in padded queries, and after a row's tokens in a cache."""
    feed = {f"x{k}": np.asarray(x) for k, x in enumerate(inputs) if x is not None}
    wanted = onnxruntime.InferenceSession(node.path).run(None, feed)
    for k, (actual, expected) in enumerate(zip(node.run(*inputs), wanted, strict=True)):
        for row, length in enumerate(residents if k else counts):
            assert_close(actual[row, ..., :length, :], expected[row, ..., :length, :])
            assert not k or not actual[row, :, length:].any()


def resident(length, capacity, window):
    """How many tokens a sliding cache holds, by the operator's description."""
    gap = capacity - window + 1
    return length if length <= capacity else length + gap * ((capacity - length) // gap)


def test_a_sliding_cache(tenon):
    form = {"pairs": 16, "extra": "bias"}
    attributes = {"sliding_window_cache": 1, "local_window_size": 3, "do_rotary": 1}
    node = Node(tenon, "GroupQueryAttention", grouped(1, 3, [1], **form), **HEADS, **attributes)
    steps = [(2, 5, [2, 2]), (9, 5, [9]), (1, 5, [6, 2, 11]), (1, 3, [7, 3]), (4, 4, [13])]
    for new, capacity, lengths in steps:
        inputs = grouped(new, capacity, lengths, **form)
        for row, length in enumerate(lengths):
            inputs[4][row, :, resident(length - new, capacity, 3) :] = np.nan
        residents = [resident(length, capacity, 3) for length in lengths]
        assert_specified_parts_agree(node, inputs, [new] * len(lengths), residents)


def test_a_sliding_cache_must_hold_its_window(tenon):
    inputs, attributes = grouped(1, 2, [2]), {"sliding_window_cache": 1, "local_window_size": 3}
    node = Node(tenon, "GroupQueryAttention", inputs, fixed=[2], **HEADS, **attributes)
    assert "must hold its window of 3" in node.refusal(*inputs)


@pytest.mark.parametrize("slides", [0, 1])
def test_padded_chunks_of_queries(tenon, slides):
    lengths, counts, capacity = [16, 2, 5, 7], [1, 2, 0, 4], 5 if slides else 20
    inputs = with_inputs(grouped(4, capacity, lengths, pairs=16), {16: np.int32(counts)})
    inputs[2][0, 1:] = np.nan
    attributes = {"sliding_window_cache": slides, "local_window_size": 3, "do_rotary": 1}
    node = Node(tenon, "GroupQueryAttention", inputs, **HEADS, **attributes)
    residents = [resident(length, capacity, 3) for length in lengths]
    assert_specified_parts_agree(node, inputs, counts, residents)


@pytest.mark.parametrize(("bits", "kind"), [(8, "PER_CHANNEL"), (4, "PER_TENSOR")])
def test_a_quantized_cache(tenon, bits, kind):
    shape = (1, 2, 1, 32) if kind == "PER_CHANNEL" else (1,)
    scales = {k: (1 + abs(noise(*shape, seed=k))) * 2 / 2**bits for k in (12, 13)}
    runs = [with_inputs(grouped(*step), scales) for step in STEPS[:1] + STEPS[2:]]
    for inputs in runs:
        for k in (3, 4):
            stored = integers(np.uint8, k, 255, *inputs[k].shape[:3], 4 * bits)
            inputs[k] = stored.view(np.int8) if bits == 8 else stored
    attributes = {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
    agrees(tenon, "GroupQueryAttention", *runs, **HEADS, **attributes)


@pytest.mark.parametrize(
    ("inputs", "attributes", "words"),
    [
        (with_inputs(grouped(1, 5, [6]), {14: noise(32)}), {}, "'q_norm_weight'"),
        (grouped(1, 5, [6]), {"k_quant_type": "PER_TENSOR"}, "'kv_cache_bit_width' must be 4 or 8"),
        (grouped(1, 5, [6]), {"sliding_window_cache": 1}, "needs 'local_window_size'"),
        (with_inputs(grouped(1, 5, [6]), {16: np.int32([2])}), {}, "query_seqlens holds 2"),
        ([noise(1, 2, 128), *grouped(1, 5, [6])[1:]], {}, "none or one for each of 2 queries"),
    ],
)
def test_refusals_of_group_query_attention(tenon, inputs, attributes, words):
    node = Node(tenon, "GroupQueryAttention", inputs, **HEADS, **attributes)
    assert words in node.refusal(*inputs)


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
        ("Attention", self_attention(np.ones(7, np.int32)), {}, "has 7 entries"),
        ("MultiHeadAttention", [noise(2, 3, 2, 3, 8)], {}, "packed"),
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


@pytest.mark.parametrize(
    ("nodes", "remedy"),
    [
        ("y = com.microsoft.WhisperBeamSearch(x)", "export the decoder alone"),
        (
            "z = com.microsoft.nchwc.ReorderInput(x) y = com.microsoft.nchwc.ReorderOutput(z)",
            "before ONNX Runtime optimized it",
        ),
    ],
)
def test_what_stays_refused_says_what_to_export(tenon, nodes, remedy):
    opsets = '"": 21, "com.microsoft": 1, "com.microsoft.nchwc": 1'
    header = f"<ir_version: 10, opset_import: [{opsets}]>"
    model = tenon.model(f"{header} main (float[n] x) => (float[n] y) {{ {nodes} }}")
    assert tenon.refusal("compile", model, "-o", "model.tenon").count(remedy) == 1
