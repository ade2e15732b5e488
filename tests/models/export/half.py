"""Float16 models, by ONNX Runtime's converter. The tests hold them against the float32 files."""

from __future__ import annotations

from pathlib import Path

import onnx
from onnxruntime.transformers.float16 import convert_float_to_float16

from tests.support.real_models import exported, minilm


def save_in_float16(source: Path, path: Path) -> None:
    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), path)


def minilm_float16(path: Path) -> None:
    save_in_float16(minilm(), path)


def whisper_small_encoder_float16(path: Path) -> None:
    save_in_float16(exported("whisper_small_encoder"), path)
