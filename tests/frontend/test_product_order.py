"""Einsums and chains of products take a cheap order at any sizes, and keep their answers."""

import json

import numpy as np
import pytest

from tests.support.command import assert_close
from tests.support.one_node import noise

CHAIN = "t = MatMul(a, b) y = MatMul(t, c)"


def model_of(tenon, nodes, shapes, element="float"):
    inputs = ", ".join(f"{element}[{s}] {name}" for name, s in zip("abcde", shapes, strict=False))
    return tenon.compile(tenon.model(f"main ({inputs}) => (y) {{ {nodes} }}"))


def operations(tenon, artifact, inputs):
    words = tenon.arguments(inputs)
    report = tenon.call("bench", artifact, *words, "--runs", 1, "--profile", "--json").stdout
    return sum(site["operations"] for site in json.loads(report)["profile"])


@pytest.mark.parametrize(
    ("nodes", "equation", "sizes"),
    [
        (CHAIN, "ij,jk,kl->il", ["i=200 j=200 k=200 l=1", "i=1 j=200 k=200 l=200"]),
        ("t = MatMul(b, c) y = MatMul(a, t)", "ij,jk,kl->il", ["i=2 j=200 k=200 l=200"]),
        ("t = MatMul(a, b) u = Transpose(t) y = MatMul(u, c)", "ij,jk,i->k", ["i=200 j=200 k=200"]),
        (CHAIN, "nij,njk,kl->nil", ["n=3 i=300 j=4 k=300 l=5"]),
        (
            "",
            "ij,kl,jk->il",
            ["i=60 j=60 k=60 l=60", "i=300 j=200 k=200 l=1", "i=1 j=200 k=200 l=300"],
        ),
        ("", "bqd,bkd,bke->bqe", ["b=2 q=400 k=400 d=4 e=4", "b=2 q=4 k=4 d=400 e=400"]),
        ("", "ij,jk,kl,lm,m->i", ["i=90 j=90 k=90 l=90 m=90"]),
        ("", "ij,jk,kl,lm->im", ["i=200 j=200 k=1 l=200 m=200", "i=1 j=200 k=200 l=200 m=200"]),
    ],
)
def test_work_is_near_the_least(tenon, nodes, equation, sizes):
    terms = equation.split("->")[0].split(",")
    nodes = nodes or f'y = Einsum<equation="{equation}">({", ".join("abcde"[: len(terms)])})'
    artifact = model_of(tenon, nodes, [",".join(term) for term in terms])
    for spelled in sizes:
        size = {word[0]: int(word[2:]) for word in spelled.split()}
        values = [noise(*map(size.get, term), seed=k) / 8 for k, term in enumerate(terms)]
        inputs = dict(zip("abcde", values, strict=False))
        exact = np.einsum(equation, *(x.astype(float) for x in values), optimize=True)
        assert_close(tenon.run(artifact, **inputs)[0], exact.astype(np.float32), atol=1e-4)
        report = np.einsum_path(equation, *values, optimize=("optimal", 1 << 40))[1]
        least = float(report.split("Optimized FLOP count:")[1].split()[0])
        assert operations(tenon, artifact, inputs) < 4 * least


@pytest.mark.parametrize("shapes", [("n,n", "n,n", "n"), ("128,128", "128,128", "128")])
def test_factors_beyond_the_safe_range_keep_their_order(tenon, shapes):
    artifact = model_of(tenon, CHAIN, shapes)
    a, b, c = (abs(noise(*shape, seed=k)) for k, shape in enumerate([(128, 128)] * 2 + [(128,)]))
    for scales in (1e-30, 1e25, 1e25), (1e30, 1e-25, 1e-25), (1, 0, 1):
        x, y, z = (m * np.float32(scale) for m, scale in zip((a, b, c), scales, strict=True))
        assert_close(tenon.run(artifact, a=x, b=y, c=z)[0], (x @ y) @ z, atol=0)
    # Each row of a b is positive, while b c holds both infinities.
    b[0], c[0] = -1e-3, np.inf
    assert np.isposinf(tenon.run(artifact, a=a, b=b, c=c)[0]).all()


def test_integers_wrap_alike_in_any_order(tenon):
    artifact = model_of(tenon, CHAIN, ("n,n", "n,n", "n"), "int32")
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(-(2**30), 2**30, s, np.int32) for s in ((128, 128), (128, 128), 128))
    inputs = {"a": a, "b": b, "c": c}
    assert_close(tenon.run(artifact, **inputs)[0], (a @ b) @ c)
    assert operations(tenon, artifact, inputs) < 128**3 / 10


def test_an_einsum_of_many_factors(tenon):
    letters = "abcdefghijklmnopqrst"
    terms = [letters[k : k + 2] for k in (*range(0, 19, 2), *range(1, 19, 2))]
    nodes = f'y = Einsum<equation="{",".join(terms)}->at">({", ".join("a" * len(terms))})'
    a = noise(12, 12) / 3
    expected = np.linalg.matrix_power(a.astype(float), len(terms)).astype(np.float32)
    assert_close(tenon.run(model_of(tenon, nodes, ["n,n"]), a=a)[0], expected, atol=1e-3)
