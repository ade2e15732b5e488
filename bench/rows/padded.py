"""Batches of texts that are padded to the longest, as a tokenizer gives them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from bench.engines.ctranslate2 import FirstToken, LastToken, MeanOfTokens, Pooler, Tokens
from bench.engines.engine import Engine
from bench.rows import zoo
from bench.rows.row import Model, Row, near
from tests.support import real_models
from tests.support.command import Array
from tests.support.model_inputs import BERT_VOCABULARY, Inputs, integers

TEXTS, LONGEST = 32, 128


@dataclass(frozen=True)
class Subject:
    model: Model
    has_types: bool = True
    pads_left: bool = False

    def inputs(self, mask: Array) -> Inputs:
        mask = np.flip(mask, 1) if self.pads_left else mask
        ids = integers(BERT_VOCABULARY, *mask.shape) * mask
        types = {"token_type_ids": np.zeros_like(ids)} if self.has_types else {}
        return {"input_ids": ids, "attention_mask": mask.astype(np.int64), **types}


def masks() -> dict[str, Array]:
    """One text of each batch is the longest. The long-tailed batch is a sixth full."""
    lengths: dict[str, Array] = {
        "tail": np.round(LONGEST / np.arange(1, TEXTS + 1) ** 0.82),
        "half": np.round(np.linspace(LONGEST, 2, TEXTS)),
        "full": np.full(TEXTS, LONGEST),
    }
    order = np.random.default_rng(0).permutation(TEXTS)
    return {name: np.arange(LONGEST) < each[order, None] for name, each in lengths.items()}


def exported(name: str, peer: type[Engine]) -> Model:
    conversions = {peer: partial(zoo.exported, name, "ctranslate2")}
    return Model(name, partial(zoo.exported, name), conversions=conversions)


def near_where(mask: Array, actual: Array, expected: Array) -> None:
    """What a model gives for padding is of no use, and an engine may skip it."""
    near(actual[mask], expected[mask])


def subjects() -> list[Subject]:
    same_weights = partial(zoo.exported, "minilm_pooled", "ctranslate2")
    flags = "--padding", "attention_mask"
    published = Model(
        "minilm_published", real_models.minilm, flags, conversions={Tokens: same_weights}
    )
    return [
        Subject(exported("minilm_pooled", MeanOfTokens)),
        Subject(published),
        Subject(exported("cross_encoder", Pooler)),
        Subject(exported("distilbert_classifier", FirstToken), has_types=False),
        Subject(exported("decoder_reranker", LastToken), has_types=False, pads_left=True),
    ]


def rows() -> Iterator[Row]:
    for subject in subjects():
        model = subject.model
        for fill, mask in masks().items():
            agreement = partial(near_where, mask) if model.flags else near
            inputs = partial(subject.inputs, mask)
            yield Row(f"{model.name}_{fill}", model, inputs, agreement)
