"""Quantized, float16 and fused encoders lose no more accuracy in Tenon than in ONNX Runtime."""

from functools import cache, partial

import numpy as np
import onnx
import pytest

from tests.models.peer import Peer
from tests.models.test_real_models import unit_embeddings
from tests.support.model_inputs import PHONEMES, log_mel, phonemes, sentences
from tests.support.real_models import exported, minilm, minilm_quantized, piper

pytestmark = pytest.mark.real_model

BATCHES = [sentences(*shape) for shape in [(1, 16), (8, 7), (3, 33), (1, 128), (12, 12)]]
# Each variant's file, and operators that make it that variant.
VARIANTS = {
    "float16": (partial(exported, "minilm_float16"), {"Cast"}),
    "published_int8": (minilm_quantized, {"MatMulInteger"}),
    "int8": (partial(exported, "minilm_int8"), {"MatMulInteger"}),
    "uint8": (partial(exported, "minilm_uint8"), {"MatMulInteger"}),
    "q4": (partial(exported, "minilm_q4"), {"MatMulNBits"}),
    "fused": (
        partial(exported, "minilm_fused"),
        {"Attention", "BiasGelu", "EmbedLayerNormalization", "SkipLayerNormalization"},
    ),
    "fused_int8": (partial(exported, "minilm_fused_int8"), {"QAttention"}),
}


def embeddings(engine):
    return np.concatenate([unit_embeddings(engine.run(x)[0], x["attention_mask"]) for x in BATCHES])


@cache
def float32_embeddings():
    return embeddings(Peer(minilm()))


@pytest.mark.parametrize("variant", VARIANTS)
def test_embeddings_are_as_close_as_onnx_runtimes(compiled, variant):
    fetch, operators = VARIANTS[variant]
    path = fetch()
    assert operators <= {node.op_type for node in onnx.load(path).graph.node}
    ours, theirs = (
        np.linalg.norm(embeddings(engine) - float32_embeddings(), axis=1).mean()
        for engine in (compiled(path), Peer(path))
    )
    print(f"{variant}: {ours:.3g} from float32, and ONNX Runtime {theirs:.3g}")
    # The engines round activations differently, so their errors are two draws of the same noise.
    assert ours <= 1.1 * theirs + 1e-5


def test_whisper_in_float16_is_as_close_as_onnx_runtimes(compiled):
    """Its LayerNorms are spelled out, and their squares are too large for float16."""
    path = exported("whisper_small_encoder_float16")
    (sound,) = Peer(piper()).run(phonemes(1, len(PHONEMES), noise=0))
    inputs = {"input_features": log_mel(sound.ravel(), rate=22050)[None]}
    assert "Pow" in {node.op_type for node in onnx.load(path).graph.node}
    (exact,) = Peer(exported("whisper_small_encoder")).run(inputs)
    norms = np.linalg.norm(exact, axis=-1)

    def errors(name, engine):
        (states,) = engine.run(inputs)
        distance = (np.linalg.norm(states - exact, axis=-1) / norms).mean()
        cosine = ((states * exact).sum(axis=-1) / (np.linalg.norm(states, axis=-1) * norms)).min()
        print(f"{name}: {distance:.3g} from float32, and the worst row's cosine is {cosine:.6f}")
        return np.array([distance, 1 - cosine])

    assert all(errors("Tenon", compiled(path)) <= 1.1 * errors("ONNX Runtime", Peer(path)))
