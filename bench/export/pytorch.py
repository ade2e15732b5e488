"""From a PyTorch module with seeded random weights to an ONNX file that matches it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from tests.models.export.pytorch import Flat, export_with_dynamo, export_with_torchscript
from tests.support.model_inputs import Inputs

Builder = Callable[[Path], Inputs]  # Writes the model to that path, and returns inputs for it.
Axes = Mapping[int, str]

BATCH = {0: "batch"}
IMAGE = {0: "batch", 2: "height", 3: "width"}
SEQUENCE = {0: "batch", 1: "length"}


class Call(nn.Module):  # type: ignore[misc]
    """A module made of named parts and a function of (self, *inputs)."""

    def __init__(self, function: Callable[..., Any], **parts: Any) -> None:
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(self, *inputs)


def transformer(kind: str, config: str, **options: Any) -> nn.Module:
    return getattr(transformers, kind)(getattr(transformers, config)(**options))


def randomize_constants(model: nn.Module) -> None:
    """Gains start at 1 and biases at 0, which an engine could fold away."""
    for parameter in model.parameters():
        if parameter.numel() > 1 and parameter.min() == parameter.max():
            if parameter.flatten()[0] == 1:
                parameter.uniform_(0.7, 1.3)
            else:
                parameter.normal_(0, 0.05 if parameter.ndim > 1 else 0.1)


def calibrate_batch_norms(model: nn.Module, inputs: list[Tensor]) -> None:
    """Without the statistics of real activations, those of a deep network vanish or explode."""

    def measure(norm: nn.Module, arguments: tuple[Tensor]) -> None:
        x = arguments[0].transpose(0, 1).flatten(1)
        if x.shape[1] >= 16:
            norm.running_mean.copy_(x.mean(1))
            norm.running_var.copy_(x.var(1) + 0.1 * x.var())

    norms = [m for m in model.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
    hooks = [norm.register_forward_pre_hook(measure) for norm in norms]
    if norms:
        model(*inputs)
    for hook in hooks:
        hook.remove()


def exported(
    make: Callable[[], nn.Module],
    axes: Axes | list[Axes],
    dynamo: bool = False,
    **shapes: tuple[int, ...] | Callable[[], Tensor],
) -> Builder:
    """Each input is a shape of normal floats, or a function. `axes` is for all inputs, or each."""

    def build(path: Path) -> Inputs:
        tensors = [shape() if callable(shape) else torch.randn(shape) for shape in shapes.values()]
        inputs = {name: tensor.numpy() for name, tensor in zip(shapes, tensors, strict=True)}
        each = axes if isinstance(axes, list) else [axes] * len(inputs)
        named_axes = dict(zip(inputs, each, strict=True))
        model = make()
        module = Flat(model, lambda *x: y if isinstance(y := model(*x), tuple) else [y])
        with torch.no_grad():
            randomize_constants(model)
            calibrate_batch_norms(model, tensors)
            results = module(*tensors)
            outputs = [f"y{k}" for k in range(len(results))]
            if dynamo:  # It would take a batch of 1 for a constant.
                doubled = {name: array.repeat(2, axis=0) for name, array in inputs.items()}
                export_with_dynamo(module, path, [doubled, inputs], named_axes, outputs)
            else:
                atol = 1e-4 * max(float(y.abs().max()) for y in results)
                export_with_torchscript(module, path, [inputs, inputs], named_axes, outputs, atol)
        return inputs

    return build
