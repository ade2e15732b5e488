"""Shows the fault that README.md describes, and fails for as long as it is there.

It needs onnx and numpy, and the tool itself. Models are compared by ONNX Runtime with its
optimizations off, or else by onnx.reference.
"""

import contextlib
import ctypes
import importlib
import os
import shlex
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import onnx
import onnx.reference

COMMAND = ""
ENGINE_LEVEL = ""
TOLERANCE = 0.0

HERE = Path(__file__).resolve().parent
MODEL = HERE / "model.onnx"
M_PERTURB = -6


def reproduced(how: str) -> NoReturn:
    print(f"REPRODUCED: {how}")
    sys.exit(1)


def read_tensors(folder: Path, kind: str) -> dict[str, Any]:
    paths = (folder / f"{kind}_{k}.pb" for k in range(len(list(folder.glob(f"{kind}_*.pb")))))
    tensors = {path: onnx.load_tensor(path) for path in paths}
    return {
        x.name or path.stem: onnx.numpy_helper.to_array(x).copy() for path, x in tensors.items()
    }


def difference(expected: dict[str, Any], actual: list[Any]) -> str:
    """Empty where there is none."""
    for (name, want), output in zip(expected.items(), actual, strict=True):
        want, got = np.asarray(want), np.asarray(output)
        is_text = want.dtype.kind in "OUS"
        if want.shape != got.shape or (want.dtype != got.dtype and not is_text):
            return f"'{name}' is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
        if is_text or want.dtype.kind in "iub":
            wrong = want != got
        else:
            a, b = want.astype(float), got.astype(float)
            # What was seen may have been stale memory, which is another number each time.
            most = 0.1 * np.abs(a[np.isfinite(a)]).max(initial=0.1)
            wrong = ~np.isclose(a, b, rtol=0, atol=min(TOLERANCE, most), equal_nan=True)
            if not TOLERANCE:
                wrong |= (a == 0) & (np.signbit(a) != np.signbit(b))
        if np.any(wrong):
            at = tuple(np.argwhere(wrong)[0].tolist())
            return f"'{name}' at {list(at)} is {got[at]}, not {want[at]}"
    return ""


def run_command(out: Path) -> None:
    words = [w.replace("{in}", str(MODEL)).replace("{out}", str(out)) for w in shlex.split(COMMAND)]
    if status := subprocess.run(words, check=False).returncode:
        reproduced(f"the command ends with status {status}")


def attempt(function: Any, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        traceback.print_exc()
        reproduced(f"{type(error).__name__}: {error}")


# ---- An engine, against the saved outputs


def run_engine(tool: Any, inputs: dict[str, Any], scratch: Path) -> list[Any]:
    if tool:
        return list(attempt(attempt(tool.levels[ENGINE_LEVEL], str(MODEL)), inputs))
    (scratch / "test_data_set_0").mkdir()
    for path in HERE.glob("test_data_set_0/input_*.pb"):
        (scratch / "test_data_set_0" / path.name).write_bytes(path.read_bytes())
    run_command(scratch)
    level = (scratch / "levels.txt").read_text().splitlines().index(ENGINE_LEVEL)
    results = scratch / f"test_data_set_0/level_{level}"
    if (results / "error.txt").exists():
        reproduced((results / "error.txt").read_text())
    return list(read_tensors(results, "output").values())


def try_engine(tool: Any, inputs: dict[str, Any], scratch: Path) -> None:
    expected = read_tensors(HERE / "test_data_set_0", "output")
    if not (found := difference(expected, run_engine(tool, inputs, scratch))):
        return
    try:
        doubt = difference(expected, run_reference(onnx.load(MODEL), inputs))
        print(f"onnx.reference {f'differs too: {doubt}' if doubt else 'gives the saved outputs'}")
    except Exception as error:
        print(f"onnx.reference cannot run the model: {error}")
    reproduced(found)


# ---- A transform, against the model that it got


def run_reference(model: onnx.ModelProto, inputs: dict[str, Any]) -> list[Any]:
    return list(onnx.reference.ReferenceEvaluator(model).run(None, inputs))


def run_unoptimized(model: onnx.ModelProto, inputs: dict[str, Any]) -> list[Any]:
    onnxruntime = importlib.import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return list(onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs))


def transformed(tool: Any, scratch: Path) -> onnx.ModelProto:
    path = scratch / "transformed.onnx"
    if tool:
        model = onnx.load(MODEL)
        result = attempt(tool.transform, model)
        attempt(onnx.save, model if result is None else result, path)
    elif COMMAND:
        run_command(path)
    else:
        print("The tool cannot be run from here, so this takes the model that it wrote.")
        return onnx.load(HERE / "transformed.onnx")
    written: onnx.ModelProto = attempt(onnx.load, path)
    return written


def interface(model: onnx.ModelProto) -> list[tuple[str, int]]:
    ports = [*model.graph.input, *model.graph.output]
    return [(port.name, port.type.tensor_type.elem_type) for port in ports]


def contradiction(model: onnx.ModelProto, inputs: dict[str, Any]) -> str:
    """Runtimes do not hold axes of one name to one size, but other tools rely on that."""
    sizes: dict[str, int] = {}
    for port in model.graph.input:
        axes = port.type.tensor_type.shape.dim
        for axis, size in zip(axes, np.shape(inputs.get(port.name, 0)), strict=False):
            if axis.dim_param and sizes.setdefault(axis.dim_param, size) != size:
                return f"'{axis.dim_param}' stands for both {sizes[axis.dim_param]} and {size}"
    return ""


def try_transform(tool: Any, inputs: dict[str, Any], scratch: Path) -> None:
    before, after = onnx.load(MODEL), transformed(tool, scratch)
    if interface(before) != interface(after):
        reproduced(f"the inputs and outputs were {interface(before)}, and are {interface(after)}")
    if (found := contradiction(after, inputs)) and not contradiction(before, inputs):
        reproduced(f"the inputs no longer fit their declared shapes: {found}")
    onnx.checker.check_model(before, full_check=True)
    attempt(onnx.checker.check_model, after, True)
    names = [port.name for port in before.graph.output]
    for run in run_unoptimized, run_reference:
        try:
            expected = dict(zip(names, run(before, inputs), strict=True))
        except Exception as error:
            print(f"{run.__name__} cannot run the original: {error}")
            continue
        if found := difference(expected, attempt(run, after, inputs)):
            reproduced(found)
        if COMMAND or tool:
            return


def main() -> None:
    # Have glibc fill new memory, or a result that is never written could be right by luck.
    with contextlib.suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).mallopt(M_PERTURB, 0xBE)
    tool = importlib.import_module("tool") if (HERE / "tool.py").exists() else None
    inputs = read_tensors(HERE / "test_data_set_0", "input")
    with tempfile.TemporaryDirectory() as scratch:
        (try_engine if ENGINE_LEVEL else try_transform)(tool, inputs, Path(scratch))
    print("not reproduced")


if __name__ == "__main__":
    try:
        main()
    except Exception:  # The script's own failure must not pass for the tool's.
        traceback.print_exc()
        sys.exit(os.EX_SOFTWARE)
