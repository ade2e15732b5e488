"""Pretrained text models whose results ignore padding, for ONNX and for CTranslate2.

CTranslate2 runs only the transformer. The dense layers that follow the pooling go to head.npz in
its folder, for bench/engines/ctranslate2.py.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from ctranslate2.converters import TransformersConverter
from torch import Tensor, nn

from bench.export.pytorch import SEQUENCE
from tests.models.export.pytorch import Flat, export_with_torchscript
from tests.support.model_inputs import Inputs, sentences
from tests.support.real_models import DOWNLOADS

YES, NO = 3763, 645  # In GPT-2's vocabulary.
TOKENS = ["input_ids", "attention_mask", "token_type_ids"]


class Converter(TransformersConverter):  # type: ignore[misc]
    """Of a module that is loaded already."""

    def __init__(self, repository: str, model: nn.Module) -> None:
        super().__init__(repository)
        self.model = model

    def load_model(self, *_: Any, **__: Any) -> nn.Module:
        return self.model


def pretrained(kind: str, repository: str) -> Any:
    return getattr(transformers, kind).from_pretrained(repository, cache_dir=DOWNLOADS).eval()


def export(
    model: nn.Module, call: Callable[..., Tensor], path: Path, names: list[str], left: bool = False
) -> Inputs:
    examples = [
        {name: np.flip(batch[name], 1).copy() if left else batch[name] for name in names}
        for batch in (sentences(2, 9), sentences(1, 4), sentences(5, 40))
    ]
    module, axes = Flat(model, lambda *x: [call(*x)]), dict.fromkeys(names, SEQUENCE)
    export_with_torchscript(module, path, examples, axes, ["y"])
    return examples[-1]


def convert(model: Any, path: Path, *head: nn.Module) -> None:
    folder = path.with_name("ctranslate2")
    Converter(model.config.name_or_path, model).convert(str(folder))
    arrays = [parameter.detach().numpy() for layer in head for parameter in layer.parameters()]
    np.savez(folder / "head.npz", *arrays)


def minilm_pooled(path: Path) -> Inputs:
    model = pretrained("AutoModel", "sentence-transformers/all-MiniLM-L6-v2")

    def embed(ids: Tensor, mask: Tensor, types: Tensor) -> Tensor:
        hidden = model(ids, attention_mask=mask, token_type_ids=types)[0]
        weights = mask.unsqueeze(-1).expand(hidden.size()).float()
        return (hidden * weights).sum(1) / weights.sum(1).clamp(min=1e-9)

    convert(model, path)
    return export(model, embed, path, TOKENS)


def cross_encoder(path: Path) -> Inputs:
    model = pretrained("AutoModelForSequenceClassification", "cross-encoder/ms-marco-MiniLM-L6-v2")

    def score(ids: Tensor, mask: Tensor, types: Tensor) -> Tensor:
        return model(ids, attention_mask=mask, token_type_ids=types).logits

    convert(model.bert, path, model.classifier)
    return export(model, score, path, TOKENS)


def distilbert_classifier(path: Path) -> Inputs:
    repository = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = pretrained("AutoModelForSequenceClassification", repository)
    convert(model.distilbert, path, model.pre_classifier, model.classifier)
    return export(model, lambda ids, mask: model(ids, attention_mask=mask).logits, path, TOKENS[:2])


def decoder_reranker(path: Path) -> Inputs:
    """As decoders rerank: padded on the left, with the last token's logits of "yes" and "no"."""
    model = pretrained("AutoModelForCausalLM", "distilbert/distilgpt2")
    answers = nn.Linear(model.config.n_embd, 2, bias=False)
    answers.weight.data = model.lm_head.weight.data[[YES, NO]]
    model.lm_head = answers

    def score(ids: Tensor, mask: Tensor) -> Tensor:
        positions = torch.clamp(mask.cumsum(-1) - 1, min=0)
        result = model.transformer(
            ids, attention_mask=mask, position_ids=positions, use_cache=False
        )
        return answers(result[0][:, -1])

    convert(model, path)
    return export(model, score, path, TOKENS[:2], left=True)


BUILDERS = {
    build.__name__: build
    for build in (minilm_pooled, cross_encoder, distilbert_classifier, decoder_reranker)
}
