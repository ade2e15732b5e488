"""Functions on a ModelProto, as a job from one file to another."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tenon_serving.notes import exchange
from tenon_serving.server import Job

Function = Callable[..., Any]
"""Returns the new model, or None if it has changed the one that it got."""
Transform = Function | Sequence[Function] | Mapping[str, Function]


def run_steps(steps: Mapping[str, Function], model: Any, skipped: Sequence[str] = ()) -> Any:
    for name, step in steps.items():
        if name not in skipped:
            result = step(model)
            model = model if result is None else result
    return model


def _named(steps: Sequence[Function]) -> dict[str, Function]:
    names = [getattr(step, "__name__", type(step).__name__) for step in steps]
    return {
        name if names.count(name) == 1 else f"{name} (step {k + 1})": step
        for k, (name, step) in enumerate(zip(names, steps, strict=True))
    }


def _apply(transform: Function, steps: Sequence[str], source: str, target: str, notes: str) -> None:
    import onnx  # Not before an adapter has said that it is missing.

    skipped = exchange(notes, steps, "transform", transform)
    model = onnx.load(source)
    result = transform(model, skipped=skipped) if skipped else transform(model)
    if not isinstance(result, onnx.ModelProto | None):
        raise TypeError(f"a transform returns a ModelProto or None, not a {type(result).__name__}")
    onnx.save(model if result is None else result, target)


def job_of(transform: Transform, steps: Sequence[str] = ()) -> Job:
    if callable(transform):
        return partial(_apply, transform, steps)
    listed = transform.values() if isinstance(transform, Mapping) else transform
    if not isinstance(transform, Mapping | Sequence) or not all(map(callable, listed)):
        raise TypeError("a transform is a function, a list or dict of functions, or a command")
    named = dict(transform) if isinstance(transform, Mapping) else _named(transform)
    return partial(_apply, partial(run_steps, named), list(named))
