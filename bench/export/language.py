"""Language models for llama.cpp: a GGUF file in each type, with every matrix in that type."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import gguf
import torch
import transformers

from tests.models.export.pytorch import export_with_torchscript
from tests.models.export.text import export_language_model, language_model
from tests.support.model_inputs import QWEN2, Inputs
from tests.support.real_models import SMOLLM2_REPOSITORY


def write_gguf(model: Any, architecture: gguf.MODEL_ARCH, path: Path) -> None:
    """The file's stem is the type. It has no tokenizer."""
    config, kind = model.config, gguf.GGMLQuantizationType[path.stem]
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    half_head = config.hidden_size // config.num_attention_heads // 2
    for name, parameter in model.named_parameters():  # A tied matrix comes once.
        array = parameter.detach().numpy()
        if architecture == gguf.MODEL_ARCH.LLAMA and name.endswith(
            ("q_proj.weight", "k_proj.weight")
        ):
            # Its rotary embedding turns neighbours, where PyTorch's turns the two halves.
            halves = array.reshape(-1, 2, half_head, array.shape[1])
            array = halves.swapaxes(1, 2).reshape(array.shape)
        own = kind if array.ndim == 2 else gguf.GGMLQuantizationType.F32
        stored = names.get_name(name, try_suffixes=(".weight", ".bias"))
        assert stored, name
        writer.add_tensor(stored, gguf.quantize(array, own), raw_dtype=own)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_each_type(model: Any, architecture: gguf.MODEL_ARCH, path: Path) -> Inputs:
    for kind in "F32", "Q8_0", "Q4_0":
        write_gguf(model, architecture, path.with_name(f"{kind}.gguf"))
    return {}


def smollm2(path: Path) -> Inputs:
    """Its ONNX file is the tests'."""
    return write_each_type(language_model(SMOLLM2_REPOSITORY), gguf.MODEL_ARCH.LLAMA, path)


def qwen2(path: Path) -> Inputs:
    """In the shape of Qwen2.5-0.5B, with random weights."""
    config = transformers.Qwen2Config(
        vocab_size=QWEN2.vocabulary,
        hidden_size=896,
        intermediate_size=4864,
        num_hidden_layers=QWEN2.layers,
        num_attention_heads=14,
        num_key_value_heads=QWEN2.cached_heads,
        tie_word_embeddings=True,
    )
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    export_language_model(model, QWEN2, partial(export_with_torchscript, atol=1e-3), path)
    return write_each_type(model, gguf.MODEL_ARCH.QWEN2, path)


BUILDERS = {"smollm2": smollm2, "qwen2": qwen2}
