"""Time Tenon beside its peers on real models. Writes tables, JSON and charts."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from bench import probes
from bench.compiles import compile_model, fixing_flags, profile
from bench.engines.engine import Engine, Files
from bench.engines.onnxruntime import OnnxRuntime
from bench.engines.openvino import OpenVino
from bench.engines.tenon import Tenon
from bench.lengths import sweep_lengths
from bench.measure import Entrant, race
from bench.report import BASELINE, FIXED, Report, Result, markdown
from bench.rows import LOW_PRECISION_ROWS, MODELS, ROWS, Row, compile_flags, precision_of
from tests.support.command import BUILD


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    names = sorted({*MODELS, *(row.name for row in ROWS + LOW_PRECISION_ROWS)})
    add("--rows", nargs="+", choices=names, default=MODELS, metavar="ROW", help=", ".join(names))
    counts = sorted({1, len(os.sched_getaffinity(0))})
    add("--threads", nargs="+", type=positive, default=counts, help="default: 1 and all CPUs")
    add("--rounds", type=positive, default=7, help="default: 7")
    add("--seconds", type=float, default=0.2, help="of each turn (default: 0.2)")
    add("--baseline", type=Path, metavar="BUILD", help="also time the Tenon in this build folder")
    add("--no-peers", action="store_true", help="leave out the other engines")
    add("--low-precision", action="store_true", help="those rows, in place of the float32 ones")
    add("--fixed", action="store_true", help="also time a build with every dimension fixed")
    add("--lengths", action="store_true", help="also time MiniLM at each length up to 512")
    add("--out", type=Path, default=BUILD / "bench", help="default: build/bench")
    return parser.parse_args()


def describe_machine() -> str:
    text = Path("/proc/cpuinfo").read_text()
    facts = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", text, re.MULTILINE))
    name, family, model = (facts.get(key, "?") for key in ("model name", "cpu family", "model"))
    return f"{name} (family {family}, model {model}), {len(os.sched_getaffinity(0))} CPUs"


def entrants_for(files: Files, kinds: list[type[Engine]]) -> list[Entrant]:
    return [Entrant(k.name, k, files, optional=k not in (Tenon, OnnxRuntime)) for k in kinds]


def measure_row(
    report: Report, row: Row, entrants: list[Entrant], arguments: argparse.Namespace
) -> None:
    files = entrants[0].files
    if arguments.fixed:
        fixed = replace(files, artifact=files.artifact.with_name("fixed.tenon"))
        compile_model(fixed, fixing_flags(row.inputs()))
        entrants = [*entrants, Entrant(FIXED, Tenon, fixed)]
    if arguments.baseline:
        artifact = files.artifact.with_suffix(".baseline.tenon")
        baseline = replace(files, artifact=artifact, build=arguments.baseline.absolute())
        if not artifact.exists():
            compile_model(baseline, compile_flags(row.model))
        entrants = [*entrants, Entrant(BASELINE, Tenon, baseline)]
    work = profile(files.artifact, row.inputs())
    for threads, peak in report.peak_gflops.items():
        print(f"{row.name}, threads: {threads}", file=sys.stderr, flush=True)
        # A shared machine can be slow for seconds on end, so one probe may miss the peak.
        report.peak_gflops[threads] = max(peak, probes.peak_operations(threads) / 1e9)
        bandwidth = probes.peak_bandwidth(threads, int(work.weight_bytes))
        times = race(entrants, row, threads, arguments.rounds, arguments.seconds)
        report.results.append(Result(row.name, threads, times, work, bandwidth, row.rate))


def measure(arguments: argparse.Namespace, scratch: Path) -> Report:
    kinds: list[type[Engine]] = [Tenon] if arguments.no_peers else [Tenon, OnnxRuntime, OpenVino]
    report = Report(describe_machine(), {kind.name: kind.version() for kind in kinds})
    report.peak_gflops = dict.fromkeys(arguments.threads, 0.0)

    def compiled(model: str) -> Files:
        files = Files(MODELS[model](), scratch / f"{model}.tenon", precision_of(model))
        if model not in report.compiles:
            report.compiles[model] = compile_model(files, compile_flags(model))
        return files

    for row in LOW_PRECISION_ROWS if arguments.low_precision else ROWS:
        if row.name in arguments.rows or row.model in arguments.rows:
            measure_row(report, row, entrants_for(compiled(row.model), kinds), arguments)
    if arguments.lengths:
        entrants = entrants_for(compiled("minilm"), kinds[:3])
        report.lengths = sweep_lengths(entrants, arguments.threads[0])
    return report


def main() -> None:
    arguments = parse_arguments()
    out = arguments.out
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        report = measure(arguments, Path(scratch))
    (out / "results.json").write_text(json.dumps(asdict(report), indent=1) + "\n")
    (out / "results.md").write_text(markdown(report))
    if not arguments.no_peers:
        from bench import charts

        charts.draw_speedups(report, out / "speed.svg")
        if report.lengths:
            charts.draw_lengths(report, out / "lengths.svg")
    print(markdown(report))
    print(f"The tables, the JSON and the charts are in {out}.")


if __name__ == "__main__":
    main()
