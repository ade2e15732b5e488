"""The times of a session's runs and kernels, in the trace file that ONNX Runtime would write."""

from __future__ import annotations

import datetime
import json
import os
import threading
import time
from pathlib import Path
from typing import Any

from tenon import _runtime
from tenon._model import Model

_MOST_EVENTS = 1_000_000  # As in ONNX Runtime.


class Profile:
    def __init__(self, prefix: str) -> None:
        self.start_time_ns = time.time_ns()
        self._zero = time.monotonic_ns()  # The runtime's clock too.
        self._prefix = prefix
        self._began = datetime.datetime.now()
        self._process = os.getpid()
        self._events: list[tuple[int, str, str | None, int, int]] = []

    def watch(self, model: Model) -> None:
        """The session has just opened it."""
        self._model = model
        self._note("session_initialization", self._zero)

    def _run(self, *arguments: Any) -> list[Any]:
        if len(self._events) >= _MOST_EVENTS:
            return self._model._run(*arguments)
        kernels: list[tuple[str, str, int, int]] = []
        _runtime.record_kernels(kernels)
        start = time.monotonic_ns()
        try:
            return self._model._run(*arguments)
        finally:
            self._note("model_run", start)
            _runtime.record_kernels(None)
            thread = threading.get_native_id()
            self._events += [(thread, *kernel) for kernel in kernels]

    def write(self) -> str:
        """Returns the file's name. A forked child leaves the file to its parent."""
        if os.getpid() != self._process:
            return ""
        lines = ",\n".join(json.dumps(self._describe(*event)) for event in self._events)
        stamp = self._began
        while True:  # Two sessions may begin in one millisecond.
            name = f"{self._prefix}_{stamp:%Y-%m-%d_%H-%M-%S}_{stamp.microsecond // 1000:03}.json"
            try:
                with Path(name).open("x") as file:
                    file.write(f"[\n{lines}\n]\n")
                return name
            except FileExistsError:
                stamp += datetime.timedelta(milliseconds=1)

    def _note(self, name: str, start: int) -> None:
        self._events.append((threading.get_native_id(), name, None, start, time.monotonic_ns()))

    def _describe(
        self, thread: int, name: str, nodes: str | None, start: int, end: int
    ) -> dict[str, Any]:
        """`nodes` are those of a kernel, and None for an event of the session."""
        begin, finish = (start - self._zero) // 1000, (end - self._zero) // 1000
        event = {"pid": self._process, "tid": thread, "ph": "X", "ts": begin, "dur": finish - begin}
        if nodes is None:
            return {"cat": "Session", "name": name, **event, "args": {}}
        details = {"op_name": name, "provider": "CPUExecutionProvider"}
        return {"cat": "Node", "name": f"{nodes or name}_kernel_time", **event, "args": details}
