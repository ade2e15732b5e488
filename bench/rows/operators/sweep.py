"""Each operator at one size and at ten times that, which shows cliffs and bad growth."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from bench.rows.operators import (
    classical,
    contributed,
    decoding,
    elementwise,
    layers,
    moving,
    reducing,
    sequences,
    stateful,
)
from bench.rows.row import Agreement, Model, Row, near, rounded, written
from tests.support.command import Array, assert_close

GROUPS = (
    reducing.reductions,
    reducing.selections,
    moving.indexing,
    moving.movement,
    moving.resampling,
    layers.pools_and_norms,
    layers.convolutions,
    layers.products,
    decoding.experts,
    decoding.attention,
    decoding.gates,
    sequences.signals,
    sequences.loops,
    stateful.stateful,
    classical.estimators,
    classical.strings,
    contributed.quantized,
    contributed.from_scikit_learn,
    contributed.from_other_converters,
    contributed.twins,
    contributed.retired,
    elementwise.elementwise,
)


def within_one(actual: Array, expected: Array) -> None:
    assert actual.dtype == expected.dtype
    assert_close(actual.astype(float), expected.astype(float), rtol=0, atol=1)


# Where ONNX Runtime is that far from the exact result.
LOOSER: dict[str, Agreement] = {
    **{  # An activation that lies between two steps is rounded either way.
        f"QMoE int8, {tokens} tokens{scale}": partial(near, share=2e-3)
        for tokens in (1, 32)
        for scale in ("", " x10")
    },
    "Resize linear to 224 x10": partial(near, share=2e-3),  # Its coordinates are in float32.
    "Resize cubic to 224 x10": partial(near, share=2e-3),
    "Resize uint8 NHWC": within_one,  # It truncates.
    "Resize uint8 NHWC x10": within_one,
    "Resize uint8 antialias": within_one,
    "Resize uint8 antialias x10": within_one,
    **{  # A state that lies between two steps is rounded either way.
        f"DynamicQuantizeLSTM batch {batch}{scale}": partial(rounded, share=0.01)
        for batch in (1, 32)
        for scale in ("", " x10")
    },
    "DFT of n x10": partial(near, share=1e-2),
    "Loop with scan output x10": partial(near, share=1e-2),  # Its Tanh, 100,000 times.
}


def rows() -> Iterator[Row]:
    for group in GROUPS:
        for case in group():
            model = Model(case.name, partial(written, case.model))
            for name, scale in (case.name, 1), (f"{case.name} x10", 10):
                yield Row(name, model, partial(case.feeds, scale), LOOSER.get(name, near))
