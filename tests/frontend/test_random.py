"""The random operators' distributions. Every run is seeded, so no test here is flaky.

A sound generator would miss any one bound with a probability of about 1e-5 or less.
"""

import math

import numpy as np
import pytest

from tests.support.command import LEVELS
from tests.support.runtime import Session

COUNT = 100_000
SIGMAS = 4.5
X = {"x": np.full((1, COUNT), 0.3, np.float32)}
DRAWS = [
    f"RandomUniform<shape=[1, {COUNT}]>()",
    f"RandomNormal<shape=[1, {COUNT}]>()",
    "RandomUniformLike(x)",
    "RandomNormalLike(x)",
    "Bernoulli(x)",
    "Dropout(x, ratio, training)",
    f"Multinomial<sample_size={COUNT}>(logits)",
]
WEIGHTS = {
    "ratio": np.array(0.25, np.float32),
    "training": np.array(True),
    "logits": np.float32([[1000, -np.inf, 1001, 998, 1000.5, -np.inf]]),
}


def compiled(tenon, *draws, level=3):
    outputs = ", ".join(f"y{k}" for k in range(len(draws)))
    nodes = "\n".join(f"y{k} = {draw}" for k, draw in enumerate(draws))
    graph = f"main (float[1, n] x) => ({outputs}) {{ {nodes} }}"
    return tenon.compile(tenon.model(graph, WEIGHTS), level)


def drawn(artifact, seed=1, threads=0):
    with Session(artifact, threads, seed) as session:
        return [y.ravel() for y in session.run(X)]


def assert_standard(terms):
    """The terms are independent, with mean 0 and variance 1."""
    assert abs(terms.mean()) < SIGMAS / math.sqrt(terms.size)


def assert_uniform(u):
    """By Kolmogorov and Smirnov's statistic."""
    assert np.abs(np.sort(u) - np.arange(u.size) / u.size).max() < 2.5 / math.sqrt(u.size)


@pytest.mark.parametrize("dtype", [1, 11])
def test_continuous_distributions(tenon, dtype):
    uniform = f"RandomUniformLike<low=-2.0, high=6.0, dtype={dtype}>(x)"
    normal = f"RandomNormalLike<mean=3.0, scale=0.5, dtype={dtype}>(x)"
    u, z = (y.astype(float) for y in drawn(compiled(tenon, uniform, normal)))
    assert u.min() >= -2
    assert u.max() < 6
    assert_uniform((u + 2) / 8)
    z = (z - 3) / 0.5
    assert_uniform((1 + np.vectorize(math.erf)(z / math.sqrt(2))) / 2)
    for power, mean, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)]:
        assert_standard((z**power - mean) / math.sqrt(variance))


def test_discrete_distributions(tenon):
    heads, kept, classes = drawn(compiled(tenon, *DRAWS[-3:]))
    assert set(heads) == {0, 1}
    assert_standard((heads - 0.3) / math.sqrt(0.3 * 0.7))
    assert_standard(((kept == 0) - 0.25) / math.sqrt(0.25 * 0.75))
    weights = np.exp(WEIGHTS["logits"][0] - 1000)
    expected, counts = COUNT * weights / weights.sum(), np.bincount(classes, minlength=6)
    possible = expected > 0
    assert not counts[~possible].any()
    assert ((counts - expected)[possible] ** 2 / expected[possible]).sum() < 26  # Chi-square, 3.


def test_nodes_calls_seeds_and_neighbours_are_independent(tenon):
    artifact = compiled(tenon, *DRAWS, *DRAWS)
    with Session(artifact, seed=1) as session:
        first, second = ([y.ravel() for y in session.run(X)] for _ in range(2))
    series = [*first, *second, *drawn(artifact, seed=2), *(np.roll(y, 1) for y in first)]
    correlations = np.corrcoef(series) - np.eye(len(series))
    assert np.abs(correlations).max() < (SIGMAS + 1.5) / math.sqrt(COUNT)  # Of 1,540 pairs.


def test_levels_and_threads_draw_alike(tenon):
    artifacts = [compiled(tenon, *DRAWS, level=level) for level in LEVELS]
    expected = drawn(artifacts[0], threads=1)
    for artifact in artifacts:
        for threads in (1, 3):
            np.testing.assert_allclose(drawn(artifact, threads=threads), expected, 1e-5, 1e-6)


def test_a_seed_attribute_overrides_the_context(tenon):
    artifact = compiled(
        tenon, "Bernoulli<seed=5.0>(x)", "Multinomial<seed=5.0, sample_size=99>(logits)"
    )
    for one, other in zip(drawn(artifact, seed=1), drawn(artifact, seed=2), strict=True):
        np.testing.assert_array_equal(one, other)


def test_an_old_dropout_that_is_not_a_test_drops(tenon):
    graph = "main (float[n] x) => (y, mask) { y, mask = Dropout<is_test=0, ratio=0.75>(x) }"
    y, mask = tenon.run(tenon.model(graph, opset=6), x=np.ones(4000, np.float32))
    np.testing.assert_array_equal(y, 4 * mask)
    assert 0.2 < mask.mean() < 0.3
