"""CTranslate2 in float32, which takes texts without their padding. It has no C interface.

It runs the transformer alone. A subclass pools the tokens as its model does, and numpy applies the
dense layers that follow.
"""

from __future__ import annotations

import importlib
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from bench.engines.engine import Files, PythonEngine
from tests.support.command import Array
from tests.support.model_inputs import Inputs


class CTranslate2(PythonEngine):
    name = "CTranslate2"
    package = "ctranslate2"
    kind: ClassVar[str] = "Encoder"

    def __init__(self, files: Files, threads: int) -> None:
        assert files.converted
        load = getattr(importlib.import_module(self.package), self.kind)
        self._model = load(str(files.converted), compute_type="float32", intra_threads=threads)
        head = list(np.load(files.converted / "head.npz").values())
        self._layers = list(zip(head[::2], head[1::2], strict=True))

    def bind(self, inputs: Inputs) -> None:
        self.mask = inputs["attention_mask"].astype(bool)
        texts = zip(inputs["input_ids"], self.mask, strict=True)
        self._texts = [ids[real].tolist() for ids, real in texts]

    @abstractmethod
    def pool(self, result: Any) -> Array: ...

    def run(self) -> Array:
        x = self.pool(self._model.forward_batch(self._texts))
        for k, (weight, bias) in enumerate(self._layers):
            x = (np.maximum(x, 0) if k else x) @ weight.T + bias
        return x

    def outputs(self) -> list[Array]:
        return [self.run().copy()]


class Tokens(CTranslate2):
    def pool(self, result: Any) -> Array:
        return np.asarray(result.last_hidden_state)


class FirstToken(Tokens):
    def pool(self, result: Any) -> Array:
        return super().pool(result)[:, 0]


class MeanOfTokens(Tokens):
    def pool(self, result: Any) -> Array:
        shares = (self.mask / self.mask.sum(1, keepdims=True)).astype(np.float32)
        return np.asarray(shares[:, None] @ super().pool(result))[:, 0]


class Pooler(CTranslate2):
    def pool(self, result: Any) -> Array:
        return np.asarray(result.pooler_output)


class LastToken(CTranslate2):
    kind = "Generator"

    def pool(self, result: Any) -> Array:
        logits: Array = np.asarray(result)[np.arange(len(self.mask)), self.mask.sum(1) - 1]
        return logits
