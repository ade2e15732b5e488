"""What is measured. A model is compiled once, and that artifact serves all of its rows."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from bench.engines.engine import Engine
from tests.support.command import Array, assert_close
from tests.support.model_inputs import Inputs
from tests.support.real_models import CACHE

Agreement = Callable[[Array, Array], None]  # Asserts that an output is near the expected one.


def close(atol: float) -> Agreement:
    """docs/models.md explains the tolerances above 1e-4."""
    return partial(assert_close, rtol=1e-3, atol=atol)


def near(actual: Array, expected: Array, share: float = 1e-4) -> None:
    """For outputs of any scale: the absolute tolerance is a share of the largest element."""
    atol = 0.0
    if expected.dtype.kind == "f":
        largest = float(np.abs(expected).max(initial=0, where=np.isfinite(expected)))
        atol = largest * max(share, 2 * float(np.finfo(expected.dtype).eps))
    assert_close(actual, expected, rtol=1e-3, atol=atol)


def rounded(actual: Array, expected: Array, share: float = 0.15) -> None:
    """Two engines round some ties apart, and each later layer's rounding spreads that."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    assert error < share, f"Max absolute difference {np.abs(actual - expected).max():.3g}"


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    fetch: Callable[[], Path]  # The ONNX file.
    flags: tuple[str, ...] = ()  # For `tenon compile`.
    precision: str = "f32"
    # Peers that read no ONNX, each with what fetches the same model in its own format.
    conversions: Mapping[type[Engine], Callable[[], Path]] = field(default_factory=dict)


@dataclass(frozen=True)
class Row:
    name: str
    model: Model
    inputs: Callable[[], Inputs]
    require_agreement: Agreement = field(default=close(1e-4))
    rate: int = 1  # Multiply-adds in the time of one in float32, with dot-product instructions.


def written(make: Callable[[], onnx.ModelProto]) -> Path:
    """Named by its content, so that the cache never holds a stale one."""
    content = make().SerializeToString()
    path = CACHE / "written" / f"{hashlib.sha256(content).hexdigest()[:16]}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".tmp")
        unfinished.write_bytes(content)
        unfinished.replace(path)
    return path
