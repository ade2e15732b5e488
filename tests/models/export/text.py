"""BERT, and language models that take and return their key/value caches."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import transformers

from tests.models.export.pytorch import Flat, export_with_dynamo, export_with_torchscript
from tests.support.model_inputs import GPT2, SMOLLM2, LanguageModel, sentences
from tests.support.real_models import DOWNLOADS, SMOLLM2_REPOSITORY


def bert(path: Path) -> None:
    model = transformers.BertModel.from_pretrained(
        "google-bert/bert-base-uncased", cache_dir=DOWNLOADS
    )
    module = Flat(model, lambda *inputs: model(*inputs).to_tuple())
    examples = [sentences(2, 9), sentences(1, 1), sentences(3, 20)]
    axes = {name: {0: "batch", 1: "sequence"} for name in [*examples[0], "last_hidden_state"]}
    axes["pooler_output"] = {0: "batch"}
    export_with_torchscript(module, path, examples, axes, ["last_hidden_state", "pooler_output"])


def filled_cache(keys_and_values: tuple[torch.Tensor, ...]) -> transformers.DynamicCache:
    return transformers.DynamicCache(
        list(zip(keys_and_values[::2], keys_and_values[1::2], strict=True))
    )


def cache_tensors(cache: transformers.DynamicCache) -> list[torch.Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def language_model(repository: str) -> torch.nn.Module:
    return transformers.AutoModelForCausalLM.from_pretrained(
        repository, cache_dir=DOWNLOADS, dtype=torch.float32
    )


def export_language_model(
    model: torch.nn.Module, layout: LanguageModel, export: Callable[..., None], path: Path
) -> None:
    def step(
        tokens: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, *past: torch.Tensor
    ) -> list[torch.Tensor]:
        result = model(
            tokens, attention_mask=mask, position_ids=positions, past_key_values=filled_cache(past)
        )
        return [result.logits, *cache_tensors(result.past_key_values)]

    examples = [layout.inputs(*shape) for shape in [(2, 4, 7), (1, 5, 0), (3, 1, 6)]]
    axes = {name: {0: "batch", 2: "past_sequence"} for name in layout.past_names}
    axes["input_ids"] = axes["position_ids"] = {0: "batch", 1: "sequence"}
    axes["attention_mask"] = {0: "batch", 1: "total_sequence"}
    outputs = ["logits", *(n.replace("past_key_values", "present") for n in layout.past_names)]
    export(Flat(model, step), path, examples, axes, outputs)


def gpt2(path: Path) -> None:
    export_language_model(language_model("openai-community/gpt2"), GPT2, export_with_dynamo, path)


def smollm2(path: Path) -> None:
    model = language_model(SMOLLM2_REPOSITORY)
    # After a random cache, PyTorch's own float32 logits are 4e-4 from its float64 ones.
    export_language_model(model, SMOLLM2, partial(export_with_torchscript, atol=1e-3), path)
