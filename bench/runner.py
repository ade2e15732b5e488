"""Takes the chosen rows through compiling and racing, a model at a time."""

from __future__ import annotations

import bisect
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bench import probes
from bench.compiles import compile_model, fixing_flags, profile
from bench.engines.engine import Engine, Files
from bench.engines.tenon import Tenon, TenonFromPython
from bench.measure import Terms, race, reason_of
from bench.results.run import BASELINE, FIXED, TENON, Race, Result, Run, Work
from bench.rows.families import Family
from bench.rows.row import Model, Row
from bench.worker import Entrant
from tests.support.model_inputs import Inputs


@dataclass(frozen=True)
class Options:
    threads: list[int]
    rounds: int | None  # None for each family's own.
    seconds: float | None
    peers: bool
    python: bool
    fixed: bool
    baseline: Path | None
    out: Path


def describe_machine() -> str:
    text = Path("/proc/cpuinfo").read_text()
    facts = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", text, re.MULTILINE))
    name, family, model = (facts.get(key, "?") for key in ("model name", "cpu family", "model"))
    return f"{name} (family {family}, model {model}), {len(os.sched_getaffinity(0))} CPUs"


class Runner:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.run = Run(describe_machine(), {TENON: Tenon.version()})

    def measure(self, chosen: list[tuple[Family, Row]]) -> Iterator[Result]:
        """Each result is in `run`, in the order of `chosen`, by the time that it is yielded."""
        by_model: dict[Model, list[tuple[Family, Row]]] = {}
        for family, row in chosen:
            by_model.setdefault(row.model, []).append((family, row))
        places = {row.name: k for k, (_, row) in enumerate(chosen)}
        for rows in by_model.values():
            with tempfile.TemporaryDirectory(dir=self.options.out) as scratch:
                for family, row in rows:
                    for result in self._measure_row(family, row, Path(scratch)):
                        bisect.insort(self.run.results, result, key=lambda r: places[r.row])
                        yield result

    def _measure_row(self, family: Family, row: Row, scratch: Path) -> Iterator[Result]:
        options, absent = self.options, dict[str, str]()
        try:
            files = Files(row.model.fetch(), scratch / "model.tenon", row.model.precision)
            self._compile(TENON, row.model, files)
            inputs = row.inputs()
            work = None if family.cold else work_of(row, files, inputs)
        except Exception as error:
            for threads in options.threads:
                yield Result(family.name, row.name, threads, Race(absent={TENON: reason_of(error)}))
            return
        entrants = self._own_entrants(row.model, files, inputs, absent)
        if options.peers:
            entrants += self._peers(family, row.model, files, absent)
        rounds, seconds = options.rounds or family.rounds, options.seconds or family.seconds
        for threads in options.threads:
            terms = Terms(threads, rounds, seconds, family.cold)
            times = race(entrants, inputs, row.require_agreement, terms)
            times.absent |= absent
            bandwidth = self._probe(threads, work) if work else 0
            yield Result(family.name, row.name, threads, times, row.model.name, work, bandwidth)

    def _compile(self, name: str, model: Model, files: Files) -> None:
        if not files.artifact.exists():
            self.run.compiles.setdefault(model.name, {})[name] = compile_model(files, model.flags)

    def _own_entrants(
        self, model: Model, files: Files, inputs: Inputs, absent: dict[str, str]
    ) -> list[Entrant]:
        entrants = [Entrant(TENON, Tenon, files)]
        if build := self.options.baseline:
            other = replace(files, artifact=files.artifact.with_stem("baseline"), build=build)
            with noting_failure(BASELINE, absent):
                self._compile(BASELINE, model, other)
                entrants.append(Entrant(BASELINE, Tenon, other))
        if self.options.python:
            entrants.append(Entrant(TenonFromPython.name, TenonFromPython, files))
        if self.options.fixed:
            fixed = replace(files, artifact=files.artifact.with_stem("fixed"))
            with noting_failure(FIXED, absent):
                compile_model(fixed, [*model.flags, *fixing_flags(inputs)])
                entrants.append(Entrant(FIXED, Tenon, fixed))
        return entrants

    def _peers(
        self, family: Family, model: Model, files: Files, absent: dict[str, str]
    ) -> list[Entrant]:
        kinds: list[type[Engine]] = [*family.peers, *(() if family.cold else model.conversions)]
        entrants = []
        for kind in (k for k in kinds if self.options.python or not k.from_python):
            with noting_failure(kind.name, absent):
                if kind.package not in self.run.versions:
                    self.run.versions[kind.package] = kind.version()
                converted = model.conversions[kind]() if kind in model.conversions else None
                entrants.append(Entrant(kind.name, kind, replace(files, converted=converted)))
        return entrants

    def _probe(self, threads: int, work: Work) -> float:
        """Returns the bandwidth."""
        # A shared machine can be slow for seconds on end, so one probe may miss the peak.
        peaks = self.run.peak_gflops
        peaks[threads] = max(peaks.get(threads, 0), probes.peak_operations(threads) / 1e9)
        return probes.peak_bandwidth(threads, work.read_bytes)


@contextmanager
def noting_failure(name: str, absent: dict[str, str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        absent[name] = reason_of(error)


def work_of(row: Row, files: Files, inputs: Inputs) -> Work | None:
    if any(array.dtype.hasobject for array in inputs.values()):
        return None  # Neither arithmetic nor bandwidth bounds the work on strings.
    found = profile(files.artifact, inputs)
    operations = found.operations / row.rate
    read_bytes = int(found.weight_bytes) + sum(array.nbytes for array in inputs.values())
    return Work(operations, read_bytes, found.workspace_bytes, found.live_bytes)
