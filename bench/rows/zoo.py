"""Whole models of many kinds, with seeded random weights. bench/export builds them."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from bench.engines.lleaves import Lleaves
from bench.rows.row import Model, Row, near, rounded
from tests.support import real_models
from tests.support.command import ROOT
from tests.support.model_inputs import Inputs

FLOAT32 = [
    *("efficientnet_b0", "mobilenet_v2", "mobilenet_v3", "convnext_tiny", "resnext50"),
    *("densenet121", "squeezenet", "swin_tiny"),
    *("yolov8n", "yolov8n_nms", "rtdetr_r18"),
    *("deeplab_v3", "segformer_b0", "unet", "unet3d"),
    *("esrgan", "style", "vae_decoder", "vae_decoder_dynamo"),
    *("deberta_v3_xs", "t5_encoder", "distilbert_512"),
    *("conformer", "log_mel_400", "log_mel_512"),
    *("tiny_mlp", "dlrm", "gat", "svm", "knn"),
]
INT8 = ["yolov8n_int8", "mobilenet_v2_int8", "deberta_v3_xs_int8"]
FLOAT16 = ["mobilenet_v3_fp16", "distilbert_512_fp16"]


def exported(name: str, file: str = "model.onnx") -> Path:
    folder = real_models.CACHE / "zoo" / name
    if not folder.exists():
        command = [str(real_models.torch_python()), "-m", "bench.export", str(folder.parent), name]
        subprocess.run(command, cwd=ROOT, check=True)
    return folder / file


def model(name: str) -> Model:
    return Model(name, partial(exported, name))


def inputs(name: str, batch: int | None = None) -> Inputs:
    return {key: array[:batch] for key, array in np.load(exported(name, "inputs.npz")).items()}


def batches(of: Model, *sizes: int) -> list[Row]:
    return [Row(f"{of.name}_b{n}", of, partial(inputs, of.name, n), near) for n in sizes]


def rows() -> Iterator[Row]:
    for name in FLOAT32:
        yield Row(name, model(name), partial(inputs, name), near)
    yield from batches(model("bilstm"), 1, 32)
    for name in INT8:
        yield Row(name, model(name), partial(inputs, name), rounded, rate=4)
    for name in FLOAT16:
        yield Row(name, model(name), partial(inputs, name), partial(rounded, share=0.01))


def tree_rows() -> list[Row]:
    """lleaves compiles only LightGBM's models."""
    booster = partial(exported, "lightgbm", "lightgbm.txt")
    lightgbm = Model("lightgbm", partial(exported, "lightgbm"), conversions={Lleaves: booster})
    return batches(model("random_forest"), 1, 1000) + batches(lightgbm, 1, 1000)
