"""Hold Tenon to ONNX's test suites: python -m tests.suites [PATTERN]

Every case must pass, except those that refusals/WAY.tsv lists with words from their message.
Those must be refused, so that the lists stay true.

    declared  the cases as they are, at -O0 and -O3
    symbolic  the node suite with symbolic dimensions, at -O3
    constant  the same, for the cases whose shapes, axes, pads, sizes or scales can be constants

In the last two ways a refusal must say which --dim to pass, and the case must pass with that.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tests.suites.variants import Variant, shape_like_inputs
from tests.support.command import PROGRAM, TIME_LIMIT_S
from tests.support.onnx_suites import SUITES, suite_folder
from tests.tools.run_cases import NOT_JUDGED, Failure, judge

VERDICTS = ("passed", "refused", "wrong", "crashed")


class Outcome(NamedTuple):
    verdict: str
    detail: str = ""


def outcome_of(folder: Path, level: int) -> Outcome:
    with contextlib.chdir(folder):  # Keeps paths out of the messages.
        try:
            judge(Path(), str(level), str(PROGRAM))
        except Failure as failure:
            # The judge shortens a message, and advice comes at the end.
            message = compile_error(level) if failure.verdict == "refused" else ""
            return Outcome(failure.verdict, f"-O{level}: {message or failure}")
    return Outcome("passed")


def compile_error(level: int) -> str:
    command = [str(PROGRAM), "compile", "model.onnx", f"-O{level}", "--emit", "graph"]
    done = subprocess.run(command, capture_output=True, timeout=TIME_LIMIT_S, check=False)
    return done.stderr.decode(errors="replace").strip()


def run_declared(case: Path) -> Outcome:
    low, high = outcome_of(case, 0), outcome_of(case, 3)
    if {low.verdict, high.verdict} == {"passed", "refused"}:
        return Outcome("wrong", f"refused at one level only, {low.detail or high.detail}")
    return max(low, high, key=lambda outcome: VERDICTS.index(outcome.verdict))


def run_variant(variant: Variant) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        variant.save(Path(folder))
        outcome = outcome_of(Path(folder), 3)
    if outcome.verdict != "refused":
        return outcome
    advised = variant.symbols.keys() & re.findall(r"--dim (\S+)=", outcome.detail)
    if not advised:
        return Outcome("wrong", f"the refusal names no --dim, {outcome.detail}")
    for symbol in advised:
        variant.fix(symbol)
    second = run_variant(variant)
    return outcome if second.verdict in ("passed", "refused") else second


def run_symbolic(case: Path) -> Outcome:
    return run_variant(Variant(case))


def run_constant(case: Path) -> Outcome:
    variant = Variant(case)
    variant.make_constants()
    return run_variant(variant)


WAYS: dict[str, Callable[[Path], Outcome]] = {
    "declared": run_declared,
    "symbolic": run_symbolic,
    "constant": run_constant,
}


def expected_refusals(way: str) -> dict[Path, str]:
    lines = Path(__file__).with_name("refusals").joinpath(f"{way}.tsv").read_text().splitlines()
    rows = (line.split("\t") for line in lines if line and not line.startswith("#"))
    return {suite_folder(Path(case).parent.name) / Path(case).name: why for case, why in rows}


def cases_of(way: str, suite: str) -> list[Path]:
    cases = sorted(model.parent for model in suite_folder(suite).glob("*/model.onnx"))
    if not cases:
        raise SystemExit(f"{suite_folder(suite)} holds no case")
    cases = [case for case in cases if not NOT_JUDGED.fullmatch(case.name)]
    if way == "declared":
        return cases
    refused = expected_refusals("declared")
    cases = [case for case in cases if suite == "node" and case not in refused]
    return [case for case in cases if way == "symbolic" or shape_like_inputs(case)]


def surprise(outcome: Outcome, reason: str | None) -> str | None:
    """How the outcome departs from a refusal for `reason` or, without one, from a pass."""
    if reason is None:
        return None if outcome.verdict == "passed" else f"{outcome.verdict}\t{outcome.detail}"
    if outcome.verdict == "refused" and reason in outcome.detail:
        return None
    return f"{outcome.verdict}\t{outcome.detail}\t(listed as refused: {reason})"


def run_suite(pool: ProcessPoolExecutor, way: str, suite: str, cases: list[Path]) -> int:
    """Print each surprise and the totals, and return the number of surprises."""
    start, surprises = time.monotonic(), 0
    reasons = expected_refusals(way)
    count: Counter[str] = Counter()
    for case, outcome in zip(cases, pool.map(WAYS[way], cases), strict=True):
        count[outcome.verdict] += 1
        if how := surprise(outcome, reasons.get(case)):
            surprises += 1
            print(f"{suite}/{case.name}\t{how}", flush=True)
    totals = ", ".join(f"{count[verdict]} {verdict}" for verdict in VERDICTS)
    seconds = time.monotonic() - start
    print(f"{suite}, {way}: {totals} of {len(cases)} in {seconds:.0f} s", flush=True)
    return surprises


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pattern", nargs="?", default="", help="only cases whose name matches")
    parser.add_argument("--way", action="append", choices=WAYS, help="default: each")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    ran = surprises = 0
    with ProcessPoolExecutor(args.jobs) as pool:
        for way in args.way or WAYS:
            cases = {suite: cases_of(way, suite) for suite in SUITES}
            for stale in sorted(expected_refusals(way).keys() - set().union(*cases.values())):
                surprises += 1
                print(f"{stale.name}\tis listed in {way}.tsv, but is not run that way")
            for suite in SUITES:
                if chosen := [case for case in cases[suite] if re.search(args.pattern, case.name)]:
                    ran += len(chosen)
                    surprises += run_suite(pool, way, suite, chosen)
    if not ran:
        parser.error("no case matches")
    print(f"{surprises} unexpected")
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
