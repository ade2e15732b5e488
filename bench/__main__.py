"""Time Tenon beside its peers, or beside another build. Writes JSON, tables and charts.

Exits with 1 if Tenon fails a row, or disagrees with ONNX Runtime or with the baseline.
"""

from __future__ import annotations

import argparse
import importlib
import os
import re
import signal
import sys
from pathlib import Path

from bench.engines.engine import Engine
from bench.engines.tenon import Tenon
from bench.lengths import sweep_lengths
from bench.results import report, summary
from bench.results.run import TENON, Result, Run, load
from bench.rows.families import FAMILIES, FLOAT32, Family, choose
from bench.rows.row import Row
from bench.runner import Options, Runner
from tests.support.command import BUILD

# For the workers. numpy's idle threads would take CPU time from the engine.
ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text}: {error}") from None


def build_folder(text: str) -> Path:
    if not Path(text, "tenon").is_file():
        raise argparse.ArgumentTypeError(f"{text} holds no `tenon`")
    return Path(text).absolute()


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument_group("rows").add_argument
    add("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES), help="default: all")
    add("--rows", nargs="+", type=pattern, metavar="REGEX", help="those whose names hold one")
    add("--quick", action="store_true", help="a few of each family, on one thread")
    add("--lengths", action="store_true", help="also time MiniLM at each length up to 512")
    add("--list", action="store_true", help="only print the rows' names")
    add = parser.add_argument_group("engines").add_argument
    add("--baseline", type=build_folder, metavar="BUILD", help="also the Tenon that is built there")
    add("--fixed", action="store_true", help="also Tenon with every dimension fixed")
    add("--no-peers", action="store_true", help="only Tenon")
    add("--no-python", action="store_true", help="only what is called from C")
    add = parser.add_argument_group("timing").add_argument
    add("--threads", nargs="+", type=positive, help="default: 1 and all CPUs")
    add("--rounds", type=positive, help="default: the family's, 4 or 5")
    add("--seconds", type=float, help="of a turn (default: the family's, up to 0.2)")
    add = parser.add_argument_group("results").add_argument
    add("--out", type=Path, default=BUILD / "bench", help="default: build/bench")
    add("--compare", nargs="+", type=Path, metavar="JSON", help="list the changes since that run")
    add("--show", nargs="+", type=Path, metavar="JSON", help="report these as one; time nothing")
    return parser


def progress(result: Result) -> str:
    race = result.race
    words = [f"{report.milliseconds(race.median_ms(TENON))} ms"] if result.is_timed else []
    ratios = {name: race.ratio(name) for name in race.rounds_ms if name != TENON}
    words += [f"{name} {report.factor(r.of_medians)}" for name, r in ratios.items() if r]
    words += [f"{name}: {why}" for name, why in race.absent.items()]
    return f"{result.row} {report.on(result.threads)}: {'; '.join(words)}"


def measure(chosen: list[tuple[Family, Row]], arguments: argparse.Namespace) -> Run:
    counts = [1] if arguments.quick else sorted({1, len(os.sched_getaffinity(0))})
    options = Options(
        threads=arguments.threads or counts,
        rounds=arguments.rounds,
        seconds=arguments.seconds,
        peers=not arguments.no_peers,
        python=not arguments.no_python,
        fixed=arguments.fixed,
        baseline=arguments.baseline,
        out=arguments.out,
    )
    runner, path = Runner(options), arguments.out / "results.json"
    total = len(chosen) * len(options.threads)
    try:
        for k, result in enumerate(runner.measure(chosen), 1):
            runner.run.save(path)
            print(f"[{k}/{total}] {progress(result)}", file=sys.stderr, flush=True)
        if arguments.lengths:
            kinds: list[type[Engine]] = [Tenon, *(FLOAT32.peers if options.peers else ())]
            runner.run.lengths = sweep_lengths(kinds, options.threads[0])
            runner.run.save(path)
    except KeyboardInterrupt:
        print("Interrupted. These are the rows so far.", file=sys.stderr)
    return runner.run


def write_report(run: Run, saved: Run | None, out: Path) -> None:
    overview = list(report.overview(run, saved))
    (out / "results.md").write_text("\n\n".join([*overview, *report.details(run)]) + "\n")
    print(*overview, f"Every row is in {out / 'results.md'}.", sep="\n\n")
    if summary.speedups(run.results):
        charts = importlib.import_module("bench.results.charts")  # Only this needs matplotlib.
        charts.draw_speedups(run, out / "speed.svg")
        if run.lengths:
            charts.draw_lengths(run, out / "lengths.svg")


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_args()
    os.environ.update(ENVIRONMENT)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Or stopped workers would remain.
    try:  # Before the run, which may write over the saved one.
        saved, run = (paths and load(*paths) for paths in (arguments.compare, arguments.show))
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"cannot read the saved run: {error!r}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    if not run:
        chosen = choose(arguments.families, arguments.rows or [pattern("")], arguments.quick)
        if not chosen:
            parser.error("no row matches; --list prints them")
        if arguments.list:
            print(*(f"{family.name}: {row.name}" for family, row in chosen), sep="\n")
            return 0
        run = measure(chosen, arguments)
    write_report(run, saved, arguments.out)
    return bool(summary.absences(run, faults=True))


if __name__ == "__main__":
    sys.exit(main())
