"""Initializers that are stored in other ways than as a dense tensor in the model's file."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.support.command import assert_close
from tests.support.one_node import noise

PRODUCT = "main (float[n,2] x) => (float[n,3] y) { y = MatMul(x, w) }"


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]], ids=["flat", "coordinates"])
def test_sparse_initializer(tenon, indices):
    model = onnx.load(tenon.model(PRODUCT))
    values = numpy_helper.from_array(np.float32([7, -2]), "w")
    places = numpy_helper.from_array(np.int64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3]))
    x = noise(4, 2)
    (y,) = tenon.run(tenon.compile(tenon.save(model)), x=x)
    assert_close(y, x @ np.float32([[0, 7, 0], [0, 0, -2]]))


@pytest.mark.parametrize("offset", [2**31 + 4, 2**32 + 1])
def test_external_data_past_2_gb(tenon, offset):
    w, x = noise(2, 3, seed=1), noise(4, 2)
    with (tenon.folder / "weights").open("wb") as file:
        file.seek(offset)  # Leaves a hole, which takes no room.
        file.write(w.tobytes())
    model = onnx.load(tenon.model(PRODUCT, {"w": w}))
    (tensor,) = model.graph.initializer
    onnx.external_data_helper.set_external_data(tensor, "weights", offset, w.nbytes)
    tensor.ClearField("raw_data")
    (y,) = tenon.run(tenon.compile(tenon.save(model)), x=x)
    assert_close(y, x @ w)
