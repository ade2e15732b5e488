"""Language models beside llama.cpp: prompts with the last token's logits, and single tokens."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from bench.engines.engine import Engine
from bench.engines.llama_cpp import LlamaCpp, LlamaCppFlash, context_tokens
from bench.rows import zoo
from bench.rows.row import Model, Row, rounded
from tests.support import real_models
from tests.support.model_inputs import CACHE_FLAGS, QWEN2, SMOLLM2, Inputs, LanguageModel

# For each --precision: llama.cpp's type of the same size, the multiply-adds in the time of one in
# float32, and how far two engines' logits may be apart. Each engine chooses its own scales, and
# llama.cpp's cache is float16.
PRECISIONS = {"f32": ("F32", 1, 0.02), "int8": ("Q8_0", 4, 0.15), "int4": ("Q4_0", 4, 0.7)}
SUBJECTS = {
    "smollm2": (SMOLLM2, partial(real_models.exported, "smollm2")),
    "qwen2": (QWEN2, partial(zoo.exported, "qwen2")),
}


def gguf_of(name: str, precision: str) -> Path:
    return zoo.exported(name, f"{PRECISIONS[precision][0]}.gguf")


def prompt(layout: LanguageModel, length: int) -> Inputs:
    return layout.inputs(1, length, past=0) | {"input_ids": context_tokens(length)}


def next_token(layout: LanguageModel, fetch: Callable[[], Path], past: int) -> Inputs:
    """After a real cache, from ONNX Runtime. A shorter context is the beginning of a longer one."""
    model = fetch()
    path = model.with_suffix(".past.npz")
    if not path.exists():
        onnxruntime = importlib.import_module("onnxruntime")
        names = [name.replace("past_key_values", "present") for name in layout.past_names]
        presents = onnxruntime.InferenceSession(model).run(names, prompt(layout, 2048))
        np.savez(path, **dict(zip(layout.past_names, presents, strict=True)))
    pasts = {name: array[:, :, :past].copy() for name, array in np.load(path).items()}
    return layout.inputs(1, 1, past) | pasts


def rows() -> Iterator[Row]:
    for name, (layout, fetch) in SUBJECTS.items():
        for precision, (_, rate, distance) in PRECISIONS.items():
            flags = *CACHE_FLAGS, "--keep", "logits[:, -1]"
            gguf = partial(gguf_of, name, precision)
            peers: list[type[Engine]] = [LlamaCpp, LlamaCppFlash]
            model = Model(
                f"{name}-{precision}",
                fetch,
                flags,
                precision,
                conversions=dict.fromkeys(peers, gguf),
            )
            row = partial(
                Row, model=model, require_agreement=partial(rounded, share=distance), rate=rate
            )
            for length in 64, 1024:
                yield row(f"{model.name}-prompt-{length}", inputs=partial(prompt, layout, length))
            for past in 256, 2048:
                inputs = partial(next_token, layout, fetch, past)
                yield row(f"{model.name}-token-{past}", inputs=inputs)
