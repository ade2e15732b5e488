"""What many rows come to: the median and the worst, the faults, and the cliffs."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

from bench.results.run import BASELINE, DIFFERS, OWN, PYTHON, TENON, Result, Run

REFERENCE = "ONNX Runtime"  # Where another peer differs, the fault is taken to be that peer's.
STEEP = 80  # Times as long for ten times the size. Leaving the caches can cost 70.
GREEDY, SLACK_BYTES = 3, 16 << 20  # A peak of memory, over the inputs and outputs.


@dataclass(frozen=True)
class Summary:
    median: float
    worst: float
    worst_row: str


def summarize(by_row: Mapping[str, float], larger_is_better: bool = True) -> Summary | None:
    if not by_row:
        return None
    row = (min if larger_is_better else max)(by_row, key=by_row.__getitem__)
    return Summary(statistics.median(by_row.values()), by_row[row], row)


def speedups(results: list[Result]) -> dict[str, float]:
    """Over each row's fastest peer."""
    return {r.row: speedup for r in results if (speedup := r.race.speedup())}


def python_gaps(results: list[Result]) -> dict[str, float]:
    """Tenon's time through Python over that through C."""
    return {r.row: gap.of_medians for r in results if (gap := r.race.ratio(PYTHON))}


def is_fault(engine: str, why: str) -> bool:
    """Whether an engine's absence may be a fault in Tenon, and not that engine's own."""
    return why.startswith(DIFFERS) if engine in (REFERENCE, BASELINE) else engine in OWN


def absences(run: Run, faults: bool) -> list[str]:
    lines = (
        f"{engine} on {result.row}: {why}"
        for result in run.results
        for engine, why in result.race.absent.items()
        if is_fault(engine, why) == faults
    )
    return list(dict.fromkeys(lines))


def cliffs(operators: list[Result]) -> Iterator[str]:
    """Of the operator sweep, in which a model's second row is ten times the size of its first."""
    for small, large in pairwise(operators):
        if small.model != large.model:
            continue
        if (growth := large.race.median_ms(TENON) / small.race.median_ms(TENON)) > STEEP:
            yield f"{large.row} takes {growth:.0f} times as long as at a tenth of the size"
        peak, data = large.race.peak_bytes, large.race.data_bytes
        if peak > GREEDY * data + SLACK_BYTES:
            yield f"{large.row} takes {peak / 1e6:.0f} MB for {data / 1e6:.0f} MB of data"
