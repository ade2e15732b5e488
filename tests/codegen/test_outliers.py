"""No result of a convolution is disturbed by a value outside its receptive field.

The truth is numpy's convolution in float64, and the bound is that of docs/numerics.md.
"""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

BOUND = 1e-4

# The filter's shape, its pads, its dilation and the input's extents.
CONVOLUTIONS = {
    "image": ((36, 40, 3, 3), (1, 1, 1, 1), 1, (13, 18)),
    "image in small tiles": ((260, 256, 3, 3), (1, 1, 1, 1), 1, (7, 6)),
    "image without padding": ((32, 32, 3, 3), (0, 0, 0, 0), 1, (12, 15)),
    "image with wide padding": ((32, 32, 3, 3), (3, 2, 2, 3), 1, (9, 10)),
    "volume": ((16, 16, 3, 3, 3), (1, 1, 1, 1, 1, 1), 1, (4, 7, 9)),
    "dilated volume": ((20, 24, 2, 3, 3), (0, 2, 2, 3, 2, 2), 2, (5, 6, 9)),
    "causal line": ((256, 256, 5), (4, 0), 1, (43,)),
    "3 taps": ((150, 150, 3), (1, 1), 1, (45,)),
    "4 taps, dilated": ((64, 64, 4), (6, 0), 2, (50,)),
    "6 taps down": ((48, 48, 6, 1), (2, 0, 3, 0), 1, (35, 3)),
    "7 taps, dilated": ((64, 64, 7), (9, 9), 3, (61,)),
    "11 taps in parts": ((48, 48, 11), (5, 5), 1, (61,)),
    "stack of lines": ((24, 20, 5, 5), (2, 2, 2, 2), 1, (9, 14)),
    "slices as a batch": ((24, 20, 1, 3, 3), (0, 1, 1, 0, 1, 1), 1, (3, 7, 9)),
    "slices as lines": ((24, 20, 3, 1, 1), (1, 0, 0, 1, 0, 0), 1, (11, 2, 3)),
}
STACKS = {"volume", "dilated volume", "stack of lines"}
OUTLIERS = [8, 30, 150, 1e3, -1e4, 1e9, 3e30, np.inf, -np.inf, np.nan]


def windows(x, shape, pads, dilation):
    """[n, c, positions..., taps...]"""
    rank = x.ndim - 2
    x = np.pad(x.astype("d"), [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    spans = [(taps - 1) * dilation + 1 for taps in shape[2:]]
    views = sliding_window_view(x, spans, tuple(range(2, x.ndim)))
    return views[(..., *[slice(None, None, dilation)] * rank)]


def disturbed(rng, channels, extents):
    """A batch with each outlier in one element, in one pixel, and in all after some position."""
    x = rng.normal(size=(3 * len(OUTLIERS) + 2, channels, *extents))
    for k, outlier in enumerate(OUTLIERS):
        where = [rng.integers(extent) for extent in extents]
        x[(3 * k, rng.integers(channels), *where)] = outlier
        x[(3 * k + 1, slice(None), *where)] = outlier
        x[3 * k + 2, :, 1 + where[0] :] = outlier
    # Beside silence, ordinary values are the outliers.
    x[-2, :, : extents[0] // 2] = 0
    x[-1, :, extents[0] // 2 :] *= 1e-6
    return x.astype("f")


def assert_undisturbed(tenon, weights, pads, dilation, x, *flags):
    rank = x.ndim - 2
    free = ",".join("?" * rank)
    groups = x.shape[1] // weights.shape[1]
    graph = f"""g(float[n,{x.shape[1]},{free}] x) => (float[n,?,{free}] y)
        {{ y = Conv<group={groups}, pads={list(pads)}, dilations={[dilation] * rank}>(x, w) }}"""
    model = tenon.model(graph, {"w": weights})
    assert "winograd_" in tenon.call("compile", model, "--emit", "loops", *flags).stdout
    (y,) = tenon.run(tenon.compile(model, 3, *flags), x=x)

    fields = windows(x, weights.shape, pads, dilation)
    product = ["nchi,fci->nfh", "nchwij,fcij->nfhw", "ncdhwijk,fcijk->nfdhw"][rank - 1]

    def convolve(fields, filters):
        pairs = zip(np.split(fields, groups, 1), np.split(filters, groups), strict=True)
        return np.concatenate([np.einsum(product, *pair, optimize=True) for pair in pairs], 1)

    with np.errstate(invalid="ignore"):
        truth = convolve(fields, weights.astype("d"))
        squares = convolve(fields**2, weights.astype("d") ** 2)
    finite = np.isfinite(truth)
    np.testing.assert_array_equal(y[~finite], truth[~finite])
    scale = np.broadcast_to(
        np.sqrt(squares.max(1, keepdims=True, where=finite, initial=0)), y.shape
    )
    assert (np.abs(y[finite] - truth[finite]) <= BOUND * scale[finite]).all()


@pytest.mark.parametrize(
    ("name", "kernels"),
    [(name, k) for name in CONVOLUTIONS for k in (1, 3) if k == 1 or name not in STACKS],
)
def test_outliers_stay_in_their_fields(tenon, name, kernels):
    shape, pads, dilation, extents = CONVOLUTIONS[name]
    rng = np.random.default_rng(1)
    weights = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype("f")
    x = disturbed(rng, shape[1], extents)
    assert_undisturbed(tenon, weights, pads, dilation, x, "--plan", f"kernels={kernels}")


@pytest.mark.parametrize("kernels", [1, 3])
def test_outliers_stay_in_their_groups(tenon, kernels):
    rng = np.random.default_rng(5)
    weights = rng.normal(size=(60, 12, 3, 3)).astype("f")
    x = disturbed(rng, 36, (10, 11))
    assert_undisturbed(tenon, weights, (1, 1, 1, 1), 1, x, "--plan", f"kernels={kernels}")


def test_a_loud_channel_with_small_weights_hides_no_outlier(tenon):
    rng = np.random.default_rng(2)
    weights = rng.normal(size=(32, 32, 3, 3)).astype("f")
    x = disturbed(rng, 32, (10, 11))
    weights[:, 0] *= 1e-7
    x[:, 0] = rng.normal(0, 1e7, x[:, 0].shape)
    assert_undisturbed(tenon, weights, (1, 1, 1, 1), 1, x, "--tune", "x86-64-v3")


def test_an_infinite_weight_keeps_its_sign(tenon):
    rng = np.random.default_rng(3)
    weights = rng.normal(size=(32, 32, 3, 3)).astype("f")
    weights[5, 7, 1, 2] = np.inf
    x = rng.normal(size=(1, 32, 9, 9)).astype("f")
    model = tenon.model(
        "g(float[1,32,h,w] x) => (float[1,32,?,?] y) { y = Conv(x, k) }", {"k": weights}
    )
    (y,) = tenon.run(model, x=x)
    np.testing.assert_array_equal(y[0, 5], np.inf * x[0, 7, 1:-1, 2:])
    assert np.isfinite(np.delete(y, 5, axis=1)).all()


def test_check_allows_the_bound_in_corners(tenon):
    """A corner sums three terms, and is rounded as if it had read its whole tile."""
    weights = np.random.default_rng(4).uniform(-1, 1, (5, 3, 3, 3)).astype("f")
    graph = "g(float[400,3,2,2] x) => (float[400,5,4,4] y) { y = Conv<pads=[2,2,2,2]>(x, k) }"
    model = tenon.model(graph, {"k": weights})
    assert "verdict: agree" in tenon.call("check", model, "--plan", "tile=4").stdout
