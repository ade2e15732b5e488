"""MiniLM at every length, each met once and in random order, as a server would meet them."""

from __future__ import annotations

from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from bench.measure import Entrant
from bench.worker import Loaded, Worker
from tests.support.model_inputs import sentences

LONGEST = 512
TURN = 8  # Lengths in an engine's turn.


@dataclass(frozen=True)
class Sweep:
    """Milliseconds by length, from 1."""

    first_ms: list[float]
    second_ms: list[float]  # Of the call right after.


def time_lengths(loaded: Loaded, lengths: list[int]) -> list[tuple[float, float]]:
    # Wakes the workers, at a shape that is not in the sweep.
    loaded.time_first_call(partial(sentences, 2, 8))
    return [
        (loaded.time_first_call(partial(sentences, 1, length)), 1e3 * loaded.engine.time(1))
        for length in lengths
    ]


def sweep_lengths(entrants: list[Entrant], threads: int) -> dict[str, Sweep]:
    sweeps = {entrant.name: Sweep([0] * LONGEST, [0] * LONGEST) for entrant in entrants}
    order = 1 + np.random.default_rng(0).permutation(LONGEST)
    with ExitStack() as stack:
        workers = {
            entrant.name: stack.enter_context(closing(Worker(entrant.kind, entrant.files, threads)))
            for entrant in entrants
        }
        for lengths in order.reshape(-1, TURN).tolist():
            for name, worker in workers.items():
                for length, ms in zip(lengths, worker.call(time_lengths, lengths), strict=True):
                    sweeps[name].first_ms[length - 1], sweeps[name].second_ms[length - 1] = ms
    return sweeps
