"""Activations that are quantized on the fly."""

import numpy as np

from tests.support.command import Array


def in_255_steps(x: Array, block: int) -> Array:
    """What accuracy_level 4 allows, by its specification."""
    padded = np.pad(x, [(0, 0), (0, -x.shape[1] % block)])
    blocks = padded.reshape(len(x), padded.shape[1] // block, block)
    scale = np.abs(blocks).max(-1, keepdims=True) / np.float32(127)
    steps = np.round(blocks / np.where(scale, scale, 1))
    return np.asarray((steps * scale).reshape(padded.shape)[:, : x.shape[1]])
