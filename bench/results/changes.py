"""Which rows got slower or faster, against a saved run or a build that ran side by side."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass

from bench.results.run import BASELINE, OWN, TENON, Race, Run

THRESHOLD = 1.03


@dataclass(frozen=True)
class Change:
    row: str
    threads: int
    before_ms: list[float]  # By round.
    after_ms: list[float]
    drift: float | None = None  # The same ratio for the peers, which shows what the machine did.

    @property
    def ratio(self) -> float:
        """Above 1, Tenon got slower."""
        return statistics.median(self.after_ms) / statistics.median(self.before_ms)

    @property
    def is_large(self) -> bool:
        return abs(self.ratio - 1) > THRESHOLD - 1

    @property
    def is_clear(self) -> bool:
        """By the Mann-Whitney U test at two standard deviations. It takes four rounds a side."""
        n, m = len(self.before_ms), len(self.after_ms)
        lead = sum((a > b) - (a < b) for a in self.after_ms for b in self.before_ms) / 2
        return abs(lead) > 2 * math.sqrt(n * m * (n + m + 1) / 12)

    @property
    def verdict(self) -> str:
        if not self.is_large:
            return "level"
        return ("slower" if self.ratio > 1 else "faster") + (
            "" if self.is_clear else ", in the noise"
        )


def since_baseline(run: Run) -> list[Change]:
    return [
        Change(r.row, r.threads, r.race.rounds_ms[BASELINE], r.race.rounds_ms[TENON])
        for r in run.results
        if r.is_timed and BASELINE in r.race.rounds_ms
    ]


def drift_of(before: Race, after: Race) -> float | None:
    peers = (before.rounds_ms.keys() & after.rounds_ms.keys()) - set(OWN)
    ratios = [after.median_ms(peer) / before.median_ms(peer) for peer in peers]
    return statistics.median(ratios) if ratios else None


def since_saved(saved: Run, run: Run) -> list[Change]:
    """Of the rows that both timed."""
    races = {(r.row, r.threads): r.race for r in saved.results if r.is_timed}
    return [
        Change(
            r.row, r.threads, old.rounds_ms[TENON], r.race.rounds_ms[TENON], drift_of(old, r.race)
        )
        for r in run.results
        if r.is_timed and (old := races.get((r.row, r.threads)))
    ]
