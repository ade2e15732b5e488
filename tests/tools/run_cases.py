#!/usr/bin/env python3
"""Judge an engine on ONNX test folders, with a comparison that shares no code with Tenon.

A case is a folder that holds model.onnx and test_data_set_*/{input,output}_K.pb.
Tenon compiles each case once a level and runs that one artifact on every data set.
Needs numpy and onnx, and onnxruntime for --peer.

    run_cases.py --tenon build/tenon --levels 0,3 tests/cases
    run_cases.py --peer .cache/onnx-1.24.0-node
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

TIME_LIMIT_S = 300
REFUSAL_STATUS = 2
# These expect what the standard doesn't ask for: one draw of numpy's generator, or one result for a
# float outside an integer type's range. The last counts what ceil_mode adds as padding, which
# neither PyTorch nor ONNX Runtime does.
NOT_JUDGED = re.compile(
    r"test_bernoulli.*|test_training_dropout(_default)?(_mask)?"
    r"|test_cast(like)?_FLOAT(16)?_to_U?INT[24].*"
    r"|test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
)


class Failure(Exception):
    """A case that did not pass; the verdict is refused, crashed or wrong."""

    def __init__(self, verdict: str, detail: str) -> None:
        super().__init__(detail)
        self.verdict = verdict


def read_value(path: Path, declared: onnx.TypeProto) -> Any:
    data = path.read_bytes()
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    if declared.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    return numpy_helper.to_array(onnx.TensorProto.FromString(data))


def encode(value: Any, port: onnx.ValueInfoProto) -> bytes:
    if port.type.HasField("sequence_type"):
        value = numpy_helper.from_list(value, port.name)
    elif port.type.HasField("optional_type"):
        value = numpy_helper.from_optional(value, port.name)
    elif not isinstance(value, onnx.TensorProto):
        value = numpy_helper.from_array(np.asarray(value), port.name)
    return bytes(value.SerializeToString())


def numbered(folder: Path, stem: str) -> list[Path]:
    return sorted(folder.glob(f"{stem}_*.pb"), key=lambda p: int(p.stem.split("_")[-1]))


def difference(got: Any, want: Any, tolerance: dict[str, float]) -> str | None:
    """Say how got differs from want, or return None where it doesn't."""
    if want is None or got is None:
        return None if got is want else "one value is absent"
    if isinstance(want, list):
        if not isinstance(got, list) or len(got) != len(want):
            return "sequence length differs"
        return next(
            filter(None, (difference(g, w, tolerance) for g, w in zip(got, want, strict=False))),
            None,
        )
    if got.dtype != want.dtype or got.shape != want.shape:
        return f"{got.dtype}{list(got.shape)}, expected {want.dtype}{list(want.shape)}"
    if "float" not in want.dtype.name:
        same = got == want
    else:
        default = {"float16": (1e-2, 1e-3), "bfloat16": (2e-2, 1e-2)}.get(
            want.dtype.name, (1e-3, 1e-5)
        )
        rtol, atol = tolerance.get("rtol", default[0]), tolerance.get("atol", default[1])
        same = np.isclose(
            got.astype(np.float64), want.astype(np.float64), rtol, atol, equal_nan=True
        )
    return (
        None
        if np.all(same)
        else f"{np.size(same) - np.count_nonzero(same)} of {np.size(same)} elements differ"
    )


def call(*command: object) -> None:
    try:
        done = subprocess.run(
            [str(word) for word in command], capture_output=True, timeout=TIME_LIMIT_S, check=False
        )
    except subprocess.TimeoutExpired:
        raise Failure("crashed", f"no answer in {TIME_LIMIT_S} s") from None
    if done.returncode != 0:
        message = " ".join(done.stderr.decode(errors="replace").split())[:200]
        raise Failure(
            "refused" if done.returncode == REFUSAL_STATUS else "crashed",
            message or str(done.returncode),
        )


