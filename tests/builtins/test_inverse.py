"""Inverses, against LAPACK's in float64."""

import numpy as np
import pytest

from tests.support.command import assert_close
from tests.support.one_node import OneNode, noise


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_inverse(tenon, runner, dtype):
    run = runner(OneNode(tenon, "Inverse", [noise(1, 1, 1).astype(dtype)], microsoft=True).path)
    batches = [noise(5, n, n).astype(dtype) for n in (0, 1, 2, 3, 8, 9, 70)]
    for x in [*batches, np.eye(4, dtype=dtype)[None, [2, 0, 3, 1]]]:
        assert_close(run(x)[0], np.linalg.inv(x.astype(float)).astype(dtype))
    assert not np.isfinite(run(np.array([[[1, 2], [2, 4]]], dtype))[0]).any()
