"""Hold every target to tests/cases and ONNX's node suite: python -m tests.targets.sweep [PATTERN]

Each case is compiled into one artifact for all the targets, which each emulated CPU runs. Left out
are cases whose inputs or outputs are not tensors of numbers, and those that tests.suites expects
to be refused.
"""

from __future__ import annotations

import argparse
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx

from tests.support.command import PROGRAM, ROOT
from tests.support.onnx_suites import suite_folder
from tests.targets.emulation import EMULATED_TARGETS, ONE_FOR_EACH_TARGET, judge
from tests.tools.run_cases import NOT_JUDGED, Failure, call

REFUSALS = ROOT / "tests/suites/refusals/declared.tsv"


def is_numeric(case: Path) -> bool:
    graph = onnx.load(case / "model.onnx", load_external_data=False).graph
    types = [value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)]
    return not {onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING} & set(types)


def find_cases(pattern: str) -> list[Path]:
    refused = {Path(line.split("\t")[0]).name for line in REFUSALS.read_text().splitlines()}
    folders = (ROOT / "tests/cases", suite_folder("node"))
    cases = sorted(model.parent for folder in folders for model in folder.rglob("model.onnx"))
    return [
        case
        for case in cases
        if re.search(pattern, str(case))
        and case.name not in refused
        and not NOT_JUDGED.fullmatch(case.name)
        and is_numeric(case)
    ]


def passes(case: Path, level: int) -> bool:
    step = "compile"
    with tempfile.TemporaryDirectory() as scratch:
        artifact = Path(scratch, "model.tenon")
        flags = (f"-O{level}", "--target", EMULATED_TARGETS, "-o", artifact)
        try:
            call(PROGRAM, "compile", case / "model.onnx", *flags)
            for cpu in ONE_FOR_EACH_TARGET:
                step = cpu.name
                judge(cpu, artifact, case)
        except Failure as failure:
            print(f"{failure.verdict}\t{case.name}\t{step}\t{failure}", flush=True)
            return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="searched for in a case's path")
    parser.add_argument("--level", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    cases = find_cases(args.pattern)
    if not cases:
        parser.error("no case found")
    with ThreadPoolExecutor(args.jobs) as pool:
        passed = sum(pool.map(lambda case: passes(case, args.level), cases))
    print(f"{passed} of {len(cases)} passed")
    return int(passed < len(cases))


if __name__ == "__main__":
    sys.exit(main())
