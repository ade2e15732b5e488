"""Everything that a run measured, and its Markdown tables."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from bench.compiles import Compile, Profile
from bench.engines.onnxruntime import OnnxRuntime
from bench.engines.openvino import OpenVino
from bench.engines.tenon import Tenon
from bench.lengths import Sweep
from bench.measure import Race

FIXED, BASELINE = "Tenon, fixed", "Baseline"
MAIN_PEERS = OnnxRuntime.name, OpenVino.name


@dataclass(frozen=True)
class Result:
    row: str
    threads: int
    race: Race
    profile: Profile
    bandwidth: float  # Bytes a second, for reading as much as the row's weights.
    rate: int  # As in a Row.

    def limit_ms(self, peak_gflops: float) -> float:
        work = self.profile
        arithmetic = work.operations / (1e9 * peak_gflops * self.rate)
        return 1e3 * max(arithmetic, work.weight_bytes / self.bandwidth)

    @property
    def tenon_ms(self) -> float:
        return self.race.median_ms(Tenon.name)

    def speedup(self, peer: str) -> float:
        return self.race.ratio(peer, Tenon.name).of_medians


@dataclass
class Report:
    machine: str
    versions: dict[str, str]
    peak_gflops: dict[int, float] = field(default_factory=dict)  # By thread count.
    compiles: dict[str, Compile] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    lengths: dict[str, Sweep] = field(default_factory=dict)

    def at(self, threads: int) -> list[Result]:
        return [result for result in self.results if result.threads == threads]

    def peers(self) -> list[str]:
        return [name for name in self.versions if name != Tenon.name]


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    ruler = ["---", *["--:"] * (len(heading) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (heading, ruler, *rows))


def milliseconds(ms: float) -> str:
    return f"{ms:.0f}" if ms >= 100 else f"{ms:#.3g}"


def ratio_cell(race: Race, name: str) -> str:
    if name not in race.rounds_ms:
        return "-"
    ratio = race.ratio(name, Tenon.name)
    return f"{ratio.of_medians:.2f} ({ratio.lowest:.2f}-{ratio.highest:.2f})"


def mean_cells(label: str, results: list[Result], others: list[str]) -> list[str]:
    cells = [label, "", "", ""]
    for name in others:
        ratios = [result.speedup(name) for result in results if name in result.race.rounds_ms]
        cells.append(f"**{statistics.geometric_mean(ratios):.2f}**" if ratios else "-")
    return cells


def speed_table(report: Report, threads: int) -> str:
    results, peak = report.at(threads), report.peak_gflops[threads]
    others = report.peers() + [FIXED] * any(FIXED in result.race.rounds_ms for result in results)
    others += [BASELINE] * any(BASELINE in result.race.rounds_ms for result in results)
    rows = [
        [
            result.row,
            milliseconds(result.tenon_ms),
            milliseconds(result.limit_ms(peak)),
            f"{result.limit_ms(peak) / result.tenon_ms:.0%}",
            *(ratio_cell(result.race, name) for name in others),
        ]
        for result in results
    ]
    rows.append(mean_cells("geometric mean", results, others))
    long = [result for result in results if result.tenon_ms > 1]
    rows.append(mean_cells("of the rows above 1 ms", long, others))
    return table(["row", "Tenon, ms", "limit, ms", "share", *others], rows)


def absences(report: Report) -> str:
    reasons = {(r.row, name): why for r in report.results for name, why in r.race.absent.items()}
    return "\n".join(f"- {name} on {row}: {why}" for (row, name), why in reasons.items())


def compile_table(report: Report) -> str:
    rows = (
        [name, f"{c.seconds:.1f}", f"{c.weight_bytes / 1e6:.0f}", f"{c.peak_bytes / 1e6:.0f}"]
        for name, c in report.compiles.items()
    )
    return table(["model", "compile, s", "weights, MB", "peak, MB"], rows)


def workspace_table(report: Report) -> str:
    profiles = {result.row: result.profile for result in report.results}
    rows = (
        [row, f"{p.workspace_bytes / 1e6:.3f}", f"{p.workspace_bytes / p.live_bytes:.2f}"]
        for row, p in profiles.items()
        if p.live_bytes
    )
    return table(["row", "workspace, MB", "over the most that is live"], rows)


def length_table(report: Report) -> str:
    def cells(name: str, sweep: Sweep) -> list[str]:
        extra = [a / b for a, b in zip(sweep.first_ms, sweep.second_ms, strict=True)]
        return [name, f"{sum(sweep.first_ms) / 1e3:.1f}", f"{statistics.median(extra):.3f}"]

    heading = ["engine", "all first calls, s", "first call over second, median"]
    return table(heading, (cells(*item) for item in report.lengths.items()))


def markdown(report: Report) -> str:
    parts = ["; ".join([report.machine, *map(" ".join, report.versions.items())])]
    for threads, peak in report.peak_gflops.items():
        parts += [f"Threads: {threads}. Peak: {peak:.0f} GFLOP/s.", speed_table(report, threads)]
    parts += [absences(report), compile_table(report), workspace_table(report)]
    if report.lengths:
        parts.append(length_table(report))
    return "\n\n".join(filter(None, parts)) + "\n"
