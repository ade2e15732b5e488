"""A few long reductions are cut into parts, whose totals a second call joins."""

import numpy as np
import pytest

from tests.codegen.test_sweeps import TARGETS, has_plan
from tests.support.command import assert_close
from tests.support.one_node import noise
from tests.support.runtime import Session

REDUCTIONS = {
    "ReduceSum": np.sum,
    "ReduceMax": lambda x, **how: np.max(x, initial=-np.inf, **how),
    "ReduceSumSquare": lambda x, **how: np.sum(x * x, **how),
}
# One part, two, a short last one, the most, too many sums to cut, and no terms.
SHAPES = [(1, 3, 5, 7), (1, 64, 64, 16), (2, 131, 67, 19), (1, 1, 9000, 130), (40, 9, 60, 33)]
SHAPES += [(1, 600, 1, 2100), (1, 0, 4, 5)]


@TARGETS
@pytest.mark.parametrize("op", REDUCTIONS)
@pytest.mark.parametrize("axes", [(1, 2), (0, 2), (0, 1, 2), (0, 1, 2, 3)])
def test_parts_are_joined_alike_on_any_threads(tenon, tune, op, axes):
    graph = f"g(float[n,h,w,c] x) => (float[?,?,?,?] y) {{ y = {op}(x, axes) }}"
    model = tenon.model(graph, {"axes": np.array(axes)})
    assert has_plan(tenon, model, "split=32")
    artifact = tenon.compile(model, 3, "--tune", tune)
    with Session(artifact, threads=1) as one, Session(artifact, threads=3) as several:
        for shape in SHAPES:
            x = noise(*shape) + 1
            (y,) = one.run({"x": x})
            expected = REDUCTIONS[op](np.float64(x), axis=axes, keepdims=True)
            assert_close(y, np.float32(expected), rtol=1e-5)
            np.testing.assert_array_equal(*several.run({"x": x}), y)


@pytest.mark.parametrize("axes", [(0,), (0, 1)])
def test_an_extreme_counts_in_any_part(tenon, axes):
    graph = """g(float[n,24] x) => (float[?,?] y) {
        high = ReduceMax(x, axes) low = ReduceMin(x, axes) y = Sub(high, low) }"""
    with Session(tenon.compile(tenon.model(graph, {"axes": np.array(axes)}))) as session:
        for row, value in (0, 50), (4097, -50), (20_000, np.nan), (29_999, 50):
            x = noise(30_000, 24)
            x[row, 23] = value
            np.testing.assert_array_equal(*session.run({"x": x}), np.ptp(x, axes, keepdims=True))
