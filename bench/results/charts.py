"""The report's two charts, as SVG."""

from __future__ import annotations

from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.results.report import on
from bench.results.run import Run
from bench.results.summary import speedups, summarize

GREEN, ORANGE, BLUE = "#0b6e4f", "#e08e45", "#4a6fa5"


def save(figure: Figure, path: Path) -> None:
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tenon"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def draw_family(panel: Axes, place: int, by_row: dict[str, float]) -> None:
    """A dot for each row, a bar at the median, and the name of the worst row."""
    if not (summary := summarize(by_row)):
        return
    values = np.array(list(by_row.values()))
    heights = place + np.random.default_rng(0).uniform(-0.22, 0.22, len(values))
    for chosen, color in (values >= 1, GREEN), (values < 1, ORANGE):
        panel.plot(values[chosen], heights[chosen], ".", color=color, alpha=0.6, markeredgewidth=0)
    panel.vlines(summary.median, place - 0.28, place + 0.28, color="black")
    panel.text(summary.median, place - 0.32, f"{summary.median:.2f}", ha="center", fontsize=8)
    panel.text(summary.worst, place + 0.3, summary.worst_row, va="top", fontsize=7)


def draw_speedups(run: Run, path: Path) -> None:
    counts = run.thread_counts()
    families = list(dict.fromkeys(result.family for result in run.results))
    figure = Figure((9, len(counts) * (1 + 0.65 * len(families))), layout="constrained")
    panels = figure.subplots(len(counts), sharex=True, squeeze=False)[:, 0]
    for panel, threads in zip(panels, counts, strict=True):
        for name, results in run.families(threads).items():
            draw_family(panel, families.index(name), speedups(results))
        panel.axvline(1, color="gray", linewidth=0.8)
        panel.set_xscale("log", base=2)
        panel.xaxis.set_major_formatter("{x:.3g}")
        panel.set_yticks(range(len(families)), families)
        panel.set_ylim(len(families) - 0.4, -0.6)
        panel.set_title(f"Each row {on(threads)}, with its family's median and worst")
    panels[-1].set_xlabel("The fastest peer's time over Tenon's")
    save(figure, path)


def draw_lengths(run: Run, path: Path) -> None:
    figure = Figure((8, 4), layout="constrained")
    panel = figure.subplots()
    panel.set_prop_cycle(color=[GREEN, ORANGE, BLUE])
    for name, sweep in run.lengths.items():
        lengths = range(1, len(sweep.first_ms) + 1)
        panel.plot(lengths, sweep.first_ms, ".", markersize=2.5, label=name)
    panel.set_title("MiniLM: the first call at each length, in random order")
    panel.set_xlabel("Tokens")
    panel.set_ylabel("Milliseconds")
    panel.set_ylim(bottom=0)
    panel.legend(markerscale=4)
    save(figure, path)
