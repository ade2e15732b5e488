"""Full-size models and inputs for them, for the tests and the benchmark.

Each is fetched or exported once, into TENON_CACHE (default: .cache in the repository). Exporting
takes PyTorch: TENON_TORCH_PYTHON names an interpreter with the packages of
requirements/export.txt, and without it such an environment is made in .venv-export.
"""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from tests.support.command import ROOT, Array

CACHE = Path(os.environ.get("TENON_CACHE", ROOT / ".cache"))
DOWNLOADS = CACHE / "huggingface"
MINILM_VOCABULARY = 30522


def torch_python() -> Path:
    if chosen := os.environ.get("TENON_TORCH_PYTHON"):
        return Path(chosen)
    folder = ROOT / ".venv-export"
    subprocess.run(
        [ROOT / "scripts/make-venv", folder, ROOT / "requirements/export.txt"], check=True
    )
    return folder / "bin/python"


def minilm() -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", cache_dir=DOWNLOADS))


def minilm_inputs(batch: int, length: int) -> dict[str, Array]:
    """Random tokens. Each sentence after the first is padded, as in a real batch."""
    generator = np.random.default_rng(0)
    lengths = generator.integers(1, length, (batch, 1), endpoint=True)
    lengths[0] = length
    return {
        "input_ids": generator.integers(0, MINILM_VOCABULARY, (batch, length)),
        "attention_mask": (np.arange(length) < lengths).astype(np.int64),
        "token_type_ids": generator.integers(0, 2, (batch, length)),
    }


def resnet50() -> Path:
    path = CACHE / "resnet50.onnx"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        script = ROOT / "tests/models/export_resnet50.py"
        subprocess.run([torch_python(), script, path, "--downloads", DOWNLOADS], check=True)
    return path


def resnet50_inputs(batch: int, height: int, width: int) -> dict[str, Array]:
    generator = np.random.default_rng(0)
    return {"pixel_values": generator.standard_normal((batch, 3, height, width), np.float32)}
