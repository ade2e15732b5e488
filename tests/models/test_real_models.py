"""Full-size models, each compiled once a level and run at many shapes, against ONNX Runtime."""

from functools import cache

import onnxruntime
import pytest

from tests.support import real_models
from tests.support.command import assert_close
from tests.support.runtime import Session

pytestmark = pytest.mark.real_model

# Sizes fall on both sides of tile edges, and shrink as well as grow from one call to the next.
MODELS = {
    "minilm": (
        real_models.minilm,
        real_models.minilm_inputs,
        [(1, 16), (1, 1), (2, 7), (1, 128), (5, 3), (3, 33), (1, 17), (2, 77), (1, 2)],
    ),
    "resnet50": (
        real_models.resnet50,
        real_models.resnet50_inputs,
        [(1, 32, 32), (1, 224, 224), (3, 33, 47), (1, 1, 1), (2, 97, 64), (1, 7, 161)],
    ),
}


@cache
def expectations(name):
    fetch, make_inputs, shapes = MODELS[name]
    peer = onnxruntime.InferenceSession(fetch())
    return [(inputs, peer.run(None, inputs)) for inputs in (make_inputs(*s) for s in shapes)]


@pytest.mark.parametrize("name", MODELS)
def test_matches_onnx_runtime(tenon, name, level):
    artifact = tenon.compile(MODELS[name][0](), level)
    with Session(artifact) as session:
        for inputs, outputs in expectations(name):
            for actual, expected in zip(session.run(inputs), outputs, strict=True):
                assert_close(actual, expected, rtol=1e-3, atol=1e-4)
    artifact.unlink()  # pytest keeps its scratch folders, and this is 100 MB.
