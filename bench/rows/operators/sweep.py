"""Each operator at one size and at ten times that, which shows cliffs and bad growth."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from bench.rows.operators import classical, elementwise, layers, moving, reducing, sequences
from bench.rows.row import Model, Row, near, written

GROUPS = (
    reducing.reductions,
    reducing.selections,
    moving.indexing,
    moving.movement,
    moving.resampling,
    layers.pools_and_norms,
    layers.convolutions,
    layers.products,
    sequences.signals,
    sequences.loops,
    classical.estimators,
    classical.strings,
    elementwise.elementwise,
)


def rows() -> Iterator[Row]:
    for group in GROUPS:
        for case in group():
            model = Model(case.name, partial(written, case.model))
            yield Row(case.name, model, partial(case.feeds, 1), near)
            yield Row(f"{case.name} x10", model, partial(case.feeds, 10), near)
