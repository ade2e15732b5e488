"""A test's own function as the command of --transform."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

_Function = Callable[[Any], Any]
Transform = str | _Function | Sequence[_Function] | Mapping[str, _Function]
"""A command with {in} and {out}, a function on an onnx.ModelProto, or steps that are such."""


@contextlib.contextmanager
def command_of(transform: Transform) -> Iterator[str]:
    """A function is served by a fork of this process, so it need not be importable or picklable."""
    if isinstance(transform, str):
        yield transform
        return
    import onnx  # noqa: F401  # Once, rather than in each fork.

    import tenon.adapters  # noqa: F401

    # isort: split
    from tenon_serving import server, transforms

    job = transforms.job_of(transform)
    with tempfile.TemporaryDirectory() as folder, server.listen(Path(folder)) as listener:
        lifeline, held = os.pipe()
        for stream in sys.stdout, sys.stderr:
            stream.flush()
        if (child := os.fork()) == 0:
            os.close(held)
            os.setsid()  # Ctrl-C is for the caller.
            server.serve_until_closed(job, listener, lifeline)
        listener.close()
        try:
            yield f"server:{folder}"
        finally:
            os.write(held, b"\0")  # Another thread's fork may hold the pipe open.
            os.close(held)
            os.close(lifeline)
            with contextlib.suppress(ChildProcessError):  # SIGCHLD may be ignored.
                os.waitpid(child, 0)
