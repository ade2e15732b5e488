"""MiniLM at every length, each met once and in random order, as a server would meet them."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from bench.compiles import compile_model
from bench.engines.engine import Engine, Files
from bench.results.run import Sweep
from bench.worker import Entrant, Loaded, Worker
from tests.support import real_models
from tests.support.model_inputs import sentences

LONGEST = 512
TURN = 8  # Lengths in an engine's turn.
WAKING = 2, 8  # A shape that is not in the sweep.


def time_lengths(loaded: Loaded, lengths: list[int]) -> list[tuple[float, float]]:
    times = []
    for shape in WAKING, *((1, length) for length in lengths):
        loaded.bind(sentences(*shape))
        times.append((1e3 * loaded.engine.time(1), 1e3 * loaded.engine.time(1)))
    return times[1:]


def sweep_lengths(kinds: Sequence[type[Engine]], threads: int) -> dict[str, Sweep]:
    sweeps = {kind.name: Sweep([0] * LONGEST, [0] * LONGEST) for kind in kinds}
    order = 1 + np.random.default_rng(0).permutation(LONGEST)
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        files = Files(real_models.minilm(), Path(scratch, "minilm.tenon"))
        compile_model(files)
        workers = {kind: stack.enter_context(closing(Worker())) for kind in kinds}
        for kind, worker in workers.items():
            worker.call(Loaded.start, Entrant(kind.name, kind, files), threads, sentences(*WAKING))
        for lengths in order.reshape(-1, TURN).tolist():
            for kind, worker in workers.items():
                sweep = sweeps[kind.name]
                for length, ms in zip(lengths, worker.call(time_lengths, lengths), strict=True):
                    sweep.first_ms[length - 1], sweep.second_ms[length - 1] = ms
    return sweeps
