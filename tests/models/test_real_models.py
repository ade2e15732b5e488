"""Models without state, each compiled once and run at many shapes, against ONNX Runtime."""

from functools import cache, partial

import numpy as np
import pytest

from tests.models.peer import ATOL, WHISPER_ATOL, Peer, assert_match
from tests.support.command import LEVELS
from tests.support.model_inputs import files, images, random_graph, sentences, spectrograms
from tests.support.real_models import exported, magika, minilm

pytestmark = pytest.mark.real_model

# Sizes fall on both sides of tile edges, and shrink as well as grow from one call to the next.
SENTENCES = [(1, 16), (1, 1), (2, 7), (1, 128), (5, 3), (3, 33), (1, 17), (2, 77), (1, 2)]
IMAGES = [(1, 32, 32), (1, 224, 224), (3, 33, 47), (1, 1, 1), (2, 97, 64), (1, 7, 161)]
GRAPHS = [(34, 156), (1, 1), (20_000, 200_000), (7, 0), (3, 50), (1, 0), (501, 333)]
MODELS = {
    "minilm": (sentences, SENTENCES),
    "bert": (sentences, SENTENCES),
    "resnet50": (images, IMAGES),
    "mobilenetv2": (images, [(1,), (3,), (2,)]),
    "vit": (images, [(1,), (3,), (2,)]),
    "whisper_encoder": (spectrograms, [(2,), (1,)]),
    "magika": (files, [(1,), (5,), (2,)]),
    "gcn": (random_graph, GRAPHS),
    "graphsage": (random_graph, GRAPHS),
    "gat": (random_graph, GRAPHS),
}
PUBLISHED = {"minilm": minilm, "magika": magika}
TOO_SLOW_UNOPTIMIZED = {"bert", "vit", "whisper_encoder"}


def model_file(name):
    return PUBLISHED.get(name, partial(exported, name))()


@cache
def expectations(name):
    make_inputs, shapes = MODELS[name]
    peer = Peer(model_file(name))
    return [(inputs, peer.run(inputs)) for inputs in (make_inputs(*s) for s in shapes)]


@pytest.mark.parametrize(
    ("name", "level"),
    [
        pytest.param(name, level, id=f"{name}-O{level}")
        for name in MODELS
        for level in ([3] if name in TOO_SLOW_UNOPTIMIZED else LEVELS)
    ],
)
def test_matches_onnx_runtime(compiled, name, level):
    session = compiled(model_file(name), level)
    atol = WHISPER_ATOL if name == "whisper_encoder" else ATOL
    for inputs, outputs in expectations(name):
        assert_match(session.run(inputs), outputs, atol)


def unit_embeddings(hidden, mask):
    pooled = (hidden * mask[..., None]).sum(axis=1)
    return pooled / np.linalg.norm(pooled, axis=1, keepdims=True)


def test_float16_embeddings_point_the_same_way(compiled):
    session = compiled(exported("minilm_float16"))
    for inputs, (single,) in expectations("minilm"):
        (half,) = session.run(inputs)
        mask = inputs["attention_mask"]
        cosines = (unit_embeddings(half, mask) * unit_embeddings(single, mask)).sum(axis=1)
        assert cosines.min() >= 0.999
