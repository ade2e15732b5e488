"""ONNX Runtime, as what a full-size model is held against."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnxruntime

from tests.support.command import Array, assert_close

ATOL = 1e-4
# PyTorch's float32 result for Whisper's encoder is 5.5e-4 from its float64 one.
WHISPER_ATOL = 1e-3


class Peer:
    """Has the `run` of tests.support.runtime.Session."""

    def __init__(self, model: Path) -> None:
        options = onnxruntime.SessionOptions()
        # Its idle workers would take the cores from Tenon's.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(model, options)

    def run(self, inputs: Mapping[str, Array]) -> list[Any]:
        return list(self._session.run(None, inputs))


def assert_match(actual: Sequence[Array], expected: Sequence[Array], atol: float = ATOL) -> None:
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs, rtol=1e-3, atol=atol)