def run_peer(model: str, level: str, out: str, *inputs: str) -> int:
    """Run ONNX Runtime once; a process of its own, so that its crash is one case's verdict."""
    import onnxruntime as ort

    graph = onnx.load(model).graph
    by_name = {value.name: value for value in graph.input}
    declared = []
    for path, by_position in zip(inputs, graph.input, strict=False):
        is_tensor = by_position.type.HasField("tensor_type")
        declared.append(
            by_name.get(onnx.load_tensor(path).name, by_position) if is_tensor else by_position
        )
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    if level == "0":
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        feed = {
            value.name: read_value(Path(path), value.type)
            for value, path in zip(declared, inputs, strict=False)
        }
        results = ort.InferenceSession(model, options).run(None, feed)
    except Exception as error:  # its errors share no narrower base class
        print(error, file=sys.stderr)
        return REFUSAL_STATUS
    Path(out).mkdir()
    for k, (value, result) in enumerate(zip(graph.output, results, strict=False)):
        Path(out, f"output_{k}.pb").write_bytes(encode(result, value))
    return 0


def judge(case: Path, level: str, tenon: str | None) -> None:
    model = case / "model.onnx"
    outputs = onnx.load(model, load_external_data=False).graph.output
    settings = case / "data.json"
    tolerance = json.loads(settings.read_text()) if settings.exists() else {}
    data_sets = sorted(case.glob("test_data_set_*"))
    if not data_sets:
        raise Failure("wrong", "the case has no data set")
    with tempfile.TemporaryDirectory() as scratch:
        artifact = Path(scratch, "model.tenon")
        if tenon:
            call(tenon, "compile", model, f"-O{level}", "-o", artifact)
        for data_set in data_sets:
            inputs, out = numbered(data_set, "input"), Path(scratch, data_set.name)
            if tenon:
                call(tenon, "run", artifact, *inputs, "--format", "pb", "-o", out)
            else:
                call(sys.executable, __file__, "--run-peer", model, level, out, *inputs)
            for value, expected in zip(outputs, numbered(data_set, "output"), strict=False):
                actual = out / expected.name
                if not actual.exists():
                    raise Failure("wrong", f"{data_set.name}: {expected.name} was not written")
                how = difference(
                    read_value(actual, value.type), read_value(expected, value.type), tolerance
                )
                if how:
                    raise Failure("wrong", f"{data_set.name}, {value.name}: {how}")


def main() -> int:
    if sys.argv[1:2] == ["--run-peer"]:
        return run_peer(*sys.argv[2:])
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    engine = parser.add_mutually_exclusive_group(required=True)
    engine.add_argument("--tenon", help="path of the tenon program")
    engine.add_argument(
        "--peer", action="store_true", help="judge ONNX Runtime (level 0: optimizations off)"
    )
    parser.add_argument("folders", nargs="+", type=Path, help="searched for cases at any depth")
    parser.add_argument(
        "--levels", default="3", help="comma-separated; a case must pass at each (default: 3)"
    )
    parser.add_argument(
        "--at-least", type=int, help="succeed with this many passed and none wrong or crashed"
    )
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    cases = sorted(model.parent for folder in args.folders for model in folder.rglob("model.onnx"))
    cases = [case for case in cases if not NOT_JUDGED.fullmatch(case.name)]
    if not cases:
        parser.error("no case found")

    def verdict_of(case: Path) -> str:
        for level in args.levels.split(","):
            try:
                judge(case, level, args.tenon)
            except Failure as failure:
                print(f"{failure.verdict}\t{case.name}\t-O{level}\t{failure}", flush=True)
                return failure.verdict
        return "passed"

    with ThreadPoolExecutor(args.jobs) as pool:
        count = Counter(pool.map(verdict_of, cases))
    print(
        ", ".join(f"{count[v]} {v}" for v in ("passed", "refused", "wrong", "crashed")),
        f"of {len(cases)}",
    )
    needed = len(cases) if args.at_least is None else args.at_least
    return 0 if count["passed"] >= needed and not count["wrong"] and not count["crashed"] else 1


if __name__ == "__main__":
    sys.exit(main())
