"""--precision int8 and int4, against numpy."""

import json

import numpy as np
import pytest

from tests.support.command import assert_close
from tests.support.one_node import noise
from tests.support.rounding import in_255_steps

DENSE = "g(float[m,120] x) => (float[m,53] y) { y = MatMul(x, w) }"
TIED = """g(int64[m] ids, float[m,256] x) => (float[m,256] rows, float[m,4100] y) {
    [embed] rows = Gather(table, ids)
    [head] y = MatMul(x, w) }"""


def weights_in(tenon, artifact, depth):
    """Rounding changes no row of the identity."""
    return tenon.run(artifact, x=np.eye(depth, dtype=np.float32))[0]


def nearest_steps(w, bits):
    """The usual way: the largest weight of a block goes to the end of the range."""
    blocks = np.pad(w, [(0, -len(w) % 32), (0, 0)]).reshape(-1, 32, w.shape[1])
    extreme = np.take_along_axis(blocks, np.abs(blocks).argmax(1, keepdims=True), 1)
    end = 2 ** (bits - 1)
    step = np.float32(np.float16(extreme / -end))
    return (np.clip(np.round(blocks / step), -end, end - 1) * step).reshape(-1, w.shape[1])[
        : len(w)
    ]


def quantization(tenon, *words):
    return json.loads(tenon.call("inspect", *words, "--json").stdout)["quantization"]


@pytest.mark.parametrize("bits", [4, 8])
def test_a_product_by_weights(tenon, bits):
    w, flag = noise(120, 53), f"--precision=int{bits}"
    model = tenon.model(DENSE, {"w": w})
    artifact = tenon.compile(model, 3, flag)
    assert f"bits={bits} block=32" in tenon.call("compile", model, flag, "--emit=graph").stdout
    held = weights_in(tenon, artifact, 120)
    assert max(len(np.unique(block)) for block in held[:32].T) <= 2**bits
    error = np.linalg.norm(held - w) / np.linalg.norm(w)
    assert error < 0.97 * np.linalg.norm(nearest_steps(w, bits) - w) / np.linalg.norm(w)

    x = noise(13, 120, seed=1)
    for subject in [artifact], [model, flag, "-O0"]:
        assert_close(*tenon.run(*subject, x=x), in_255_steps(x, 32) @ held, rtol=1e-5)

    figures = {"bits": bits, "products": 1, "tables": 0, "error": pytest.approx(error, abs=2e-6)}
    assert quantization(tenon, artifact) == quantization(tenon, model, flag) == figures
    assert quantization(tenon, model) is None
    assert f"move by {100 * error:.2f}%" in tenon.call("inspect", artifact).stdout
    report = tenon.call("check", model, *tenon.arguments({"x": x}), flag, "--json").stdout
    assert json.loads(report)["verdict"] == "agree"
    assert f"--precision int{bits}: at" in report


def test_terms_with_a_large_gain_get_the_least_error(tenon):
    w, gains = noise(64, 48), np.where(np.arange(64) % 32 == 5, 32, 1).astype(np.float32)
    text = "g(float[m,64] x) => (float[m,48] y) { t = Mul(x, gains) y = MatMul(t, w) }"
    artifact = tenon.compile(tenon.model(text, {"w": w, "gains": gains}), 3, "--precision=int4")
    errors = np.abs(weights_in(tenon, artifact, 64) / gains[:, None] - w).mean(1)
    assert errors[gains > 1].max() < errors[gains == 1].min() / 3


@pytest.mark.parametrize("size", [0, 1e-30, 1e-7, 1e7])
def test_scales_beyond_float16(tenon, size):
    w = noise(120, 53)
    w[:, 7] *= np.float32(size)
    held = weights_in(
        tenon, tenon.compile(tenon.model(DENSE, {"w": w}), 3, "--precision=int8"), 120
    )
    assert np.all(np.abs(held - w) <= np.abs(w).max(0) / 64)


@pytest.mark.parametrize("weight", [np.nan, np.inf, 1e30])
def test_weights_that_no_integer_stands_for_stay(tenon, weight):
    w = noise(120, 53)
    w[3, 4] = weight
    model, x = tenon.model(DENSE, {"w": w}), noise(2, 120)
    assert_close(*tenon.run(model, "--precision=int4", x=x), x @ w, rtol=1e-4)
    assert "changes nothing" in tenon.call("inspect", model, "--precision=int4").stdout


def test_transposed_float16_weights_in_a_branch(tenon):
    w = noise(40, 64).astype(np.float16)
    text = """g(float16[m,64] x, bool c) => (float16[m,40] y) {
        y = If(c) <then_branch = t() => (float16[m,40] a) { a = Gemm<transB=1>(x, w) },
                   else_branch = e() => (float16[m,40] b) { p = Gemm<transB=1>(x, w) b = Neg(p) }>
    }"""
    artifact = tenon.compile(tenon.model(text, {"w": w}), 3, "--precision=int8")
    assert quantization(tenon, artifact)["products"] == 2
    (y,) = tenon.run(artifact, x=np.eye(64, dtype=np.float16), c=np.array(False))
    assert_close(y, -w.T, rtol=0, atol=0.03)


@pytest.mark.parametrize("bits", [4, 8])
def test_tied_embeddings_are_stored_once(tenon, bits):
    table = noise(4100, 256)
    model = tenon.model(TIED, {"table": table, "w": table.T.copy()})
    artifact = tenon.compile(model, 3, f"--precision=int{bits}")
    assert artifact.stat().st_size < table.size * (bits + 0.5) / 8 + 100_000
    ids = np.arange(-128, 128) * 32 + 3
    rows, held = tenon.run(artifact, ids=ids, x=np.eye(256, dtype=np.float32))
    assert_close(rows, held.T[ids], rtol=1e-6, atol=0)
    assert np.linalg.norm(rows - table[ids]) < 1.5 / 2**bits * np.linalg.norm(table[ids])
    arguments = tenon.arguments({"ids": np.array([4100]), "x": noise(1, 256)})
    assert "out of range" in tenon.refusal("run", artifact, *arguments)


def test_named_nodes_stay_float(tenon):
    table, ids, x = noise(4100, 256), np.array([0, -1, 77]), noise(3, 256, seed=1)
    model = tenon.model(TIED, {"table": table, "w": table.T.copy()})
    rows, y = tenon.run(model, "--precision=int4", "--keep-float=h*d", ids=ids, x=x)
    assert_close(y, x @ table.T, rtol=1e-4)
    assert 0 < np.abs(rows - table[ids]).max() < 0.03  # A table of its own has 8 bits.
    rows, y = tenon.run(model, "--precision=int4", "--keep-float=embed", ids=ids, x=x)
    assert np.array_equal(rows, table[ids])
    assert np.abs(y - x @ table.T).max() > 1
    assert "no node is named 'hea'" in tenon.refusal(
        "inspect", model, "--precision=bf16", "--keep-float=hea"
    )
    assert "needs --precision" in tenon.refusal("inspect", model, "--keep-float=head")
