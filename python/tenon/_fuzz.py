"""`tenon fuzz`, which returns what the command prints under --json."""

from __future__ import annotations

import contextlib
import json
import operator
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from tenon import _origin
from tenon._errors import CompileError, Error
from tenon._options import PathName, paths_of
from tenon._reports import Checked, file_on_disk
from tenon._tools import Transform, command_of

_REFUSED = 2
_PROGRESS = "fuzz: "


class FuzzOptions(TypedDict, total=False):
    """Each is the flag of `tenon fuzz` of that name."""

    count: int
    budget: int
    seed: int
    nodes: int
    ops: Sequence[str]
    skip_ops: Sequence[str]
    types: Sequence[str]
    opset: int | tuple[int, int]
    mutate: Checked
    known: Sequence[PathName]
    stop_after: int
    jobs: int
    timeout: int


def _spell(name: str, value: Any, scratch: Path) -> Iterator[str]:
    match name:
        case "ops" | "skip_ops" | "types":
            yield value if isinstance(value, str) else ",".join(value)
        case "opset":
            first, last = value if isinstance(value, tuple | list) else (value, value)
            yield f"{operator.index(first)}..{operator.index(last)}"
        case "mutate":
            yield str(file_on_disk(value, scratch))
        case "known":
            yield from paths_of(value)
        case _ if name in FuzzOptions.__optional_keys__:
            yield str(operator.index(value))
        case _:
            known = ", ".join(sorted(FuzzOptions.__optional_keys__))
            raise TypeError(f"there is no option {name!r}; the options are {known}")


def _run(flags: list[str], scratch: Path) -> dict[str, Any]:
    with (
        (scratch / "result.json").open("w+", errors="replace") as result,
        subprocess.Popen(
            [_origin.PROGRAM, "fuzz", "--json", *flags],
            stdin=subprocess.DEVNULL,
            stdout=result,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            env=os.environ | {"TENON_PARENT_PID": str(os.getpid())},
        ) as process,
    ):
        message = ""
        try:
            for line in process.stderr or ():
                if line.startswith(_PROGRESS):
                    print(line, end="", file=sys.stderr, flush=True)
                else:
                    message += line
        except BaseException:
            process.kill()
            raise
        status = process.wait()
        result.seek(0)
        if printed := result.read():
            return dict(json.loads(printed))
    message = message.removeprefix("tenon: ").strip() or f"`tenon fuzz` ended with status {status}"
    raise (CompileError if status == _REFUSED else Error)(message)


def fuzz(
    *,
    transform: Transform | None = None,
    engine: str | None = None,
    output: PathName | None = None,
    **options: Unpack[FuzzOptions],
) -> dict[str, Any]:
    """Checks a transform, an engine or Tenon itself on generated models.

    A mismatch raises nothing: the result has "groups", one for each cause. With an `output`
    folder, each names the "folder" of its reduced model.
    """
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        flags = [
            f"--{name.replace('_', '-')}={word}"
            for name, value in options.items()
            if value is not None
            for word in _spell(name, value, scratch)
        ]
        if transform is not None:
            flags.append(f"--transform={stack.enter_context(command_of(transform))}")
        if engine is not None:
            flags.append(f"--engine={engine}")
        if output is not None:
            flags += "-o", os.fspath(output)
        return _run(flags, scratch)
