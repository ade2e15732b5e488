"""The families of onnxruntime-genai's model builder, as tiny configurations of transformers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

PRECISIONS = ("fp32", "int4")
VOCABULARY = 96
WINDOW = 4


class Family(NamedTuple):
    architecture: str
    settings: Mapping[str, Any]
    # What the builder reads of a configuration, but transformers has since renamed or hidden.
    older_settings: Mapping[str, Any] = {}


TOKENS = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
TINY = TOKENS | {
    "hidden_size": 128,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 64,
}
SLIDING = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
LOCAL_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
CONVOLVING = {"layer_types": ["conv", "full_attention"]}
LINEAR = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
}
LONG_ROPE = {
    "original_max_position_embeddings": 8,
    "rope_parameters": {
        "rope_type": "longrope",
        "type": "longrope",
        "short_factor": [1.0] * 16,
        "long_factor": [2.0] * 16,
    },
}
GEMMA3_ROPE = {
    "rope_local_base_freq": 1e4,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
}
VISION = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
WHISPER = TOKENS | {
    "d_model": 64,
    "decoder_start_token_id": 1,
    "max_source_positions": 1500,
    "max_target_positions": 32,
    **{
        f"{part}_{setting}": size
        for part in ("encoder", "decoder")
        for setting, size in [("layers", 2), ("attention_heads", 2), ("ffn_dim", 64)]
    },
}


def text(name: str, *more: Mapping[str, Any]) -> Family:
    settings = {key: value for part in (TINY, *more) for key, value in part.items()}
    return Family(f"{name}ForCausalLM", settings)


def qwen_with_vision(name: str, settings: Mapping[str, Any], **rotation: Any) -> Family:
    rope = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, **rotation}}
    parts = {"text_config": {**TINY, **settings, **rope}, "vision_config": VISION}
    return Family(f"{name}ForConditionalGeneration", parts)


GLOBAL_HEADS = {"global_head_dim": 64, "num_global_key_value_heads": 1}
GEMMA4 = (
    {"text_config": TINY | SLIDING | GLOBAL_HEADS | {"attention_k_eq_v": True}},
    GLOBAL_HEADS | {"allow_global_per_layer_attribute_access": True},
)
QWEN35_ROTATION = {
    "mrope_section": [3, 3, 2],
    "mrope_interleaved": True,
    "partial_rotary_factor": 0.5,
}

FAMILIES = {
    "ernie": text("Ernie4_5"),
    "gemma": text("Gemma"),
    "gemma2": text("Gemma2", SLIDING),
    "gemma3": text("Gemma3", SLIDING)._replace(older_settings=GEMMA3_ROPE),
    # ONNX Runtime cannot run the one with experts on a CPU.
    "gemma4_unified": Family("Gemma4UnifiedForConditionalGeneration", *GEMMA4),
    "gpt_oss": text("GptOss", SLIDING, LOCAL_EXPERTS),
    "granite": text("Granite"),
    "granite_moe": text(
        "GraniteMoeHybrid",
        LOCAL_EXPERTS,
        {
            "layer_types": ["attention"] * 2,
            "position_embedding_type": "rope",
            "shared_intermediate_size": 64,
        },
    ),
    "hunyuan": text("HunYuanDenseV1"),
    "lfm2": text("Lfm2", CONVOLVING),
    "lfm2_moe": text("Lfm2Moe", CONVOLVING, EXPERTS, {"num_dense_layers": 1}),
    "llama": text("Llama"),
    "mistral": text("Mistral", {"sliding_window": WINDOW}),
    "nemotron": text("Nemotron"),
    "olmo": text("Olmo"),
    "phi": text("Phi"),
    "phi3": text("Phi3", {"original_max_position_embeddings": 64}),
    "phi3_long": text("Phi3", LONG_ROPE),
    "qwen2": text("Qwen2"),
    "qwen3": text("Qwen3"),
    "qwen3_5": qwen_with_vision("Qwen3_5", LINEAR, **QWEN35_ROTATION),
    "qwen3_5_moe": qwen_with_vision(
        "Qwen3_5Moe", LINEAR | EXPERTS | {"shared_expert_intermediate_size": 32}, **QWEN35_ROTATION
    ),
    "smollm3": text("SmolLM3"),
    "whisper": Family("WhisperForConditionalGeneration", WHISPER),
}
