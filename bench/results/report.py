"""A run in Markdown: first what it comes to, then every row."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from bench.results import changes, summary
from bench.results.changes import Change
from bench.results.run import BASELINE, OWN, TENON, Ratio, Result, Run, Sweep
from bench.results.summary import Summary


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    ruler = ["---", *["--:"] * (len(heading) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (heading, ruler, *rows))


def section(title: str, heading: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Without the columns that no row fills."""
    listed = list(rows)
    if kept := [k for k in range(len(heading)) if any(row[k] != "-" for row in listed)]:
        yield title
        yield table([heading[k] for k in kept], ([row[k] for k in kept] for row in listed))


def bullets(title: str, lines: Iterable[str]) -> Iterator[str]:
    if listed := "\n".join(f"- {line}" for line in lines):
        yield from (title, listed)


def milliseconds(ms: float) -> str:
    return f"{ms:.0f}" if ms >= 100 else f"{ms:#.3g}"


def factor(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio >= 0.1 else f"{ratio:#.2g}"


def on(threads: int) -> str:
    return f"on {threads} thread{'s' * (threads > 1)}"


def ratio_cell(ratio: Ratio | None) -> str:
    if not ratio:
        return "-"
    return f"{factor(ratio.of_medians)} ({factor(ratio.lowest)}-{factor(ratio.highest)})"


def summary_cells(of: Summary | None) -> list[str]:
    return [factor(of.median), f"{factor(of.worst)} ({of.worst_row})"] if of else ["-", "-"]


def summary_section(run: Run, threads: int) -> Iterator[str]:
    def cells(name: str, results: list[Result]) -> list[str]:
        speedups, gaps = summary.speedups(results), summary.python_gaps(results)
        return [
            name,
            str(len(speedups) or len(results)),
            *summary_cells(summary.summarize(speedups)),
            str(sum(speedup < 1 for speedup in speedups.values())) if speedups else "-",
            *summary_cells(summary.summarize(gaps, larger_is_better=False)),
        ]

    families = run.families(threads)
    everything = [result for results in families.values() for result in results]
    models = [result for result in everything if result.family not in {"operators", "starts"}]
    if len({result.family for result in models}) > 1 and len(models) < len(everything):
        families["whole models"] = models
    families["all"] = everything
    heading = ["family", "rows", "fastest peer over Tenon, median", "worst", "rows lost"]
    heading += ["Python over C, median", "worst"]
    return section(f"## Summary {on(threads)}", heading, (cells(*f) for f in families.items()))


def changes_section(since: str, found: list[Change]) -> Iterator[str]:
    def spread(rounds: list[float]) -> str:
        median, least, most = (milliseconds(f(rounds)) for f in (statistics.median, min, max))
        return f"{median} ({least}-{most})"

    def cells(c: Change) -> list[str]:
        times = spread(c.before_ms), spread(c.after_ms), f"{c.ratio - 1:+.1%}"
        return [c.row, str(c.threads), *times, f"{c.drift - 1:+.1%}" if c.drift else "-", c.verdict]

    counts = Counter(change.verdict for change in found).most_common()
    tally = "; ".join(f"{count} {verdict}" for verdict, count in counts)
    yield f"## Changes since {since}"
    if not found:
        yield "No row is in both."
        return
    median = statistics.median(change.ratio for change in found)
    yield f"Rows: {tally}. The median change is {median - 1:+.1%}."
    large = sorted((c for c in found if c.is_large), key=lambda c: (not c.is_clear, -c.ratio))
    heading = ["row", "threads", "before, ms", "now, ms", "change", "the peers' change", "verdict"]
    yield from section(f"Those over {changes.THRESHOLD - 1:.0%}:", heading, map(cells, large))


def overview(run: Run, saved: Run | None = None) -> Iterator[str]:
    yield "; ".join([run.machine, *map(" ".join, run.versions.items())])
    for threads in run.thread_counts():
        yield from summary_section(run, threads)
    if side_by_side := changes.since_baseline(run):
        yield from changes_section("the baseline", side_by_side)
    if saved:
        place = "" if saved.machine == run.machine else f" on another machine, {saved.machine}"
        yield from changes_section(f"the saved run{place}", changes.since_saved(saved, run))
    yield from bullets("## Faults", summary.absences(run, faults=True))


def family_section(run: Run, name: str, results: list[Result]) -> Iterator[str]:
    engines = dict.fromkeys(engine for result in results for engine in result.race.rounds_ms)
    others = [*(engine for engine in engines if engine not in OWN), *OWN[1:]]

    def cells(result: Result) -> list[str]:
        ms, limit = result.race.median_ms(TENON), run.limit_ms(result)
        bound = [milliseconds(limit), f"{limit / ms:.0%}"] if limit else ["-", "-"]
        ratios = (ratio_cell(result.race.ratio(engine)) for engine in others)
        return [result.row, milliseconds(ms), *bound, *ratios]

    heading = ["row", "Tenon, ms", "limit, ms", "share", *others]
    return section(f"## {name} {on(results[0].threads)}", heading, map(cells, results))


def compile_section(run: Run, models: set[str]) -> Iterator[str]:
    def cells(model: str) -> list[str]:
        ours, baseline = run.compiles[model][TENON], run.compiles[model].get(BASELINE)
        seconds = f"{ours.seconds:.1f}", f"{baseline.seconds:.1f}" if baseline else "-"
        return [model, *seconds, f"{ours.weight_bytes / 1e6:.0f}", f"{ours.peak_bytes / 1e6:.0f}"]

    heading = ["model", "compile, s", "the baseline's, s", "weights, MB", "peak, MB"]
    return section("## Compiling", heading, (cells(m) for m in run.compiles if m in models))


def workspace_section(results: list[Result]) -> Iterator[str]:
    works = {result.row: result.work for result in results if result.work}
    rows = (
        [row, f"{work.workspace_bytes / 1e6:.3f}", f"{work.workspace_bytes / work.live_bytes:.2f}"]
        for row, work in works.items()
        if work.live_bytes
    )
    return section("## Memory", ["row", "workspace, MB", "over the most that is live"], rows)


def length_section(run: Run) -> Iterator[str]:
    def cells(name: str, sweep: Sweep) -> list[str]:
        extra = [a / b for a, b in zip(sweep.first_ms, sweep.second_ms, strict=True)]
        return [name, f"{sum(sweep.first_ms) / 1e3:.1f}", f"{statistics.median(extra):.3f}"]

    heading = ["engine", "all first calls, s", "first call over second, median"]
    return section("## New shapes", heading, (cells(*item) for item in run.lengths.items()))


def details(run: Run) -> Iterator[str]:
    peaks = (f"{peak:.0f} GFLOP/s {on(threads)}" for threads, peak in run.peak_gflops.items())
    yield from bullets("## Peaks", peaks)
    for threads in run.thread_counts():
        families = run.families(threads)
        for name, results in families.items():
            yield from family_section(run, name, results)
        yield from bullets(
            f"## Cliffs {on(threads)}", summary.cliffs(families.get("operators", []))
        )
    yield from bullets("## Engines left out", summary.absences(run, faults=False))
    whole = [result for result in run.results if result.is_timed and result.family != "operators"]
    yield from compile_section(run, {result.model for result in whole})
    yield from workspace_section(whole)
    yield from length_section(run)
