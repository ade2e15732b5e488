"""Whisper-tiny, in the form that Optimum publishes: an encoder and a merged decoder.

The decoder is two exports under one If, sharing their weights. The first step projects the
encoder's states into the cross-attention cache; the later ones read that cache and return empty
tensors in its place.
"""

from __future__ import annotations

import hashlib
from pathlib import Path

import numpy as np
import onnx
import torch
import transformers
from onnx import helper, numpy_helper

from tests.models.export.pytorch import Flat, export_with_torchscript, hold_against_pytorch
from tests.models.export.text import cache_tensors, filled_cache
from tests.models.peer import WHISPER_ATOL
from tests.support.model_inputs import WHISPER_PAST, spectrograms, whisper_decoder_inputs
from tests.support.real_models import DOWNLOADS

PRESENT = [name.replace("past_key_values", "present") for name in WHISPER_PAST]
OWN = len(WHISPER_PAST) // 2  # Self-attention's tensors come first, then cross-attention's.


def load(size: str = "tiny") -> torch.nn.Module:
    return transformers.WhisperForConditionalGeneration.from_pretrained(
        f"openai/whisper-{size}", cache_dir=DOWNLOADS
    )


def export_encoder(size: str, path: Path, batches: list[int], opset: int) -> None:
    encoder = load(size).model.encoder
    module = Flat(encoder, lambda features: [encoder(features).last_hidden_state])
    axes = {"input_features": {0: "batch"}, "last_hidden_state": {0: "batch"}}
    examples = [spectrograms(batch) for batch in batches]
    outputs = ["last_hidden_state"]
    export_with_torchscript(module, path, examples, axes, outputs, WHISPER_ATOL, opset)


def whisper_encoder(path: Path) -> None:
    export_encoder("tiny", path, [1, 2], opset=17)


def whisper_small_encoder(path: Path) -> None:
    """Before opset 17, each LayerNorm is spelled out, with its squares as a value of the model."""
    export_encoder("small", path, [1, 1], opset=14)


def decoder_step(model: torch.nn.Module, cached: bool) -> Flat:
    def step(
        tokens: torch.Tensor, states: torch.Tensor, _: torch.Tensor, *past: torch.Tensor
    ) -> list[torch.Tensor]:
        past = past if cached else ()
        cache = transformers.EncoderDecoderCache(filled_cache(past[:OWN]), filled_cache(past[OWN:]))
        hidden = model.model.decoder(tokens, encoder_hidden_states=states, past_key_values=cache)
        cross = (
            [torch.zeros(0, 6, 1, 64)] * OWN
            if cached
            else cache_tensors(cache.cross_attention_cache)
        )
        return [model.proj_out(hidden[0]), *cache_tensors(cache.self_attention_cache), *cross]

    return Flat(model, step)


def as_branch(
    graph: onnx.GraphProto, name: str, weights: dict[str, onnx.TensorProto]
) -> onnx.GraphProto:
    """Move the weights to `weights`, named by their contents, and give the rest its own names."""
    renamed = {value.name: value.name for value in graph.input} | {"": ""}
    for weight in graph.initializer:
        array = numpy_helper.to_array(weight)
        digest = hashlib.sha256(repr(array.shape).encode() + array.tobytes()).hexdigest()
        renamed[weight.name] = weight.name = f"weight_{digest[:16]}"
        weights[weight.name] = weight
    for node in graph.node:
        node.name = f"{name}/{node.name}"
        for names in (node.input, node.output):
            names[:] = [renamed.get(value, f"{name}/{value}") for value in names]
    outputs = [helper.make_empty_tensor_value_info(f"{name}/{v.name}") for v in graph.output]
    return helper.make_graph(graph.node, name, [], outputs)


def whisper_decoder(path: Path) -> None:
    model = load()
    axes = {name: {0: "batch", 2: "past_sequence"} for name in WHISPER_PAST[:OWN]}
    axes |= {name: {0: "batch", 2: "past_frames"} for name in WHISPER_PAST[OWN:]}
    axes["input_ids"] = {0: "batch", 1: "sequence"}
    axes["encoder_hidden_states"] = {0: "batch", 1: "frames"}
    examples = {
        False: [whisper_decoder_inputs(*s) for s in [(2, 4, 0, 30), (1, 1, 0, 9), (3, 5, 0, 50)]],
        True: [whisper_decoder_inputs(*s) for s in [(2, 3, 5, 30), (1, 1, 4, 9), (3, 1, 7, 50)]],
    }

    weights: dict[str, onnx.TensorProto] = {}
    branches = {}
    for cached, name in [(False, "else_branch"), (True, "then_branch")]:
        step = decoder_step(model, cached)
        export_with_torchscript(step, path, examples[cached][:1], axes, ["logits", *PRESENT])
        exported = onnx.load(path)
        branches[name] = as_branch(exported.graph, name, weights)

    inputs = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(array.dtype),
            [axes.get(name, {}).get(axis, extent) for axis, extent in enumerate(np.shape(array))],
        )
        for name, array in examples[True][0].items()
    ]
    outputs = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * rank)
        for name, rank in [("logits", 3), *((name, 4) for name in PRESENT)]
    ]
    choice = helper.make_node("If", ["use_cache_branch"], ["logits", *PRESENT], **branches)
    graph = helper.make_graph([choice], "merged", inputs, outputs, list(weights.values()))
    merged = helper.make_model(
        graph, ir_version=exported.ir_version, opset_imports=exported.opset_import
    )
    onnx.save(merged, path)
    for cached in (False, True):
        hold_against_pytorch(decoder_step(model, cached), path, examples[cached][1:])
