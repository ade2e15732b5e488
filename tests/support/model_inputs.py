"""Inputs for the models of real_models.py at any size, the same on every call."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.support.command import Array

Inputs = dict[str, Array]

BERT_VOCABULARY = 30522
NODE_FEATURES = 64
# "The quick brown fox jumps over the lazy dog, and then goes home." in Piper's phonemes.
SPOKEN = [
    1, 41, 59, 3, 23, 35, 120, 74, 23, 3, 15, 88, 120, 14, 100, 26, 3, 19, 120, 51, 122, 23, 31,
    3, 17, 108, 120, 102, 25, 28, 31, 3, 121, 27, 100, 34, 60, 3, 41, 59, 3, 24, 120, 18, 74,
    38, 21, 3, 17, 120, 51, 122, 66, 8, 3, 39, 26, 17, 3, 41, 120, 61, 26, 3, 66, 120, 27, 100,
    38, 3, 20, 120, 27, 100, 25, 10,
]  # fmt: skip
PHONEMES = [*(number for phoneme in SPOKEN for number in (phoneme, 0)), 2]  # Blanks, and the end.
WHISPER_PAST = [
    f"past_key_values.{layer}.{side}.{part}"
    for side in ("decoder", "encoder")
    for layer in range(4)
    for part in ("key", "value")
]


def normal(*shape: int, seed: int = 0) -> Array:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def integers(limit: int, *shape: int) -> Array:
    return np.random.default_rng(0).integers(0, limit, shape)


def ragged_lengths(batch: int, length: int) -> Array:
    """The first row is full and the others are padded, as in a real batch."""
    return np.concatenate([[length], 1 + integers(length, batch - 1)])


def sentences(batch: int, length: int) -> Inputs:
    """For MiniLM and BERT."""
    mask = np.arange(length) < ragged_lengths(batch, length)[:, None]
    return {
        "input_ids": integers(BERT_VOCABULARY, batch, length),
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": integers(2, batch, length),
    }


def images(batch: int, height: int = 224, width: int = 224) -> Inputs:
    return {"pixel_values": normal(batch, 3, height, width)}


@dataclass(frozen=True)
class LanguageModel:
    layers: int
    cached_heads: int
    vocabulary: int

    @property
    def past_names(self) -> list[str]:
        parts = ("key", "value")
        return [f"past_key_values.{layer}.{part}" for layer in range(self.layers) for part in parts]

    def tokens(self, batch: int, length: int, past: int) -> Inputs:
        """`length` new tokens after `past` cached ones."""
        return {
            "input_ids": integers(self.vocabulary, batch, length),
            "attention_mask": np.ones((batch, past + length), np.int64),
            "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
        }

    def inputs(self, batch: int, length: int, past: int) -> Inputs:
        return self.tokens(batch, length, past) | {
            name: normal(batch, self.cached_heads, past, 64, seed=k)
            for k, name in enumerate(self.past_names)
        }


CACHE_FLAGS = "--cache", "auto"
GPT2 = LanguageModel(layers=12, cached_heads=12, vocabulary=50257)
SMOLLM2 = LanguageModel(layers=30, cached_heads=3, vocabulary=49152)
QWEN2 = LanguageModel(layers=24, cached_heads=2, vocabulary=151936)


def spectrograms(batch: int) -> Inputs:
    """For Whisper's encoder, which takes 30 seconds exactly."""
    return {"input_features": normal(batch, 80, 3000) / 4}


def log_mel(sound: Array, rate: int) -> Array:
    """Whisper's features of a sound: 80 bands on Slaney's mel scale, every 10 ms for 30 s."""
    times = np.arange(-200, 480_000 + 40) * rate / 16000
    samples = np.interp(times, np.arange(len(sound)), sound, left=0, right=0)
    frames = np.lib.stride_tricks.sliding_window_view(samples, 400)[::160]
    power = np.abs(np.fft.rfft(frames * np.hanning(401)[:-1])) ** 2
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), 82)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    filters = [np.interp(np.arange(201) * 40, c, [0, 2 / (c[2] - c[0]), 0]) for c in corners]
    decades = np.log10(np.maximum(np.array(filters) @ power.T, 1e-10))
    return np.asarray(np.maximum(decades, decades.max() - 8) / 4 + 1, np.float32)


def whisper_decoder_inputs(batch: int, length: int, past: int, frames: int) -> Inputs:
    cached = {"decoder": past, "encoder": frames if past else 0}
    return {
        "input_ids": integers(50257, batch, length),
        "encoder_hidden_states": normal(batch, frames, 384),
        "use_cache_branch": np.array([past > 0]),
    } | {
        name: normal(batch, 6, cached[name.split(".")[2]], 64, seed=k)
        for k, name in enumerate(WHISPER_PAST)
    }


def random_graph(nodes: int, edges: int) -> Inputs:
    """Edges are drawn independently, so some repeat and some are loops."""
    return {"x": normal(nodes, NODE_FEATURES), "edge_index": integers(nodes, 2, edges)}


def table(rows: int) -> Inputs:
    return {"X": 3 * normal(rows, 20) + 1}


def files(count: int) -> Inputs:
    """For Magika: the first and last 1,024 bytes of files of this repository."""
    root = Path(__file__).parents[2]
    names = ["base/arena.c", "tests/support/command.py", "docs/ir.md", "examples/karate/model.onnx"]
    contents = [(root / names[k % len(names)]).read_bytes() for k in range(count)]
    return {"bytes": np.array([list(data[:1024] + data[-1024:]) for data in contents], np.int32)}


def phonemes(batch: int, length: int, noise: float) -> Inputs:
    """For Piper: each row is the start of PHONEMES, which repeats as needed."""
    return {
        "input": np.tile(np.resize(PHONEMES, length), (batch, 1)),
        "input_lengths": ragged_lengths(batch, length),
        "scales": np.array([noise, 1, noise], np.float32),
    }


def kokoro_inputs(length: int, speed: float) -> Inputs:
    """Random phonemes between two pads, in a random voice."""
    return {
        "input_ids": np.pad(43 + integers(26, length - 2), 1)[None],
        "style": normal(1, 256) / 10,
        "speed": np.array([speed], np.float32),
    }
