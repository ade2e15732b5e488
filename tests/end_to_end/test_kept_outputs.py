"""--keep leaves some outputs, or slices of them, and only their work."""

import json

import numpy as np
import pytest

from tests.support.command import assert_close

RANDOM = np.random.default_rng(0)
X, W = RANDOM.standard_normal((2, 5, 8), np.float32), RANDOM.standard_normal((8, 40), np.float32)
HEADS = """main (float[b, n, 8] x) => (logits, places, negated) {
    logits = MatMul(x, w) places = NonZero(x) negated = Neg(x) }"""


@pytest.mark.parametrize(
    ("text", "index"),
    [
        ("", np.s_[:]),
        ("[:, -1]", np.s_[:, -1]),
        ("[:,-1:]", np.s_[:, -1:]),
        ("[1, 1:3, :7]", np.s_[1, 1:3, :7]),
        ("[..., 3]", np.s_[..., 3]),
        ("[:, -9:99]", np.s_[:, -9:99]),
        ("[:, 3:1]", np.s_[:, 3:1]),
    ],
)
def test_slices_are_numpys(tenon, level, text, index):
    model = tenon.model(HEADS, {"w": W})
    artifact = tenon.compile(model, level, "--keep", "negated", "--keep", f"logits{text}")
    logits, negated = tenon.run(artifact, x=X)
    assert_close(logits, (X @ W)[index])
    assert_close(negated, -X)


def test_the_rest_is_not_computed(tenon):
    flags = "--json", "-O3", "--dim", "b=2", "--dim", "n=50", "--keep", "logits[:, -1]"
    report = json.loads(tenon.call("inspect", tenon.model(HEADS, {"w": W}), *flags).stdout)
    assert sum(kernel["macs"] for kernel in report["kernels"]) == 2 * W.size
    assert report["data_symbols"] == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("logit", "did you mean 'logits'"),
        ("logits[::2]", "no step"),
        ("logits[0,0,0,0]", "fewer axes"),
        ("logits[a]", "expected a number"),
        ("logits[..., 40]", "out of range"),
        ("logits[99999999999999999999]", "too large"),
    ],
)
def test_refusals(tenon, text, message):
    assert message in tenon.refusal("opt", tenon.model(HEADS, {"w": W}), "--keep", text)


def test_an_index_is_checked_in_each_run(tenon):
    artifact = tenon.compile(tenon.model(HEADS, {"w": W}), 3, "--keep", "logits[:, 5]")
    assert "out of range" in tenon.refusal("run", artifact, *tenon.arguments({"x": X}))
