"""Hold generated models against onnx.reference: python -m tests.check.cross_check FOLDER

FOLDER is what `tenon fuzz --generate -o FOLDER` wrote. Tenon's evaluator shares the importer with
its compiler, so only another reader of the files can show a fault there.
"""

from __future__ import annotations

import signal
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from tests.support.command import Array


class Outcome(NamedTuple):
    kind: str
    detail: str = ""


def read_tensors(folder: Path, kind: str) -> dict[str, Array]:
    count = len(list(folder.glob(f"{kind}_*.pb")))
    tensors = (onnx.load_tensor(folder / f"{kind}_{k}.pb") for k in range(count))
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}


def first_difference(ours: dict[str, Array], theirs: Any, rtol: float) -> str | None:
    for (name, x), y in zip(ours.items(), map(np.asarray, theirs), strict=True):
        if x.shape != y.shape:
            return f"'{name}' has the shape {x.shape}, not {y.shape}"
        if "float" not in x.dtype.name:
            if not np.array_equal(x, y):
                return f"'{name}' differs"
            continue
        x, y = x.astype(float), y.astype(float)
        scale = max(np.abs(x[np.isfinite(x)]).max(initial=0), 1e-2)
        if not np.allclose(x, y, rtol, rtol * scale, equal_nan=True):
            return f"'{name}' differs by {np.abs(x - y).max():.1e}"
    return None


@contextmanager
def time_limit(seconds: int = 2) -> Iterator[None]:
    """Of this process's CPU time: onnx.reference never ends on some models."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    before = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        yield from (port.name for port in attribute.g.output)
        for inner in attribute.g.node:
            yield from names_read(inner)


def part_for(model: onnx.ModelProto, outputs: set[str]) -> onnx.ModelProto:
    """ONNX's own extractor loses what a body reads from outside."""
    part = onnx.ModelProto()
    part.CopyFrom(model)
    needed = set(outputs)
    for k, node in reversed(list(enumerate(model.graph.node))):
        if needed.isdisjoint(node.output):
            del part.graph.node[k]
        else:
            needed.update(filter(None, names_read(node)))
    del part.graph.output[:]
    part.graph.output.extend(port for port in model.graph.output if port.name in outputs)
    return part


def cross_check(folder: Path) -> Outcome:
    model = onnx.load(folder / "model.onnx")
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return Outcome("invalid", f"{folder.name}: {error}")
    inputs, ours = (read_tensors(folder / "test_data_set_0", kind) for kind in ("input", "output"))
    if not ours:
        return Outcome("refused by Tenon")
    # onnx.reference rounds a narrow float inside an operator too, at each of its own steps.
    inferred = onnx.shape_inference.infer_shapes(model)
    graph = inferred.graph
    types = {v.type.tensor_type.elem_type for v in (*graph.value_info, *graph.input, *graph.output)}
    rtol = (
        3e-2
        if onnx.TensorProto.BFLOAT16 in types
        else 5e-3
        if onnx.TensorProto.FLOAT16 in types
        else 1e-4
    )
    try:
        with time_limit(), warnings.catch_warnings(action="ignore"):
            theirs = ReferenceEvaluator(model).run(None, inputs)
            pairs = zip(ours.items(), theirs, strict=True)
            disputed = {name: x for (name, x), y in pairs if first_difference({name: x}, [y], rtol)}
    except Exception:
        return Outcome("onnx.reference fails")
    if not disputed:
        return Outcome("agrees")
    # Its Loop gives scalars that are scanned an axis too many, which ONNX's own inference shows.
    for value, y in zip(graph.output, theirs, strict=True):
        shape = value.type.tensor_type.shape
        if len(shape.dim) == ours[value.name].ndim == np.ndim(y) - 1:
            return Outcome("onnx.reference fails")
    difference = first_difference(ours, theirs, rtol)
    # onnx.reference has faults of its own, so ONNX Runtime, unoptimized, gets a vote. It is given
    # just the disputed part, since it lacks many operators for some types.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    try:
        part = part_for(model, set(disputed))
        session = onnxruntime.InferenceSession(part.SerializeToString(), options)
        third = session.run(list(disputed), inputs)
    except Exception:
        return Outcome("differs", f"{folder.name}: {difference}; ONNX Runtime fails")
    if first_difference(disputed, third, rtol):
        return Outcome("differs", f"{folder.name}: {difference}")
    return Outcome("ONNX Runtime sides with Tenon", f"{folder.name}: {difference}")


def main() -> int:
    outcomes = [cross_check(folder) for folder in sorted(Path(sys.argv[1]).glob("seed_*"))]
    for outcome in outcomes:
        if outcome.detail:
            print(f"{outcome.kind}: {outcome.detail}")
    counts = Counter(outcome.kind for outcome in outcomes)
    print(", ".join(f"{count} {kind}" for kind, count in counts.most_common()))
    return 1 if counts["invalid"] or counts["differs"] else 0


if __name__ == "__main__":
    sys.exit(main())
