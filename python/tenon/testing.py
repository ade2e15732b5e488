"""Assertions for the tests of an ONNX-to-ONNX pass."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

import onnx

from tenon._errors import printable
from tenon._fuzz import FuzzOptions, fuzz
from tenon._reports import Checked, check
from tenon._tools import Transform

__all__ = ["assert_preserves"]

_SHOWN_ELEMENTS = 16
_LONGEST_LINE = 300


def _show_case(folder: Path) -> str:
    if not (folder / "model.onnx").exists():
        return ""
    lines = [
        "",
        "The reduced model:",
        *onnx.printer.to_text(onnx.load(folder / "model.onnx")).splitlines(),
    ]
    for path in sorted(folder.glob("test_data_set_0/input_*.pb")):
        tensor = onnx.load_tensor(path)
        if tensor.data_type:
            x = onnx.numpy_helper.to_array(tensor)
            values = x.tolist() if x.size <= _SHOWN_ELEMENTS else f"{x.dtype}{list(x.shape)}"
            lines.append(f"{tensor.name} = {values}")
    cut = (line if len(line) < _LONGEST_LINE else f"{line[:_LONGEST_LINE]} ..." for line in lines)
    return "\n".join([*cut, "", f"The case is kept in {folder}", ""])


def _on_one_model(
    transform: Transform, model: Checked, inputs: Mapping[str, Any] | None, seed: int, folder: Path
) -> str | None:
    report = check(model, inputs, transform=transform, reduce=folder, seed=seed)
    if report["verdict"] == "inconclusive":
        return f"no case could be judged: {report['reason']}"
    if report["verdict"] != "mismatch":
        return None
    return (
        f"the transform does not preserve the model\n{report['blame']['story']}{_show_case(folder)}"
    )


def _on_generated_models(transform: Transform, options: FuzzOptions, folder: Path) -> str | None:
    options.setdefault("stop_after", 1)
    result = fuzz(transform=transform, output=folder, **options)
    if not result["judged"]:
        return f"no model could be judged: {result['reason']}"
    return "\n".join(
        f"the transform does not preserve the model of seed={group['first_seed']}\n"
        f"cause:    {group['culprit']}\n{group['story']}{_show_case(Path(group['folder']))}"
        for group in result["groups"]
    )


def assert_preserves(
    transform: Transform,
    model: Checked | None = None,
    inputs: Mapping[str, Any] | None = None,
    **options: Unpack[FuzzOptions],
) -> None:
    """Fails, with a reduced case, if the transform changes what a model computes.

    Without a `model` it tries generated ones, and takes the options of tenon.fuzz(). It fails too
    if nothing could be judged.
    """
    __tracebackhide__ = True  # For pytest.
    if model is None and inputs is not None:
        raise TypeError("inputs need a model")
    if model is not None and (unfit := options.keys() - {"seed"}):
        raise TypeError(
            f"{min(unfit)!r} is for generated models; mutate=model makes them from yours"
        )
    folder = Path(tempfile.mkdtemp(prefix="tenon-finding-"))
    failure = None
    try:
        if model is None:
            failure = _on_generated_models(transform, options, folder)
        else:
            failure = _on_one_model(transform, model, inputs, options.get("seed", 0), folder)
    finally:
        if not failure or not any(folder.iterdir()):
            shutil.rmtree(folder)
    if failure:
        raise AssertionError(printable(failure))
