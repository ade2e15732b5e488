"""Running folds, positions that are data, and shapes that depend on data."""

import numpy as np
import pytest

from tests.support.command import assert_close
from tests.support.one_node import OneNode, agrees, integers, noise


def test_cumulative_sum_along_an_axis_given_at_run_time(tenon):
    runs = [(noise(2, 3, 4), axis) for axis in (0, -2, 2)] + [(noise(2, 0, 1), 1)]
    agrees(tenon, "CumSum", *runs, exclusive=1, reverse=1)


def test_diagonals_may_lie_far_outside(tenon):
    x = noise(2, 3, 5)
    node = OneNode(tenon, "Trilu", (x, 0), upper=0)
    for k, near in [(-1, -1), (2**63 - 1, 9), (-(2**63), -9)]:
        assert_close(node.run(x, k)[0], np.tril(x, near))
    agrees(tenon, "EyeLike", [noise(3, 5)], [noise(4, 1)], k=-1, dtype=7)


def test_one_hot_ignores_what_is_out_of_range(tenon):
    indices = np.array([[0, -1, 3], [-4, 2, -3]])
    agrees(tenon, "OneHot", (indices, 3, np.float32([5, 7])), axis=1)


def test_lengths_and_write_indices_are_checked(tenon):
    x = noise(2, 4, 3)
    node = OneNode(tenon, "ReverseSequence", (x, [0, 0]), batch_axis=0, time_axis=1)
    node.agrees((x, [4, 2]), (x[:1], [1]))
    assert "a length is 5, but must be from 0 to 4" in node.refusal(x, [1, 5])
    node = OneNode(tenon, "TensorScatter", (x, x, [0, 0]), opset=24)
    node.agrees((x, -x[:, :2], [2, 0]), reference=True)
    assert "a write index is -1" in node.refusal(x, x[:, :2], [0, -1])
    agrees(
        tenon, "TensorScatter", (x, -x[:, :3], [7, -2]), opset=24, mode="circular", reference=True
    )


def test_determinants(tenon):
    runs = [noise(2, 7, 7), np.float32([[[0, 1], [1, 0]], [[1, 2], [2, 4]]]), noise(2, 0, 0)]
    agrees(tenon, "Det", *([x] for x in runs), reference=True)


@pytest.mark.parametrize(("dtype", "largest"), [("f2", 1), ("f8", 0), ("u8", 1), ("i1", 0)])
def test_top_k_breaks_ties_by_position(tenon, dtype, largest):
    x = integers(dtype, -5, 5, 2, 70, 3)
    node = OneNode(tenon, "TopK", (x, [1]), outputs=2, axis=1, largest=largest)
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, axis=1, stable=True)
    for k in (0, 1, 9, 70):
        values, indices = node.run(x, [k])
        assert_close(indices, order[:, :k])
        assert_close(values, np.take_along_axis(x, indices, 1))
    assert "k is 71, but the axis has only 70" in node.refusal(x, [71])


def test_top_k_ranks_special_values(tenon, level):
    x = np.float32([-0.0, np.inf, -np.nan, 0.0, -np.inf, 1e-45, np.nan])
    node = OneNode(tenon, "TopK", (x, [7]), outputs=2)
    assert node.run(x, [7], level=level)[1].tolist() == [2, 6, 1, 5, 0, 3, 4]


@pytest.mark.parametrize("options", [{"sorted": 0}, {"axis": 1}, {"axis": -1, "sorted": 0}])
def test_unique(tenon, options):
    runs = [[integers("f4", -1, 1, *shape)] for shape in [(2, 30, 1), (1, 2, 40), (1, 1, 1)]]
    agrees(tenon, "Unique", *runs, outputs=4, **options)


def test_unique_of_nothing_and_of_strings(tenon):
    words = np.array(["b", "", "é", "b", "ab", "a", ""], object)
    for order in (0, 1):
        node = OneNode(tenon, "Unique", [noise(0)], outputs=4, sorted=order)
        assert [y.shape for y in node.run(noise(0))] == [(0,)] * 4
        agrees(tenon, "Unique", [words], outputs=4, sorted=order)


def test_compress_with_a_condition_of_another_length(tenon):
    runs = [(noise(2, 4), np.array(mask, bool)) for mask in ([0, 1], [1, 0, 0, 1, 0], [0])]
    agrees(tenon, "Compress", *runs, axis=1)


@pytest.mark.parametrize("centers", [0, 1])
def test_non_max_suppression(tenon, centers):
    boxes, scores = np.abs(noise(2, 90, 4)), noise(2, 3, 90, seed=1)
    limits = [(2**63 - 1, 0.3, -0.5), (4, 0.0, 0.0), (0, 0.5, 0.0), (5, 0.5, 9.0)]
    runs = [(boxes, scores, [most], np.float32([a]), np.float32([b])) for most, a, b in limits]
    agrees(tenon, "NonMaxSuppression", *runs, center_point_box=centers)


@pytest.mark.parametrize("node", ["v, y = TopK(x, k)", "v, y = Unique(x)", "y = Det(x)"])
def test_builtins_serve_the_evaluator(tenon, node):
    graph = f"main (float[n, n] x) => (float y) <int64[1] k = {{1}}> {{ {node} }}"
    tenon.call("check", tenon.model(graph))


def test_non_zero_finds_strings_that_are_not_empty(tenon):
    x = np.array([["a", ""], ["0", " "]], object)
    (y,) = OneNode(tenon, "NonZero", [x]).run(x)
    assert_close(y, np.array(np.nonzero(x)))
