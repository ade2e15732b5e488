"""A rotation keeps its input's norm only if its sine and cosine see one and the same draw."""

import numpy as np
import pytest

from tests.support.command import assert_close
from tests.support.runtime import Session

ROTATE = """
rotate (float[n, 2] x) => (float[n, 2] y) {
    angle = RandomUniform<shape = [1, 1], low = 0.0, high = 6.2831853>()
    cos = Cos(angle)
    sin = Sin(angle)
    minus_sin = Neg(sin)
    top = Concat<axis = 1>(cos, sin)
    bottom = Concat<axis = 1>(minus_sin, cos)
    rotation = Concat<axis = 0>(top, bottom)
    y = MatMul(x, rotation)
}
"""
STEPS = 50
START = np.random.default_rng(0).standard_normal((37, 2), np.float32)
# A step rounds the sine, the cosine, two products and a sum.
STEP_ERROR = 4 * np.finfo(np.float32).eps


def as_complex(points):
    return points.astype(np.float64) @ [1, 1j]


def assert_turns_anew(step):
    points, angles = START, []
    for _ in range(STEPS):
        turned = step(points)
        turns = as_complex(turned) / as_complex(points)
        np.testing.assert_allclose(turns, turns[0] / abs(turns[0]), rtol=2 * STEP_ERROR)
        angles.append(np.angle(turns[0]))
        points = turned
    np.testing.assert_allclose(
        abs(as_complex(points)), abs(as_complex(START)), rtol=STEPS * STEP_ERROR
    )
    # Fresh angles all fall within one half of the circle once in 10^13 trials.
    ordered = np.sort(angles)
    gaps = np.diff(ordered, append=ordered[0] + 2 * np.pi)
    assert gaps.max() < np.pi
    assert np.count_nonzero(gaps < 1e-6) <= 2


@pytest.fixture
def artifact(tenon, level):
    return tenon.compile(tenon.model(ROTATE), level)


def test_in_one_context(artifact):
    with Session(artifact) as session:
        assert_turns_anew(lambda x: session.run({"x": x})[0])


def test_through_the_command_line(tenon, artifact):
    assert_turns_anew(lambda x: tenon.run(artifact, x=x)[0])


def test_a_seed_gives_one_draw_at_every_level(tenon, artifact):
    (expected,) = tenon.run(tenon.model(ROTATE), "-O0", "--seed", 7, x=START)
    assert_close(tenon.run(artifact, "--seed", 7, x=START)[0], expected)
    with Session(artifact, seed=7) as session:
        assert_close(session.run({"x": START})[0], expected)
    assert not np.allclose(tenon.run(artifact, "--seed", 8, x=START)[0], expected)
