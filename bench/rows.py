"""What is measured. A model is compiled once, and that artifact serves all of its rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from tests.support import model_inputs, real_models
from tests.support.model_inputs import GPT2, Inputs, images, normal, sentences


def matmul() -> Path:
    path = real_models.CACHE / "matmul.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    text = """<ir_version: 10, opset_import: ["": 21]>
        product (float[m,k] a, float[k,n] b) => (float[m,n] c) { c = MatMul(a, b) }"""
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def squares(size: int) -> Inputs:
    return {"a": normal(size, size) / size**0.5, "b": normal(size, size, seed=1)}


def voice_chunk() -> Inputs:
    return {"input": normal(1, 576) / 10, "state": normal(2, 1, 128) / 10, "sr": np.array(16000)}


EXPORTED = "bert", "vit", "resnet50", "mobilenetv2", "gpt2", "whisper_encoder", "gcn"
MODELS: dict[str, Callable[[], Path]] = {
    "minilm": real_models.minilm,
    "piper": real_models.piper,
    "silero": real_models.silero,
    "magika": real_models.magika,
    "matmul": matmul,
    **{name: partial(real_models.exported, name) for name in EXPORTED},
}


@dataclass(frozen=True)
class Row:
    name: str
    model: str
    inputs: Callable[[], Inputs]
    atol: float = 1e-4  # docs/models.md explains the larger ones.


ROWS = [
    Row("minilm-1x16", "minilm", partial(sentences, 1, 16)),
    Row("minilm-1x128", "minilm", partial(sentences, 1, 128)),
    Row("minilm-8x77", "minilm", partial(sentences, 8, 77)),
    Row("minilm-1x384", "minilm", partial(sentences, 1, 384)),
    Row("bert-1x128", "bert", partial(sentences, 1, 128)),
    Row("vit", "vit", partial(images, 1)),
    Row("resnet50", "resnet50", partial(images, 1)),
    Row("mobilenetv2", "mobilenetv2", partial(images, 1)),
    Row("gpt2-prompt", "gpt2", partial(GPT2.inputs, 1, 64, past=0), atol=3e-4),
    Row("gpt2-token", "gpt2", partial(GPT2.inputs, 1, 1, past=256), atol=3e-4),
    Row("whisper-encoder", "whisper_encoder", partial(model_inputs.spectrograms, 1), atol=1e-3),
    Row("piper", "piper", partial(model_inputs.phonemes, 1, 100, noise=0)),
    Row("silero", "silero", voice_chunk),
    Row("magika", "magika", partial(model_inputs.files, 1)),
    Row("gcn", "gcn", partial(model_inputs.random_graph, 20_000, 200_000)),
    Row("matmul-10", "matmul", partial(squares, 10)),
    Row("matmul-257", "matmul", partial(squares, 257)),
    Row("matmul-1024", "matmul", partial(squares, 1024)),
]
