"""Image classifiers from the transformers library."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import torch
import transformers

from tests.models.export.pytorch import Flat, export_with_dynamo
from tests.support.model_inputs import images
from tests.support.real_models import DOWNLOADS


def export_classifier(
    model: torch.nn.Module,
    path: Path,
    shapes: Sequence[tuple[int, int, int]],
    axes: dict[int, str],
    external_data: bool = False,
) -> None:
    module = Flat(model, lambda pixels: [model(pixels).logits])
    examples = [images(*shape) for shape in shapes]
    export_with_dynamo(module, path, examples, {"pixel_values": axes}, ["logits"], external_data)


def resnet50(path: Path) -> None:
    model = transformers.ResNetForImageClassification.from_pretrained(
        "microsoft/resnet-50", cache_dir=DOWNLOADS
    )
    shapes = [(2, 224, 192), (1, 224, 224), (3, 65, 97)]
    export_classifier(model, path, shapes, {0: "batch", 2: "height", 3: "width"})


def vit(path: Path) -> None:
    model = transformers.ViTForImageClassification.from_pretrained(
        "google/vit-base-patch16-224", cache_dir=DOWNLOADS
    )
    export_classifier(model, path, [(2, 224, 224), (1, 224, 224)], {0: "batch"}, external_data=True)


def mobilenetv2(path: Path) -> None:
    """Random weights. The module works out its padding in Python, which fixes the image's size."""
    torch.manual_seed(0)
    model = transformers.MobileNetV2ForImageClassification(
        transformers.MobileNetV2Config(num_labels=1001)
    )
    # With their initial statistics the layers shrink any image to nothing, and any logits near
    # zero would pass.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.randn(4, 3, 224, 224))
    export_classifier(model, path, [(2, 224, 224), (1, 224, 224), (3, 224, 224)], {0: "batch"})
