"""Export microsoft/resnet-50 to ONNX, with batch, height and width symbolic.

Run it with an interpreter that has the packages of requirements/export.txt. An exporter can be
wrong too, so the file takes its name only after it has matched PyTorch at several shapes.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from transformers import ResNetForImageClassification

CHECKED_SHAPES = [(1, 3, 224, 224), (3, 3, 65, 97)]


def export(model: torch.nn.Module, path: Path) -> None:
    # torch.export would take an extent of 1 in the example for a constant.
    example = torch.zeros(2, 3, 224, 192)
    axes = {0: "batch", 2: "height", 3: "width"}
    torch.onnx.export(
        model,
        (example,),
        path,
        input_names=["pixel_values"],
        output_names=["logits"],
        dynamic_shapes=(axes,),
        external_data=False,
    )


def hold_against_pytorch(model: torch.nn.Module, path: Path) -> None:
    session = onnxruntime.InferenceSession(path)
    generator = np.random.default_rng(0)
    for shape in CHECKED_SHAPES:
        pixels = generator.standard_normal(shape, dtype=np.float32)
        with torch.no_grad():
            expected = model(torch.from_numpy(pixels)).logits.numpy()
        (actual,) = session.run(None, {"pixel_values": pixels})
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--downloads", type=Path, help="the folder for the downloaded weights")
    arguments = parser.parse_args()

    model = ResNetForImageClassification.from_pretrained(
        "microsoft/resnet-50", cache_dir=arguments.downloads
    ).eval()
    unchecked = arguments.output.with_suffix(".unchecked.onnx")
    export(model, unchecked)
    hold_against_pytorch(model, unchecked)
    unchecked.replace(arguments.output)


if __name__ == "__main__":
    main()
