"""Time Tenon beside its peers on real models, and print a Markdown table."""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from bench.engines import PEERS, TENON, Files
from bench.measure import Result, measure
from bench.rows import ROWS
from tests.support.command import BUILD, PROGRAM


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    names = ", ".join(row.name for row in ROWS)
    parser.add_argument("--rows", nargs="+", default=[""], help=f"of {names}; 'minilm' is all four")
    parser.add_argument("--threads", nargs="+", type=positive, default=[1, 2], help="default: 1 2")
    parser.add_argument("--rounds", type=positive, default=5, help="default: 5")
    parser.add_argument("--seconds", type=float, default=1.0, help="of each turn (default: 1)")
    parser.add_argument("--json", type=Path, default=BUILD / "bench.json", help="for every figure")
    arguments = parser.parse_args()

    selectors = {row.name: {"", row.name, row.model.__name__} for row in ROWS}
    if unknown := set(arguments.rows).difference(*selectors.values()):
        parser.error(f"there is no row {', '.join(sorted(unknown))}; there are {names}")
    arguments.rows = [row for row in ROWS if selectors[row.name] & set(arguments.rows)]
    return arguments


def describe_machine() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{name[1] if name else 'an unnamed CPU'}, {len(os.sched_getaffinity(0))} CPUs"


def time_compile(files: Files) -> float:
    start = time.perf_counter()
    subprocess.run([PROGRAM, "compile", files.onnx, "-o", files.artifact], check=True)
    return time.perf_counter() - start


def print_cells(cells: list[str]) -> None:
    print("|", " | ".join(cell.ljust(17) for cell in cells), "|", flush=True)


def print_heading() -> None:
    cells = ["row", "threads", f"{TENON.name} ms"]
    for peer in PEERS:
        cells += [f"{peer.name} ms", "speedup (range)"]
    print_cells(cells)
    print_cells(["---"] * len(cells))


def print_result(result: Result) -> None:
    cells = [result.row, str(result.threads), f"{result.median_ms[TENON.name]:.2f}"]
    for peer in PEERS:
        ratio = result.speedup[peer.name]
        cells.append(f"{result.median_ms[peer.name]:.2f}")
        cells.append(f"{ratio.of_medians:.2f} ({ratio.lowest:.2f}-{ratio.highest:.2f})")
    print_cells(cells)


def main() -> None:
    arguments = parse_arguments()
    models = {row.model.__name__: row.model for row in arguments.rows}
    versions = {engine.name: engine.version() for engine in (TENON, *PEERS)}
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        files = {name: Files(get(), Path(scratch, f"{name}.tenon")) for name, get in models.items()}
        compile_s = {name: time_compile(files[name]) for name in models}
        print(describe_machine(), *map(" ".join, versions.items()), sep="; ")
        print("Compile time:", ", ".join(f"{name} {s:.1f} s" for name, s in compile_s.items()))
        print()
        print_heading()
        for row in arguments.rows:
            for threads in arguments.threads:
                result = measure(
                    files[row.model.__name__], row, threads, arguments.rounds, arguments.seconds
                )
                print_result(result)
                results.append(asdict(result))

    report = {
        "machine": describe_machine(),
        "versions": versions,
        "compile_s": compile_s,
        "results": results,
    }
    arguments.json.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
