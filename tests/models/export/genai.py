"""Tiny random models of the families that onnxruntime-genai's model builder supports.

python -m tests.models.export.genai FOLDER FAMILY... writes FOLDER/FAMILY-PRECISION/*.onnx with
the builder's defaults for a CPU. It needs the packages of requirements/export.txt.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.metadata
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from tests.models.genai_families import FAMILIES, PRECISIONS, VOCABULARY, Family


def add_mxfp4_experts(path: Path) -> None:
    """The builder reads these in their published form: 32 weights in 16 bytes, and an exponent."""
    safetensors, rng = importlib.import_module("safetensors.numpy"), np.random.default_rng(0)
    tensors = safetensors.load_file(path)
    for name in [name for name in tensors if name.endswith("_proj")]:
        experts, inputs, outputs = tensors[name].shape
        blocks = experts, outputs, inputs // 32
        tensors[f"{name}_blocks"] = rng.integers(0, 256, (*blocks, 16), np.uint8)
        tensors[f"{name}_scales"] = rng.integers(120, 123, blocks, np.uint8)
    safetensors.save_file(tensors, path, {"format": "pt"})


def save_checkpoint(family: Family, folder: Path) -> None:
    torch, transformers, tokenizers = map(
        importlib.import_module, ["torch", "transformers", "tokenizers"]
    )
    torch.manual_seed(0)
    architecture = getattr(transformers, family.architecture)
    model = architecture(architecture.config_class(**family.settings))
    # A fresh model's norms are ones, its biases zeros, and its attention nearly uniform.
    for weight in model.parameters():
        weight.data += torch.randn_like(weight) * 0.08
    model.save_pretrained(folder)
    if family.architecture.startswith("GptOss"):
        add_mxfp4_experts(folder / "model.safetensors")
    words = tokenizers.models.WordLevel({f"w{k}": k for k in range(VOCABULARY)}, "w3")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), pad_token="w0", bos_token="w1", eos_token="w2"
    )
    tokenizer.save_pretrained(folder)


def load_builder() -> Any:
    """It is a script, which imports its neighbours by their bare names."""
    package = importlib.metadata.distribution("onnxruntime-genai")
    sys.path.insert(0, str(package.locate_file("onnxruntime_genai/models")))
    return importlib.import_module("builder")


def build(name: str, folder: Path) -> None:
    builder = load_builder()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        checkpoint, unfinished = Path(scratch, "checkpoint"), Path(scratch, "model")
        save_checkpoint(FAMILIES[name], checkpoint)
        for precision in PRECISIONS:
            words = None, str(checkpoint), str(unfinished), precision, "cpu", f"{scratch}/cache"
            options = builder.parse_extra_options(*words, ["hf_token=false"])
            config = options["hf_details"]["hf_config"]
            for part in config, config.get_text_config():
                part.update(FAMILIES[name].older_settings)
            builder.create_model(*words, **options)
            unfinished.replace(folder / f"{name}-{precision}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("families", nargs="+", choices=FAMILIES)
    arguments = parser.parse_args()
    for name in arguments.families:
        build(name, arguments.folder)


if __name__ == "__main__":
    main()
