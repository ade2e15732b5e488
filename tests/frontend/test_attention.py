"""Which keys Attention hides, against ONNX Runtime and numpy."""

import numpy as np
import pytest

from tests.support.command import assert_close
from tests.support.one_node import OneNode, agrees, noise

Q, K, V = noise(2, 2, 3, 4, seed=1), noise(2, 2, 6, 4, seed=2), noise(2, 2, 6, 5, seed=3)


def test_a_cap_does_not_let_hidden_keys_back_in(tenon):
    mask = np.where(noise(3, 6) > 0.5, np.float32(-1e9), noise(3, 6))
    agrees(tenon, "Attention", (Q, K, V, mask), opset=23, is_causal=1, softcap=2.0)


@pytest.mark.parametrize("opset", [23, 24, 25])
@pytest.mark.parametrize("mode", range(4))
def test_the_scores_that_are_shown_do_not_change_the_result(tenon, opset, mode):
    mask = noise(3, 6)
    raw = Q @ K.swapaxes(2, 3) / 2
    capped = 2 * np.tanh(raw / 2)
    masked = np.where(np.tri(3, 6), capped + mask, -np.inf)
    weights = np.exp(masked) / np.exp(masked).sum(axis=3, keepdims=True)
    options = {"opset": opset, "outputs": 4, "qk_matmul_output_mode": mode}
    node = OneNode(tenon, "Attention", (Q, K, V, mask), is_causal=1, softcap=2.0, **options)
    y, _, _, shown = node.run(Q, K, V, mask)
    assert_close(y, weights @ V)
    assert_close(shown, [raw, capped, masked, weights][mode])


def test_the_padding_of_an_outer_cache_is_not_read(tenon, level):
    k, v, rest = K.copy(), V.copy(), (None, None, None, np.int64([5, 2]))
    k[0, :, 5:], v[0, :, 5:], k[1, :, 2:], v[1, :, 2:] = np.inf, np.nan, np.nan, np.inf
    node = OneNode(tenon, "Attention", (Q, K, V, *rest), opset=24)
    node.agrees((Q, K, V, *rest), level=level)
    assert_close(node.run(Q, k, v, *rest, level=level)[0], node.run(Q, K, V, *rest, level=level)[0])


def test_a_query_that_sees_no_key_gives_zeros(tenon):
    mask = noise(3, 6) > 0
    mask[1] = False
    agrees(tenon, "Attention", (Q, K, V, mask), opset=23)


def test_queries_come_at_the_end_of_an_outer_cache(tenon):
    inputs = Q, K, V, None, None, None, np.int64([5, 2])
    agrees(tenon, "Attention", inputs, opset=24, is_causal=1)


@pytest.mark.parametrize(("left", "right"), [(1, 0), (0, 2)])
def test_windows(tenon, left, right):
    window = {"left_window_size": left, "right_window_size": right}
    (y,) = OneNode(tenon, "Attention", (Q, K, V), opset=25, **window).run(Q, K, V)
    weights = np.tril(np.triu(np.exp(Q @ K.swapaxes(2, 3) / 2), -left), right)
    assert_close(y, weights / weights.sum(axis=3, keepdims=True) @ V)
