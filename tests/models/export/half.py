"""MiniLM in float16, by ONNX Runtime's converter. The tests hold it against the float32 file."""

from __future__ import annotations

from pathlib import Path

import onnx
from onnxruntime.transformers.float16 import convert_float_to_float16

from tests.support.real_models import minilm


def minilm_float16(path: Path) -> None:
    onnx.save(convert_float_to_float16(onnx.load(minilm()), keep_io_types=True), path)
