"""Products of two run-time operands, at sizes where their blocking changes, against numpy."""

import json

import numpy as np
import pytest

from tests.support.command import assert_close
from tests.support.one_node import noise
from tests.support.runtime import Session

SIZES = [(0, 5, 3), (3, 0, 5), (1, 300, 17), (257, 257, 257), (1100, 310, 150), (90, 2500, 67)]


@pytest.mark.parametrize("tune", ["x86-64-v3", "x86-64-v4"])
def test_any_thread_count_gives_the_same_right_bits(tenon, tune):
    text = "g(float[b,m,k] x, float[b,k,n] w) => (float[b,m,n] y) { y = MatMul(x, w) }"
    artifact = tenon.compile(tenon.model(text), 3, "--tune", tune)
    with Session(artifact, 1) as alone, Session(artifact, 3) as shared:
        for m, k, n in SIZES:
            inputs = {"x": noise(2, m, k) / 32, "w": noise(2, k, n, seed=1)}
            (y,) = alone.run(inputs)
            assert_close(y, np.float32(np.float64(inputs["x"]) @ inputs["w"]), rtol=1e-4)
            assert np.array_equal(y, *shared.run(inputs))


@pytest.mark.parametrize("tune", ["x86-64-v3", "x86-64-v4"])
@pytest.mark.parametrize("depth", [384, 385, 388, 768, 771, 100_001])
def test_a_deep_sum_stays_accurate(tenon, tune, depth):
    """Equal terms are all rounded the same way: in one chain, 100,001 are off by 1.4e-4."""
    x, w = np.full((7, depth), 0.1, np.float32), np.ones((depth, 17), np.float32)
    text = """g(float[m,k] x, float[k,n] v) => (y, z) { y = MatMul(x, w) z = MatMul(x, v) }"""
    for actual in tenon.run(tenon.model(text, {"w": w}), "--tune", tune, x=x, v=w):
        assert_close(actual, np.float32(np.float64(x) @ w), rtol=1e-5)


@pytest.mark.parametrize("tune", ["x86-64-v3", "x86-64-v4"])
@pytest.mark.parametrize("turns", [False, True])
def test_few_rows_or_columns_at_run_time(tenon, tune, turns):
    text = f"""g(float[m,k] x, float[{"n,k" if turns else "k,n"}] w, float[n] c) => (float[m,n] y)
        {{ y = Gemm<transB={int(turns)}>(x, w, c) }}"""
    model = tenon.model(text)
    assert "chosen  gemv" in tenon.call("compile", model, "--emit", "plan", "--tune", tune).stdout
    sizes = (1, 1, 1), (1, 0, 5), (1, 7000, 35), (4, 37, 2100), (8, 395, 19), (9, 401, 70)
    with Session(tenon.compile(model, 3, "--tune", tune), 2) as session:
        for m, k, n in (*sizes, (50, 33, 1), (37, 800, 3), (0, 5, 5), (3, 5, 0)):
            x, w, c = noise(m, k) / 32, noise(k, n, seed=1), noise(n, seed=2)
            (y,) = session.run({"x": x, "w": np.ascontiguousarray(w.T if turns else w), "c": c})
            assert_close(y, np.float32(np.float64(x) @ w + c), atol=1e-5)


def exact_in_16_bits(name):
    """Each finite value once, and zeros to fill the rows."""
    bits = np.arange(1 << 16, dtype=np.uint32)
    values = bits.astype("u2").view("f2") if name == "float16" else (bits << 16).view("f")
    return np.where(np.isfinite(values), values, 0).astype("f").reshape(512, 128)


@pytest.mark.parametrize("last", [0, 1 + 2**-11, 2**-25 + 2**-35, 65536 + 64])
@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_weights_are_narrowed_only_if_none_changes(tenon, name, last):
    w = exact_in_16_bits(name)
    w[-1, -1] = last
    text = """g(int64[n] ids, float[n,512] x) => (float[n,128] rows, float[n,128] y)
        { rows = Gather(w, ids) y = MatMul(x, w) }"""
    model = tenon.model(text, {"w": w})
    artifact = tenon.compile(model)
    for file in model, artifact:
        facts = json.loads(tenon.call("inspect", file, "--json").stdout)
        assert facts["narrowed_weights"] == (0 if last else w.size)
    for ids in np.arange(512), np.array([511]):
        rows, y = tenon.run(artifact, ids=ids, x=np.eye(512, dtype="f")[ids])
        assert rows.tobytes() == w[ids].tobytes()
        np.testing.assert_array_equal(y, w[ids])


def test_a_folded_weight_outlives_its_reshape_for_a_later_reader(tenon):
    """It is large, so that its memory would be unmapped if folding freed it early."""
    w = np.random.default_rng(0).normal(size=1 << 20).astype("f")
    graph = """g(float[1024,1024] x) => (float[1024,1024] y, float[1024,1024] z)
        <int64[2] square = {1024, 1024}> {
        a = Abs(w) r = Reshape(a, square) root = Sqrt(r) y = Add(x, root) z = Mul(x, r) }"""
    x = np.flip(w).reshape(1024, 1024)
    y, z = tenon.run(tenon.model(graph, {"w": w}), x=x)
    r = np.abs(w).reshape(1024, 1024)
    np.testing.assert_array_equal(y, x + np.sqrt(r))
    np.testing.assert_array_equal(z, x * r)
