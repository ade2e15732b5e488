"""A function on a ModelProto, as a job from one file to another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Transform = Callable[[Any], Any]
"""Returns the new model, or None if it has changed the one that it got."""


def apply(transform: Transform, source: str, target: str) -> None:
    import onnx  # Not before an adapter has said that it is missing.

    model = onnx.load(source)
    result = transform(model)
    if not isinstance(result, onnx.ModelProto | None):
        raise TypeError(f"a transform returns a ModelProto or None, not a {type(result).__name__}")
    onnx.save(model if result is None else result, target)
