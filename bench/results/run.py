"""Everything that a run measured, and its JSON file."""

from __future__ import annotations

import json
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

TENON, PYTHON, FIXED, BASELINE = "Tenon", "Tenon, Python", "Tenon, fixed", "Baseline"
OWN = TENON, PYTHON, FIXED, BASELINE  # Every other engine is a peer.
DIFFERS = "its outputs differ from Tenon's"


@dataclass(frozen=True)
class Ratio:
    """One engine's time over another's, and the range of that within single rounds."""

    of_medians: float
    lowest: float
    highest: float


@dataclass
class Race:
    rounds_ms: dict[str, list[float]] = field(default_factory=dict)  # Each round's median call.
    absent: dict[str, str] = field(default_factory=dict)  # Why an engine has no time.
    from_python: list[str] = field(default_factory=list)  # The others are called from C.
    peak_bytes: int = 0  # What Tenon's first call added to the resident memory.
    data_bytes: int = 0  # In the inputs and outputs.

    def median_ms(self, name: str) -> float:
        return statistics.median(self.rounds_ms[name])

    def ratio(self, name: str) -> Ratio | None:
        """Over Tenon's time. A peer is held against Tenon through the same kind of call."""
        base = PYTHON if name in self.from_python and name not in OWN else TENON
        if name not in self.rounds_ms or base not in self.rounds_ms:
            return None
        rounds = [a / b for a, b in zip(self.rounds_ms[name], self.rounds_ms[base], strict=True)]
        return Ratio(self.median_ms(name) / self.median_ms(base), min(rounds), max(rounds))

    def speedup(self) -> float | None:
        """Over the fastest peer."""
        ratios = (self.ratio(name) for name in self.rounds_ms if name not in OWN)
        return min((ratio.of_medians for ratio in ratios if ratio), default=None)


@dataclass(frozen=True)
class Work:
    """Of one call."""

    operations: float  # That the answer needs, in the time of float32 ones.
    read_bytes: int  # Weights and inputs.
    workspace_bytes: int
    live_bytes: int


@dataclass(frozen=True)
class Result:
    family: str
    row: str
    threads: int
    race: Race
    model: str = ""
    work: Work | None = None
    bandwidth: float = 0  # Bytes a second, for reading as much as the row does.

    @property
    def is_timed(self) -> bool:
        return TENON in self.race.rounds_ms


@dataclass(frozen=True)
class Compile:
    seconds: float
    peak_bytes: int
    weight_bytes: int  # In the ONNX file.


@dataclass(frozen=True)
class Sweep:
    """Milliseconds by length, from 1."""

    first_ms: list[float]
    second_ms: list[float]  # Of the call right after.


@dataclass
class Run:
    machine: str
    versions: dict[str, str]
    peak_gflops: dict[int, float] = field(default_factory=dict)  # By thread count.
    compiles: dict[str, dict[str, Compile]] = field(default_factory=dict)  # By model and build.
    results: list[Result] = field(default_factory=list)
    lengths: dict[str, Sweep] = field(default_factory=dict)

    def families(self, threads: int) -> dict[str, list[Result]]:
        """The rows that Tenon ran."""
        grouped: dict[str, list[Result]] = {}
        for result in self.results:
            if result.threads == threads and result.is_timed:
                grouped.setdefault(result.family, []).append(result)
        return grouped

    def thread_counts(self) -> list[int]:
        return sorted({result.threads for result in self.results if result.is_timed})

    def limit_ms(self, result: Result) -> float | None:
        if not result.work:
            return None
        arithmetic = result.work.operations / (1e9 * self.peak_gflops[result.threads])
        return 1e3 * max(arithmetic, result.work.read_bytes / result.bandwidth)

    def save(self, path: Path) -> None:
        """An interruption leaves the last whole file."""
        unfinished = path.with_suffix(".tmp")
        unfinished.write_text(json.dumps(self, default=vars) + "\n")
        unfinished.replace(path)


def result_from(fields: dict[str, Any]) -> Result:
    race, work = fields.pop("race"), fields.pop("work")
    return Result(race=Race(**race), work=work and Work(**work), **fields)


def load(*paths: Path) -> Run:
    """The files as one run. Of a row that several have, the last one counts."""
    run = Run("", {})
    machines = []
    results: dict[tuple[str, int], Result] = {}
    for path in paths:
        saved = json.loads(path.read_text())
        machines.append(saved["machine"])
        run.versions |= saved["versions"]
        for threads, peak in saved["peak_gflops"].items():
            run.peak_gflops[int(threads)] = max(peak, run.peak_gflops.get(int(threads), 0))
        for model, builds in saved["compiles"].items():
            run.compiles[model] = {name: Compile(**fields) for name, fields in builds.items()}
        results |= {(r.row, r.threads): r for r in map(result_from, saved["results"])}
        run.lengths |= {name: Sweep(**fields) for name, fields in saved["lengths"].items()}
    run.machine, run.results = " and ".join(dict.fromkeys(machines)), list(results.values())
    return run
