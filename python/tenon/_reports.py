"""`tenon check` and `tenon inspect`, which return what the commands print under --json."""

from __future__ import annotations

import json
import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from tenon._options import CompileOptions, PathName, file_of, paths_of, words_of
from tenon._origin import ModelSource, call, source_of


def check(
    model: ModelSource,
    inputs: Mapping[str, Any] | None = None,
    *,
    against: PathName | None = None,
    expect: PathName | None = None,
    reduce: PathName | None = None,
    report: PathName | None = None,
    seed: int = 0,
    libraries: Sequence[PathName] = (),
    **options: Unpack[CompileOptions],
) -> dict[str, Any]:
    """Holds every level against the reference evaluator, on `inputs` or on generated ones.

    A mismatch raises nothing: the result's "verdict" is "agree", "ill-conditioned",
    "inconclusive" (no case could be judged, and "reason" says why) or "mismatch".
    """
    paths = {"against": against, "expect": expect, "reduce": reduce, "report": report}
    flags = [*words_of(options), "--json", f"--seed={operator.index(seed)}"]
    flags += (f"--{name}={os.fspath(path)}" for name, path in paths.items() if path is not None)
    flags += (f"--library={path}" for path in paths_of(libraries))
    values = ((f"{name}=", file_of(name, value)) for name, value in (inputs or {}).items())
    return dict(json.loads(call("check", source_of(model), flags, *values)))


def inspect(
    model: ModelSource, *, draw: PathName | None = None, **options: Unpack[CompileOptions]
) -> dict[str, Any]:
    """Explains an ONNX model or a .tenon file: its signature, its guards and its costs.

    For a valid model that cannot be compiled, the result has the "refusal" and what is
    "unsupported". `draw` names an .svg or a .dot file for the graph.
    """
    flags = [*words_of(options), "--json", *([] if draw is None else [f"--draw={os.fspath(draw)}"])]
    return dict(json.loads(call("inspect", source_of(model), flags)))
