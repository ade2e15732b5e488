"""Calling the `tenon` command that the package holds.

The compiler has a process of its own so that Ctrl-C ends it, its memory goes back to the system,
`check` may fork, and LLVM never meets another copy of itself. Running a model needs no LLVM.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from tenon import _runtime
from tenon._errors import CompileError, Error
from tenon._options import Attachment, PathName, Word

PROGRAM = Path(_runtime.__file__).with_name("tenon")
_MISMATCH, _REFUSED, _INCONCLUSIVE, _NOT_LOADED = 1, 2, 4, 127
_REPORTED = (("check", _MISMATCH), ("check", _INCONCLUSIVE), ("inspect", _REFUSED))
_REMEDY = (
    "Tenon's compiler needs the shared libraries of LLVM, protobuf-c, cJSON, libzip and libffi. On "
    "Debian 12: apt-get install libllvm19 libprotobuf-c1 libcjson1 libzip4 libffi8"
)

ModelSource = PathName | bytes | bytearray | memoryview


def source_of(model: ModelSource) -> Path | bytes:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if not isinstance(model, str | os.PathLike):
        raise TypeError(
            f"a model is a path or bytes, not a {type(model).__name__}; "
            "for an onnx.ModelProto, pass model.SerializeToString()"
        )
    path = Path(model)
    path.stat()  # For the usual exception.
    return path


def call(command: str, model: Path | bytes, flags: Iterable[Word], *inputs: Word) -> str:
    """Returns what the command prints. A report of a mismatch or of a refusal is no failure."""
    with tempfile.TemporaryDirectory(prefix="tenon-") as folder:
        operand = Attachment("", ".onnx", model) if isinstance(model, bytes) else model
        words = [command, *flags, "--", operand, *inputs]
        done = subprocess.run(
            [PROGRAM, *(_write(word, f"{folder}/{k}") for k, word in enumerate(words))],
            env={**os.environ, "TMPDIR": folder},  # What a killed command leaves goes too.
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    has_report = done.stdout and (command, done.returncode) in _REPORTED
    if done.returncode == 0 or has_report:
        return done.stdout
    message = done.stderr.strip().removeprefix("tenon: ")
    for k, word in enumerate(words):
        if isinstance(word, Attachment):
            what = f"the value of '{word.prefix[:-1]}'" if word.prefix else "the model"
            message = message.replace(f"{folder}/{k}{word.suffix}", what)
    if done.returncode == _REFUSED:
        if isinstance(model, bytes) and "the data file" in message:
            message = "the model keeps weights in other files, so give its path and not its bytes"
        raise CompileError(message)
    if done.returncode == _NOT_LOADED:
        raise Error(f"{message}\n{_REMEDY}")
    raise Error(message or f"`tenon {command}` was ended by signal {-done.returncode}")


def _write(word: Word, stem: str) -> str:
    if not isinstance(word, Attachment):
        return str(word)
    Path(stem + word.suffix).write_bytes(word.content)
    return word.prefix + stem + word.suffix
