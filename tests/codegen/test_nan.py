"""A NaN through two bounds in a row, of which LLVM would keep only the first."""

import numpy as np
import pytest

X = np.tile(np.float32([np.nan, -2, 3, 0]), 19)


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("r = Relu(x) u = Cast<to=12>(r) y = Cast<to=1>(u)", [0, 0, 3, 0]),
        ("r = Relu(x) u = Cast<to=13>(r) y = Cast<to=1>(u)", [0, 0, 3, 0]),
        ("r = Relu(x) c = Greater(r, zero) y = Where(c, r, zero)", [0, 0, 3, 0]),
        (
            "b = Greater(x, one) r = Where(b, one, x) c = Less(r, one) y = Where(c, r, one)",
            [1, -2, 1, 0],
        ),
    ],
)
def test_the_second_bound_replaces_it(tenon, level, nodes, expected):
    graph = f"g(float[n] x) => (float[n] y) <float zero = {{0}}, float one = {{1}}> {{ {nodes} }}"
    (y,) = tenon.run(tenon.compile(tenon.model(graph), level), x=X)
    np.testing.assert_array_equal(y, np.tile(expected, 19))
