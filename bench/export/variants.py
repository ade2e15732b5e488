"""The int8 and float16 versions of other models, by ONNX Runtime's tools."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from bench.export.pytorch import Builder
from tests.support.model_inputs import Inputs

Converter = Callable[[Path, Path, Inputs], None]  # From the first file to the second.

# Of the output's norm. Random weights bear rounding much worse than trained ones.
LARGEST_ERROR = 0.5


def static_int8(source: Path, path: Path, inputs: Inputs) -> None:
    batches = iter([inputs])
    quantization.quant_pre_process(source, path, skip_symbolic_shape=True)
    quantization.quantize_static(
        path,
        path,
        SimpleNamespace(get_next=lambda: next(batches, None)),
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )


def dynamic_int8(source: Path, path: Path, _: Inputs) -> None:
    quantization.quantize_dynamic(source, path, op_types_to_quantize=["MatMul"], reduce_range=True)


def float16(source: Path, path: Path, _: Inputs) -> None:
    model = OnnxModel(convert_float_to_float16(onnx.load(source), keep_io_types=True))
    model.topological_sort()
    onnx.save(model.model, path)


def converted(folder: Path, convert: Converter) -> Builder:
    def build(path: Path) -> Inputs:
        source, inputs = folder / "model.onnx", dict(np.load(folder / "inputs.npz"))
        convert(source, path, inputs)
        (exact,), (rounded,) = (
            onnxruntime.InferenceSession(file).run(None, inputs) for file in (source, path)
        )
        error = np.linalg.norm(rounded - exact) / np.linalg.norm(exact)
        print(f"Its output is {error:.1%} from the source's.")
        assert error < LARGEST_ERROR
        return inputs

    return build


VARIANTS: dict[str, tuple[str, Converter]] = {
    "yolov8n_int8": ("yolov8n", static_int8),
    "mobilenet_v2_int8": ("mobilenet_v2", static_int8),
    "deberta_v3_xs_int8": ("deberta_v3_xs", dynamic_int8),
    "mobilenet_v3_fp16": ("mobilenet_v3", float16),
    "distilbert_512_fp16": ("distilbert_512", float16),
}
