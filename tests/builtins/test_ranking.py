"""Sorting and selecting in rows long enough for samples, vectors and radix passes."""

import numpy as np
import onnxruntime
import pytest

from tests.support.command import assert_close
from tests.support.one_node import OneNode, integers, noise


def awkward_rows(count):
    ramp, values = np.arange(count), noise(count)
    special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, -1e-45, 3e38]
    rare = np.random.default_rng(1).choice(special, count)
    rows = [values, ramp, -ramp, ramp * 0, values.round(), rare, np.where(values > 2, rare, values)]
    rows += [np.where(values > 2.5, values, fill) for fill in (-np.inf, np.inf, np.nan)]
    # A sample of every n-th finds only the best, or only the worst.
    return np.float32(rows + [sign * (ramp % 315 == 0) * (5 + values) for sign in (1, -1)])


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_top_k(tenon, runner, dtype, largest):
    example = np.zeros((1, 1), dtype), [1]
    run = runner(OneNode(tenon, "TopK", example, outputs=2, largest=largest).path)
    for count in 1, 8, 13, 41, 64, 128, 129, 5000, 20_000:
        x = awkward_rows(count)
        if dtype == "i8":
            extremes = np.where(x > 0, 2**63 - 1, -(2**63))
            x = np.where(abs(x) < 1e9, (np.where(abs(x) < 1e9, x, 0) * 999).astype(dtype), extremes)
        x = x.astype(dtype)
        ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
        order = np.argsort(-ranks if largest else ranks, stable=True)
        for k in {min(k, count) for k in (1, 2, 16, 17, 73, 104, 1570, 5000)}:
            assert_close(run(x, [k])[1], order[:, :k])


def test_unique_rows(tenon, runner):
    run = runner(OneNode(tenon, "Unique", [integers("i8", 0, 1, 1, 1)], outputs=4, axis=0).path)
    for limit, shape in (2**62, (900, 1)), (3, (900, 4)), (1, (70, 300)), (0, (50, 3)):
        x = np.tile(integers("i8", -limit, limit, *shape), (2, 1))
        for actual, expected in zip(run(x), np.unique(x, True, True, True, 0), strict=True):
            assert_close(actual, expected)


def test_suppression(tenon, runner):
    corners = np.float32(noise(2, 3000, 2) * 4).round()  # So that overlaps lie on the limit.
    boxes = np.concatenate([corners, corners + (noise(2, 3000, 2, seed=1) * 3).round()], -1)
    scores = np.float32(np.random.default_rng(0).permutation(18000).reshape(2, 3, 3000))
    scores[1, 1] = scores[1, 1] // 1000 * 1000
    example = boxes, scores, [1], np.float32([0]), np.float32([0])
    path = OneNode(tenon, "NonMaxSuppression", example).path
    run, peer = runner(path), onnxruntime.InferenceSession(path)
    for most, overlap, least in (1, 0.5, 0), (100, 0, 0), (100, 0.5, 17000), (2**40, 0.25, 5000):
        inputs = boxes, scores, np.int64([most]), np.float32([overlap]), np.float32([least])
        expected = peer.run(None, {f"x{k}": x for k, x in enumerate(inputs)})[0]
        assert_close(run(*inputs)[0], expected)


def test_a_score_of_nan_is_above_no_threshold(tenon):
    boxes = np.float32([[[k, k, k + 1, k + 1] for k in range(3)]])
    inputs = boxes, np.float32([[[1, np.nan, 2]]]), [3], np.float32([0.5]), np.float32([-np.inf])
    assert OneNode(tenon, "NonMaxSuppression", inputs).run(*inputs)[0][:, 2].tolist() == [2, 0]


def test_non_zero(tenon, runner):
    run = runner(OneNode(tenon, "NonZero", [np.ones((1, 1, 1), bool)]).path)
    for shape in (3, 50, 1), (40, 1, 7), (2, 3, 200), (2, 0, 3):
        for least in -9, 0, 2, 9:
            x = noise(*shape) > least
            assert_close(run(x)[0], np.array(np.nonzero(x)))
