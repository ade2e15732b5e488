"""What is measured. A model is compiled once, and that artifact serves all of its rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.support.command import Array
from tests.support.model_inputs import images, sentences
from tests.support.real_models import exported, minilm


@dataclass(frozen=True)
class Row:
    name: str
    model: Callable[[], Path]
    inputs: Callable[[], dict[str, Array]]


ROWS = [
    Row("minilm-1x16", minilm, partial(sentences, 1, 16)),
    Row("minilm-1x128", minilm, partial(sentences, 1, 128)),
    Row("minilm-8x77", minilm, partial(sentences, 8, 77)),
    Row("minilm-1x384", minilm, partial(sentences, 1, 384)),
    Row("resnet50-224", partial(exported, "resnet50"), partial(images, 1, 224, 224)),
]
