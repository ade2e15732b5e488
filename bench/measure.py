"""The method. Outputs are compared first; then the engines take turns, round after round."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from bench.results.run import DIFFERS, Race
from bench.rows.row import Agreement
from bench.worker import Entrant, Loaded, Worker
from tests.support.command import Array
from tests.support.model_inputs import Inputs


@dataclass(frozen=True)
class Terms:
    threads: int
    rounds: int
    seconds: float  # Of a turn.
    cold: bool  # Whether a turn is a new process's way to its first result.


def reason_of(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    if isinstance(error, AssertionError):
        details = (line for line in lines if line.startswith(("Mismatched", "Max absolute")))
        return "; ".join([DIFFERS, *details])
    return f"it fails: {lines[-1][:200] if lines else type(error).__name__}"


def is_same(a: Array, b: Array) -> bool:
    return a.dtype == b.dtype and np.array_equal(a, b)


def time_start(entrant: Entrant, threads: int, inputs: Inputs) -> float:
    with closing(Worker()) as worker:
        return worker.call(Loaded.start, entrant, threads, inputs).ms


def race(entrants: list[Entrant], inputs: Inputs, agree: Agreement, terms: Terms) -> Race:
    """An entrant that fails, or whose outputs differ from the first's, is left out.

    Without the first, there is no race.
    """
    result = Race(from_python=[entrant.name for entrant in entrants if entrant.kind.from_python])
    turns: dict[str, Callable[[], float]] = {}
    expected: list[Array] = []
    with ExitStack() as stack:
        for entrant in entrants:
            worker = stack.enter_context(closing(Worker()))
            try:
                start = worker.call(Loaded.start, entrant, terms.threads, inputs)
                outputs = worker.call(Loaded.outputs)
                assert entrant.kind.hides_caches or len(outputs) == len(expected or outputs)
                for actual, wanted in zip(outputs, expected, strict=False):
                    if not is_same(actual, wanted):  # Which is much quicker to see.
                        agree(actual, wanted)
            except (RuntimeError, AssertionError) as error:
                result.absent[entrant.name] = reason_of(error)
                if not turns:
                    return result
                continue
            if not turns:
                expected, result.peak_bytes = outputs, start.peak_bytes
                result.data_bytes = sum(array.nbytes for array in (*inputs.values(), *outputs))
            turns[entrant.name] = (
                partial(time_start, entrant, terms.threads, inputs)
                if terms.cold
                else partial(worker.call, Loaded.take_turn, terms.seconds)
            )
        take_turns(turns, terms.rounds, result)
    return result


def take_turns(turns: dict[str, Callable[[], float]], rounds: int, result: Race) -> None:
    result.rounds_ms = {name: [] for name in turns}
    for k in range(rounds):
        # Every other round runs backwards, so that drift favors nobody.
        for name in list(result.rounds_ms)[:: -1 if k % 2 else 1]:
            try:
                result.rounds_ms[name].append(turns[name]())
            except RuntimeError as error:
                result.absent[name] = reason_of(error)
                del result.rounds_ms[name]
