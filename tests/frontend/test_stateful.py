"""LinearAttention and CausalConvWithState, against ONNX's reference and ONNX Runtime."""

import numpy as np
import pytest

from tests.support.one_node import OneNode, noise


def tokens(count, heads=(2, 2, 2), decays=2, rates=2, past=True, batch=2):
    """`heads` are those of the queries, the keys and the state."""
    q, k = noise(batch, count, heads[0] * 5), noise(batch, count, heads[1], 5, seed=1)
    k /= np.linalg.norm(k, axis=-1, keepdims=True)
    return [
        q,
        k.reshape(batch, count, heads[1] * 5),
        noise(batch, count, heads[2] * 3, seed=2),
        noise(batch, heads[2], 5, 3, seed=3) if past else None,
        -abs(noise(batch, count, decays, seed=4)) / 4 if decays else None,
        1 / (1 + np.exp(noise(batch, count, rates, seed=5))) if rates else None,
    ]


def attention(tenon, example, **options):
    options = {"q_num_heads": 2, "kv_num_heads": 2, "outputs": 2, **options}
    opset = 21 if options.get("microsoft") else 29
    return OneNode(tenon, "LinearAttention", example, opset=opset, fixed=[2], **options)


@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ({"decays": 0, "rates": 0, "past": False}, {"update_rule": "linear", "scale": 0.25}),
        (
            {"decays": 10, "rates": 0, "heads": (4, 2, 2)},
            {"update_rule": "gated", "q_num_heads": 4},
        ),
        ({"decays": 0, "rates": 1}, {"update_rule": "delta"}),
        ({"decays": 10, "heads": (6, 2, 2)}, {"q_num_heads": 6}),
        ({"decays": 6, "rates": 6, "heads": (2, 2, 6)}, {"v_num_heads": 6}),
        ({}, {"outputs": 3}),
    ],
)
def test_texts_of_any_length(tenon, shape, attributes):
    runs = [tokens(count, **shape) for count in (0, 1, 3, 32, 75)]
    attention(tenon, runs[0], **attributes).agrees(*runs, reference=True)


@pytest.mark.parametrize("decays", [2, 10])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_chunks_keep_the_recurrences_answer_in_hard_cases(tenon, decays):
    same_keys, forgets, resets, late_nan = runs = [tokens(70, decays=decays) for _ in range(4)]
    same_keys[1][:], same_keys[4][:], same_keys[5][:] = same_keys[1][:, :1], 0, 1
    forgets[4] *= 100
    resets[4][:, 40] = -np.inf
    late_nan[2][0, 50, 1] = np.nan
    attention(tenon, same_keys).agrees(*runs, reference=True)


@pytest.mark.parametrize("heads", [(4, 2, 2), (2, 2, 4), (4, 1, 2)])
def test_onnx_runtime_counts_the_keys_heads_by_their_width(tenon, heads):
    runs = [tokens(count, heads, heads[2], heads[2]) for count in (1, 40)]
    node = attention(tenon, runs[0], microsoft=True, q_num_heads=heads[0], kv_num_heads=heads[2])
    node.agrees(*runs)


def test_widths_may_be_symbolic(tenon):
    runs = [tokens(40), tokens(40, decays=10, rates=1), tokens(1, (2, 1, 2))]
    options = {"microsoft": True, "outputs": 2, "q_num_heads": 2, "kv_num_heads": 2}
    OneNode(tenon, "LinearAttention", runs[0], **options).agrees(*runs)


def test_a_state_keeps_its_own_type(tenon):
    inputs = [x if k == 3 else x.astype(np.float16) for k, x in enumerate(tokens(2))]
    attention(tenon, inputs, outputs=3).agrees(inputs, reference=True)


@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        (tokens(2, decays=0), {}, "update rule 'gated_delta' needs input 'decay'"),
        (tokens(2), {"update_rule": "gated"}, "cannot take input 'beta'"),
        (tokens(2, decays=4), {}, "the decay is 4, but must be 2 or 10"),
        (tokens(2), {"v_num_heads": 3}, "3 heads cannot be divided by 2"),
        (tokens(2), {"microsoft": True, "state_window": 2}, "'state_window' is not supported"),
    ],
)
def test_invalid_attention_is_refused(tenon, inputs, attributes, message):
    assert message in attention(tenon, inputs, **attributes).refusal(*inputs)


@pytest.mark.parametrize("constants", [(), (1, 2)])
def test_convolution_of_any_length(tenon, constants):
    w, bias = noise(19, 1, 4, seed=1), noise(19, seed=2)
    runs = [[noise(2, 19, count), w, bias, noise(2, 19, 6, seed=3)] for count in (0, 1, 4, 37)]
    options = {"opset": 29, "outputs": 2, "dilation": 2, "activation": "silu"}
    node = OneNode(tenon, "CausalConvWithState", runs[0], constants=constants, **options)
    node.agrees(*runs, reference=True)


@pytest.mark.parametrize("past", [None, noise(2, 2, 3, 4, seed=3)])
def test_convolution_with_channels_last(tenon, past):
    runs = [[noise(2, count, 3, 4), noise(12, 1, 3, seed=1), None, past] for count in (1, 9)]
    options = {"microsoft": True, "outputs": 2, "channels_last": 1, "constants": [1]}
    OneNode(tenon, "CausalConvWithState", runs[0], **options).agrees(*runs)
