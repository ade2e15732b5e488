"""The sign of a zero result, against numpy."""

import numpy as np
import pytest

from tests.support.command import assert_close
from tests.support.one_node import OneNode


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_sign_gives_a_positive_zero(tenon, dtype):
    x = np.array([0, -0.0, 2, -2, np.inf, -np.inf, np.nan], dtype)
    (actual,) = OneNode(tenon, "Sign", [x], opset=13).run(x)
    assert_close(actual, np.sign(x))
    assert not np.signbit(actual[:2]).any()
