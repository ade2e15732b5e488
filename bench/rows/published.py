"""Models with published weights, which docs/models.md lists, in float32 and in low precision."""

from __future__ import annotations

import importlib
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx

from bench.rows.row import Model, Row, close, rounded, written
from tests.support import model_inputs, real_models
from tests.support.model_inputs import CACHE_FLAGS, GPT2, SMOLLM2, Inputs, images, normal, sentences


def exported(name: str, flags: tuple[str, ...] = ()) -> Model:
    return Model(name.replace("_", "-"), partial(real_models.exported, name), flags)


def product() -> onnx.ModelProto:
    text = """<ir_version: 10, opset_import: ["": 21]>
        product (float[m,k] a, float[k,n] b) => (float[m,n] c) { c = MatMul(a, b) }"""
    return onnx.parser.parse_model(text)


def squares(size: int) -> Inputs:
    return {"a": normal(size, size) / size**0.5, "b": normal(size, size, seed=1)}


def voice_chunk() -> Inputs:
    return {"input": normal(1, 576) / 10, "state": normal(2, 1, 128) / 10, "sr": np.array(16000)}


def float32_rows() -> list[Row]:
    minilm, matmul = Model("minilm", real_models.minilm), Model("matmul", partial(written, product))
    piper = Model("piper", real_models.piper)
    gpt2 = exported("gpt2")  # It copies its keys and values, as the peers do.
    whisper, spectrogram = exported("whisper_encoder"), partial(model_inputs.spectrograms, 1)
    return [
        Row("minilm-1x16", minilm, partial(sentences, 1, 16)),
        Row("minilm-1x128", minilm, partial(sentences, 1, 128)),
        Row("minilm-8x77", minilm, partial(sentences, 8, 77)),
        Row("minilm-1x384", minilm, partial(sentences, 1, 384)),
        Row("bert-1x128", exported("bert"), partial(sentences, 1, 128)),
        Row("vit", exported("vit"), partial(images, 1)),
        Row("resnet50", exported("resnet50"), partial(images, 1)),
        Row("mobilenetv2", exported("mobilenetv2"), partial(images, 1)),
        Row("gpt2-prompt", gpt2, partial(GPT2.inputs, 1, 64, past=0), close(3e-4)),
        Row("gpt2-token", gpt2, partial(GPT2.inputs, 1, 1, past=256), close(3e-4)),
        Row("whisper-encoder", whisper, spectrogram, close(1e-3)),
        Row("piper", piper, partial(model_inputs.phonemes, 1, 100, noise=0)),
        Row("silero", Model("silero", real_models.silero), voice_chunk),
        Row("magika", Model("magika", real_models.magika), partial(model_inputs.files, 1)),
        Row("gcn", exported("gcn"), partial(model_inputs.random_graph, 20_000, 200_000)),
        *(Row(f"matmul-{n}", matmul, partial(squares, n)) for n in (10, 257, 1024)),
    ]


def quantized_resnet() -> Path:
    """In the QDQ form, by ONNX Runtime's quantizer."""
    path = real_models.CACHE / "resnet50_int8.onnx"
    if not path.exists():
        batches = iter([images(2)])
        reader = SimpleNamespace(get_next=lambda: next(batches, None))
        quantization = importlib.import_module("onnxruntime.quantization")  # Slow to import.
        unfinished = path.with_suffix(".tmp")
        quantization.quantize_static(
            real_models.exported("resnet50"), unfinished, reader, per_channel=True
        )
        unfinished.replace(path)
    return path


def next_token() -> Inputs:
    """After a real cache: with random keys, the logits swing with each rounding to int8."""
    path = real_models.CACHE / "smollm2_past.npz"
    if not path.exists():
        model = real_models.exported("smollm2_q4")
        session = importlib.import_module("onnxruntime").InferenceSession(model)
        _, *presents = session.run(None, SMOLLM2.inputs(1, 256, past=0))
        np.savez(path, **dict(zip(SMOLLM2.past_names, presents, strict=True)))
    return SMOLLM2.inputs(1, 1, past=256) | dict(np.load(path))


def low_precision_rows() -> list[Row]:
    minilm_int8 = Model("minilm-int8", real_models.minilm_quantized)
    minilm_bf16 = Model("minilm-bf16", real_models.minilm, precision="bf16")
    resnet_int8 = Model("resnet50-int8", quantized_resnet)
    resnet_bf16 = Model("resnet50-bf16", exported("resnet50").fetch, precision="bf16")
    q4, q4_int8 = exported("smollm2_q4", CACHE_FLAGS), exported("smollm2_q4_int8", CACHE_FLAGS)
    prompt = partial(SMOLLM2.inputs, 1, 64, past=0)
    return [
        Row("minilm-int8-1x16", minilm_int8, partial(sentences, 1, 16), rounded, rate=4),
        Row("minilm-int8-1x128", minilm_int8, partial(sentences, 1, 128), rounded, rate=4),
        Row("resnet50-int8", resnet_int8, partial(images, 1), rounded, rate=4),
        Row("smollm2-q4-prompt", q4, prompt, close(1e-3)),
        Row("smollm2-q4-token", q4, next_token, close(1e-3)),
        Row("smollm2-q4-int8-prompt", q4_int8, prompt, rounded, rate=4),
        Row("smollm2-q4-int8-token", q4_int8, next_token, rounded, rate=4),
        Row("minilm-bf16-1x128", minilm_bf16, partial(sentences, 1, 128), rounded, rate=2),
        Row("resnet50-bf16", resnet_bf16, partial(images, 1), rounded, rate=2),
    ]
