"""llama.cpp, through the C functions that llama-cpp-python binds. pip builds it for this CPU.

It takes the inputs of the ONNX export. A past stands for so many tokens of `context_tokens()`.
"""

from __future__ import annotations

import ctypes
import importlib
import time
from pathlib import Path
from typing import ClassVar

import numpy as np

from bench.engines.engine import Engine, Files
from tests.support.command import Array
from tests.support.model_inputs import Inputs, integers

LONGEST_TEXT = 2304


def context_tokens(count: int) -> Array:
    return integers(30_000, 1, LONGEST_TEXT)[:, :count]


class Context:
    def __init__(self, gguf: Path, threads: int, flash_attention: bool) -> None:
        self._c = c = importlib.import_module("llama_cpp")
        self._silence = c.llama_log_callback(lambda *_: None)
        c.llama_log_set(self._silence, None)
        c.llama_backend_init()
        model = c.llama_model_load_from_file(bytes(gguf), c.llama_model_default_params())
        if not model:
            raise RuntimeError(f"llama.cpp cannot load {gguf}")
        options = c.llama_context_default_params()
        options.n_ctx = options.n_batch = LONGEST_TEXT
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = int(flash_attention)
        self._context = c.llama_init_from_model(model, options)
        self._vocabulary = c.llama_vocab_n_tokens(c.llama_model_get_vocab(model))
        self._batch = c.llama_batch_init(LONGEST_TEXT, 0, 1)

    def prepare(self, tokens: Array, start: int, wanted: int = 1) -> None:
        """For tokens from position `start` on, and the logits of the `wanted` last."""
        batch, self._start, self._wanted = self._batch, start, wanted
        batch.n_tokens = len(tokens)
        for k, token in enumerate(tokens.tolist()):
            batch.token[k], batch.pos[k], batch.n_seq_id[k] = token, start + k, 1
            batch.seq_id[k][0], batch.logits[k] = 0, k >= len(tokens) - wanted

    def decode(self) -> float:
        """Returns the seconds that it took."""
        c = self._c
        c.llama_memory_seq_rm(c.llama_get_memory(self._context), 0, self._start, -1)
        begun = time.perf_counter()
        if c.llama_decode(self._context, self._batch):
            raise RuntimeError("llama_decode() failed")
        c.llama_synchronize(self._context)
        return time.perf_counter() - begun

    def logits(self) -> Array:
        first = ctypes.cast(self._c.llama_get_logits(self._context), ctypes.POINTER(ctypes.c_float))
        return np.ctypeslib.as_array(first, (self._wanted, self._vocabulary)).copy()


class LlamaCpp(Engine):
    name = "llama.cpp"
    package = "llama-cpp-python"
    hides_caches = True
    flash_attention: ClassVar[bool] = False

    def __init__(self, files: Files, threads: int) -> None:
        assert files.converted
        self._context = Context(files.converted, threads, self.flash_attention)

    def bind(self, inputs: Inputs) -> None:
        past = int(inputs["position_ids"][0, 0])
        if past:
            self._context.prepare(context_tokens(past)[0], 0)
            self._context.decode()
        self._context.prepare(inputs["input_ids"][0], past)

    def time(self, repeats: int) -> float:
        return sum(self._context.decode() for _ in range(repeats)) / repeats

    def outputs(self) -> list[Array]:
        return [self._context.logits()]


class LlamaCppFlash(LlamaCpp):
    name = "llama.cpp, flash"
    flash_attention = True
