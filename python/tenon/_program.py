"""Calling the `tenon` command that the package holds.

The compiler has a process of its own so that Ctrl-C ends it, its memory goes back to the system,
`check` may fork, and LLVM never meets another copy of itself. Running a model needs no LLVM.

What the caller holds in memory, such as a decrypted model, goes there in files that have no name
and never reach the disk.
"""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from tenon import _runtime
from tenon._errors import CompileError, Error
from tenon._options import Attachment, PathName, Word

PROGRAM = Path(_runtime.__file__).with_name("tenon")
_DESCRIPTORS = Path("/proc/self/fd")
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


@contextlib.contextmanager
def memory_file(content: bytes = b"") -> Iterator[Path]:
    """Its path holds in this process, and in a command that has it among its words."""
    with os.fdopen(_runtime.memory_file(), "wb") as file:
        file.write(content)
        file.flush()
        yield _DESCRIPTORS / str(file.fileno())


def is_in_memory(word: Word | bytes) -> bool:
    return isinstance(word, bytes | Attachment) or (
        isinstance(word, Path) and word.parent == _DESCRIPTORS
    )


def call(
    command: str, model: Path | bytes, flags: Iterable[Word], *inputs: Word, umask: int = -1
) -> str:
    """Returns what the command prints. A report of a mismatch or of a refusal is no failure."""
    operand = Attachment("", model) if isinstance(model, bytes) else model
    words, descriptors, labels = [], [], {}
    with contextlib.ExitStack() as files:
        for word in command, *flags, "--", operand, *inputs:
            prefix, rest = "", word
            if isinstance(word, Attachment):
                prefix, rest = word.prefix, files.enter_context(memory_file(word.content))
                labels[str(rest)] = f"the value of '{prefix[:-1]}'" if prefix else "the model"
            if isinstance(rest, Path) and is_in_memory(rest):
                descriptors.append(int(rest.name))
            words.append(f"{prefix}{rest}")
        # The command dies with the thread that starts it, and this one waits for its end.
        done = subprocess.run(
            [PROGRAM, *words],
            env={**os.environ, "TENON_PARENT_PID": str(os.getpid())},
            pass_fds=descriptors,
            umask=umask,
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
    message = re.sub(rf"{_DESCRIPTORS}/\d+", lambda path: labels.get(path[0], path[0]), message)
    if done.returncode == _REFUSED:
        if isinstance(model, bytes) and "the data file" in message:
            message = "the model keeps weights in other files, so give its path and not its bytes"
        raise CompileError(message)
    if done.returncode == _NOT_LOADED:
        raise Error(f"{message}\n{_REMEDY}")
    raise Error(message or f"`tenon {command}` was ended by signal {-done.returncode}")
