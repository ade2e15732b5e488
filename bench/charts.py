"""The report's two charts, as SVG."""

from __future__ import annotations

from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from bench.engines.tenon import Tenon
from bench.report import MAIN_PEERS, Report

COLORS = dict(zip((Tenon.name, *MAIN_PEERS), ("#0b6e4f", "#e08e45", "#4a6fa5"), strict=True))


def save(figure: Figure, path: Path) -> None:
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tenon"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def draw_speedups(report: Report, path: Path) -> None:
    counts = list(report.peak_gflops)
    rows = [result.row for result in report.at(counts[0])]
    figure = Figure((2 + 4 * len(counts), 1.5 + 0.3 * len(rows)), layout="constrained")
    panels = figure.subplots(1, len(counts), sharex=True, sharey=True, squeeze=False)[0]
    for panel, threads in zip(panels, counts, strict=True):
        for offset, peer in zip((-0.2, 0.2), MAIN_PEERS, strict=True):
            timed = {
                k + offset: result.speedup(peer)
                for k, result in enumerate(report.at(threads))
                if peer in result.race.rounds_ms
            }
            widths = np.array(list(timed.values())) - 1
            bars = panel.barh(list(timed), widths, 0.38, left=1, color=COLORS[peer], label=peer)
            panel.bar_label(bars, [f"{x:.2f}" for x in timed.values()], fontsize=7, padding=2)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set_xscale("log", base=2)
        panel.xaxis.set_major_formatter("{x:g}")
        panel.margins(x=0.12, y=0.01)
        panel.set_title(f"Threads: {threads}")
        panel.set_xlabel("The peer's time over Tenon's")
    panels[0].set_yticks(range(len(rows)), rows)
    panels[0].invert_yaxis()
    panels[-1].legend(loc="upper right")
    save(figure, path)


def draw_lengths(report: Report, path: Path) -> None:
    figure = Figure((8, 4), layout="constrained")
    panel = figure.subplots()
    for name, sweep in report.lengths.items():
        lengths = range(1, len(sweep.first_ms) + 1)
        panel.plot(lengths, sweep.first_ms, ".", markersize=2.5, color=COLORS[name], label=name)
    panel.set_title("MiniLM: the first call at each length, in random order")
    panel.set_xlabel("Tokens")
    panel.set_ylabel("Milliseconds")
    panel.set_ylim(bottom=0)
    panel.legend(markerscale=4)
    save(figure, path)
