"""A second program, for calls that ask only for what a model pools from its tokens.

A run skips the kernels of the outputs that nobody wants. But while one output shows every token,
no kernel can leave out the padding, or the rows that pooling ignores.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from tenon import _runtime
from tenon._errors import Error
from tenon._values import Port


def pooled_outputs(inputs: Sequence[Port], outputs: Sequence[Port]) -> frozenset[str]:
    """Those without an axis of tokens, if some output has one and the inputs have a mask."""
    lengths = {p.shape[1] for p in inputs if p.shape and len(p.shape) == 2 and "mask" in p.name}

    def shows_tokens(port: Port) -> bool:
        return port.shape is None or not lengths.isdisjoint(port.shape[1:])

    pooled = frozenset(port.name for port in outputs if not shows_tokens(port))
    is_decoder = any(port.shape and len(port.shape) > 3 for port in inputs)
    return pooled if len(pooled) < len(outputs) and lengths and not is_decoder else frozenset()


class PooledProgram:
    """Compiled at the first call that it can serve."""

    def __init__(
        self, names: frozenset[str], files: Iterable[Path], build: Callable[[], _runtime.Engine]
    ) -> None:
        self._names, self._files, self._build = names, tuple(files), build
        self._state = self._state_of_files()
        self._engine: _runtime.Engine | None = None

    def engine_for(self, outputs: Sequence[str] | None) -> _runtime.Engine | None:
        """None where the whole model has to run, as it must if its files have changed."""
        if not (isinstance(outputs, list | tuple) and outputs and self._names.issuperset(outputs)):
            return None
        if self._engine is None:
            with contextlib.suppress(Error, OSError):
                engine = self._build()
                if self._state_of_files() == self._state:
                    self._engine = engine
            if self._engine is None:
                self._names = frozenset()
        return self._engine

    def _state_of_files(self) -> list[tuple[int, ...]]:
        states = map(Path.stat, self._files)
        return [(s.st_dev, s.st_ino, s.st_size, s.st_ctime_ns) for s in states]
