"""`tenon check` and `tenon inspect`, which return what the commands print under --json."""

from __future__ import annotations

import contextlib
import json
import operator
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, Unpack

from tenon._options import CompileOptions, PathName, file_of, paths_of, words_of
from tenon._origin import ModelSource, call, source_of
from tenon._tools import Transform, command_of


class _Proto(Protocol):
    def SerializeToString(self) -> bytes: ...


Checked = ModelSource | _Proto
"""A path, bytes or an onnx.ModelProto."""


def _source_of(model: Checked) -> Path | bytes:
    return model.SerializeToString() if hasattr(model, "SerializeToString") else source_of(model)


def file_on_disk(model: Checked, folder: Path) -> Path:
    """For another tool to read."""
    source = _source_of(model)
    if isinstance(source, Path):
        return source
    (folder / "model.onnx").write_bytes(source)
    return folder / "model.onnx"


def check(
    model: Checked,
    inputs: Mapping[str, Any] | None = None,
    *,
    against: Checked | None = None,
    transform: Transform | None = None,
    engine: str | None = None,
    expect: PathName | None = None,
    reduce: PathName | None = None,
    report: PathName | None = None,
    seed: int = 0,
    timeout: int | None = None,
    libraries: Sequence[PathName] = (),
    **options: Unpack[CompileOptions],
) -> dict[str, Any]:
    """Holds every level against the reference evaluator, on `inputs` or on generated ones.

    With `against`, `transform` or `engine`, that is judged instead. A transform is a function on
    an onnx.ModelProto, or a command.

    A mismatch raises nothing: the result's "verdict" is "agree", "ill-conditioned",
    "inconclusive" (no case could be judged, and "reason" says why) or "mismatch".
    """
    paths = {"expect": expect, "reduce": reduce, "report": report}
    flags = [*words_of(options), "--json", f"--seed={operator.index(seed)}"]
    flags += (f"--{name}={os.fspath(path)}" for name, path in paths.items() if path is not None)
    flags += (f"--library={path}" for path in paths_of(libraries))
    if against is not None:
        flags.append(("--against=", _source_of(against)))
    if engine is not None:
        flags.append(f"--engine={engine}")
    if timeout is not None:
        flags.append(f"--timeout={operator.index(timeout)}")
    values = ((f"{name}=", file_of(name, value)) for name, value in (inputs or {}).items())
    source = _source_of(model)
    with contextlib.ExitStack() as stack:
        if transform is not None:
            flags.append(f"--transform={stack.enter_context(command_of(transform))}")
        if transform is not None or engine is not None:
            source = file_on_disk(source, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        return dict(json.loads(call("check", source, flags, *values)))


def inspect(
    model: ModelSource, *, draw: PathName | None = None, **options: Unpack[CompileOptions]
) -> dict[str, Any]:
    """Explains an ONNX model or a .tenon file: its signature, its guards and its costs.

    For a valid model that cannot be compiled, the result has the "refusal" and what is
    "unsupported". `draw` names an .svg or a .dot file for the graph.
    """
    flags = [*words_of(options), "--json", *([] if draw is None else [f"--draw={os.fspath(draw)}"])]
    return dict(json.loads(call("inspect", source_of(model), flags)))
