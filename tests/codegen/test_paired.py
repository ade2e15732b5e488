"""Products by Winograd's inner product keep the bound of docs/numerics.md, whatever their operands.

The truth is numpy's product in float64.
"""

import numpy as np
import pytest

from tests.codegen.test_outliers import OUTLIERS, windows

BOUND = 1e-4
PAIRED = "--tune", "x86-64-v4+vnni+bf16"


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def multiply(tenon, x, w, plan="fma_paired"):
    graph = f"g(float[m,{len(w)}] x) => (float[m,?] y) {{ y = MatMul(x, w) }}"
    model = tenon.model(graph, {"w": w.astype("f")})
    (y,) = tenon.run(tenon.compile(model, 3, *PAIRED, "--plan", plan), x=x.astype("f"))
    return y


def errors(y, x, w):
    """In units of the root of the sum of each result's squared terms."""
    x, w = x.astype("f").astype("d"), w.astype("f").astype("d")
    with np.errstate(all="ignore"):
        truth, size = np.einsum("mk,kn", x, w), np.sqrt(np.einsum("mk,kn", x**2, w**2))
        exact = ~np.isfinite(truth) | (size == 0)
        np.testing.assert_array_equal(y[exact], truth[exact])
        return np.where(exact, 0, np.abs(y - truth) / size)


@pytest.mark.parametrize(
    ("depth", "plan"), [(384, "mr=8"), (301, "mr=6 nr=48"), (1100, "kc=all"), (1100, "kc=384")]
)
@pytest.mark.parametrize("rectified", [False, True])
def test_ordinary_operands_are_paired_and_hardly_less_exact(tenon, depth, plan, rectified):
    x, w = normal(1, 53, depth) * np.logspace(-4, 4, 53)[:, None], normal(2, depth, 100) / 30
    x = np.maximum(x, 0) if rectified else x
    paired, plain = multiply(tenon, x, w, f"fma_paired {plan}"), multiply(tenon, x, w, "fma")
    assert (paired[:48, :96] != plain[:48, :96]).mean() > 0.5
    assert errors(paired, x, w).mean() < 2 * errors(plain, x, w).mean()


def awkward_rows(depth):
    """Each is alone in a tile of ordinary ones."""
    rng = np.random.default_rng(3)
    rows = [normal(4, depth) * scale for scale in (0, 1e-30, 1e-12, 1e12, 1e30)]
    rows += [np.ones(depth), np.eye(depth)[5], 1000 + normal(5, depth)]
    rows += [normal(6, depth) * (rng.random(depth) < share) for share in (0.02, 0.1, 0.2)]
    rows += [normal(7, depth) * np.logspace(0, -digits, depth) for digits in (1, 3, 12)]
    for outlier in OUTLIERS:
        for places in ([0], [2], [4, 5], [depth - 1], slice(0, depth // 8)):
            rows.append(normal(8, depth))
            rows[-1][places] = outlier
    x = normal(9, len(rows), 8, depth)
    x[np.arange(len(rows)), np.arange(len(rows)) % 8] = rows
    return x.reshape(-1, depth)


def awkward_columns(depth):
    """Likewise."""
    columns = [normal(10, depth) * scale for scale in (0, 1e-9, 0.02, 0.2, 5, 50, 1e5)]
    columns += [np.eye(depth)[7], np.ones(depth), np.abs(normal(11, depth))]
    for outlier in (0, 1e-7, 1e4, np.inf, np.nan):
        for places in ([0], [2], [4, 5], [depth - 1], slice(0, depth // 8)):
            columns.append(normal(12, depth))
            columns[-1][places] = outlier
    w = normal(13, len(columns), 32, depth)
    w[np.arange(len(columns)), np.arange(len(columns)) % 32] = columns
    return w.reshape(-1, depth).T


@pytest.mark.parametrize("stored", ["f", "e"])
def test_awkward_operands_keep_the_bound(tenon, stored):
    with np.errstate(over="ignore"):
        x, w = awkward_rows(131), awkward_columns(131).astype(stored)
    assert errors(multiply(tenon, x, w, "fma_paired mr=8 nr=32"), x, w).max() <= BOUND


@pytest.mark.parametrize("ratio", [10, 30, 100, 1e4])
@pytest.mark.parametrize("loud", [1, 24, 48, 96])
def test_loud_features_with_small_weights_keep_the_bound(tenon, ratio, loud):
    x, w = normal(14, 32, 384), normal(15, 384, 64)
    x[:, :loud] *= ratio
    w[:loud] /= ratio
    assert errors(multiply(tenon, x, w), x, w).max() <= BOUND


def test_whole_numbers_are_not_paired(tenon):
    w = np.round(normal(16, 256, 256) * 30).astype("f") / 64
    model = tenon.model("g(float[m,256] x) => (float[m,?] y) { y = MatMul(x, w) }", {"w": w})
    assert "no kernel" in tenon.refusal("compile", model, "--emit", "plan", "--plan", "fma_paired")


@pytest.mark.parametrize(
    ("flags", "pairs"),
    [(PAIRED, True), ((*PAIRED, "-O2"), False), (("--tune", "x86-64-v4+amx"), False)],
)
def test_it_is_chosen_at_the_top_level_where_additions_are_free(tenon, flags, pairs):
    graph = "g(float[m,512] x) => (float[m,?] y) { y = MatMul(x, w) }"
    model = tenon.model(graph, {"w": normal(17, 512, 512).astype("f")})
    plans = tenon.call("compile", model, "--emit", "plan", *flags).stdout
    assert ("chosen  gemm fma_paired" in plans) == pairs


@pytest.mark.parametrize("plan", ["kc=all", "kc=48"])
def test_a_convolution_is_paired_across_its_taps(tenon, plan):
    x, w = normal(18, 2, 48, 9, 11).astype("f"), normal(19, 70, 48, 3, 3).astype("f")
    graph = """g(float[n,48,h,w] x) => (float[n,?,?,?] y)
        { y = Conv<pads=[1,1,1,1], strides=[2,2]>(x, f) }"""
    flags = "--plan", f"algorithm=direct; fma_paired {plan}"
    (y,) = tenon.run(tenon.compile(tenon.model(graph, {"f": w}), 3, *PAIRED, *flags), x=x)
    rows = windows(x, w.shape, (1, 1, 1, 1), 1)[:, :, ::2, ::2].transpose(0, 2, 3, 1, 4, 5)
    y = y.transpose(0, 2, 3, 1).reshape(-1, 70)
    assert errors(y, rows.reshape(len(y), -1), w.reshape(70, -1).T).max() <= BOUND / 10
