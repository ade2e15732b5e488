"""The fixtures of every Python test.

def test_relu(tenon, level):
    model = tenon.model("main (float[n] x) => (float[n] y) { y = Relu(x) }")
    x = np.float32([-1, 2])
    (y,) = tenon.run(tenon.compile(model, level), x=x)
    assert_close(y, np.maximum(x, 0))
"""

from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.command import LEVELS, Tenon  # noqa: E402


@pytest.fixture
def tenon(tmp_path: Path) -> Tenon:
    return Tenon(tmp_path)


@pytest.fixture(params=LEVELS, ids=lambda level: f"O{level}")
def level(request: pytest.FixtureRequest) -> int:
    return int(request.param)
