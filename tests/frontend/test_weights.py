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


def test_a_sparse_initializer_may_be_a_default(tenon):
    model = onnx.load(tenon.model(PRODUCT.replace("x) =>", "x, float[2,3] w) =>")))
    values = numpy_helper.from_array(np.float32([7, -2]), "w")
    places = numpy_helper.from_array(np.int64([1, 5]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3]))
    path, x, w = tenon.save(model), noise(4, 2), noise(2, 3)
    by_default = x @ np.float32([[0, 7, 0], [0, 0, -2]])
    assert_close(tenon.run(path, x=x, w=w)[0], x @ w)
    assert_close(tenon.run(path, x=x)[0], by_default)
    assert_close(tenon.run(tenon.compile(path, 3, "--freeze-defaults"), x=x)[0], by_default)


def test_a_default_gives_its_rank_to_an_input_without_a_shape(tenon):
    x, w, other = noise(4, 2), noise(2, 3), noise(2, 5)
    model = tenon.model("main (float[n,2] x, float[] w) => (y) { y = MatMul(x, w) }", {"w": w})
    assert_close(tenon.run(model, x=x)[0], x @ w)
    assert_close(tenon.run(model, x=x, w=other)[0], x @ other)
