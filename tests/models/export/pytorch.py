"""PyTorch's two exporters, each followed by a comparison with the module that was exported."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch

from tests.models.peer import ATOL
from tests.support.command import Array

Inputs = Mapping[str, Array]
Axes = Mapping[str, Mapping[int, str]]  # By tensor, the names of its symbolic axes.


class Flat(torch.nn.Module):  # type: ignore[misc]
    """`call` as a module from tensors to a list of tensors, over the weights of `model`."""

    def __init__(self, model: torch.nn.Module, call: Callable[..., Sequence[Any]]) -> None:
        super().__init__()
        self.model, self.call = model, call
        self.eval()

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        return list(self.call(*tensors))


def export_with_dynamo(
    module: Flat,
    path: Path,
    examples: Sequence[Inputs],
    axes: Axes,
    outputs: Sequence[str],
    external_data: bool = False,
) -> None:
    """Export from the first example, in which an extent of 0 or 1 would pass for a constant."""
    torch.onnx.export(
        module,
        tensors(examples[0]),
        path,
        input_names=list(examples[0]),
        output_names=outputs,
        dynamic_shapes=(tuple(axes[name] for name in examples[0]),),
        external_data=external_data,
        verbose=False,
    )
    hold_against_pytorch(module, path, examples[1:])


def export_with_torchscript(
    module: Flat,
    path: Path,
    examples: Sequence[Inputs],
    axes: Axes,
    outputs: Sequence[str],
    atol: float = ATOL,
    opset: int = 17,
) -> None:
    """Trace the first example."""
    torch.onnx.export(
        module,
        tensors(examples[0]),
        str(path),  # Only a string will do for a model of over 2 GB.
        input_names=list(examples[0]),
        output_names=outputs,
        dynamic_axes=axes,
        opset_version=opset,
        dynamo=False,
    )
    hold_against_pytorch(module, path, examples[1:], atol)


def tensors(inputs: Inputs) -> tuple[torch.Tensor, ...]:
    return tuple(torch.from_numpy(array) for array in inputs.values())


def hold_against_pytorch(
    module: Flat, path: Path, examples: Sequence[Inputs], atol: float = ATOL
) -> None:
    session = onnxruntime.InferenceSession(path)
    used = [described.name for described in session.get_inputs()]
    for inputs in examples:
        with torch.no_grad():
            expected = module(*tensors(inputs))
        actual = session.run(None, {name: inputs[name] for name in used})
        for exported, original in zip(actual, expected, strict=True):
            np.testing.assert_allclose(exported, original.numpy(), 1e-3, atol, strict=True)
