"""A second program, for calls that ask only for what a model pools from its tokens.

A run skips the kernels of the outputs that nobody wants. But while one output shows every token,
no kernel can leave out the padding, or the rows that pooling ignores.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from tenon import _runtime
from tenon._errors import Error
from tenon._origin import Origin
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

    def __init__(self, names: frozenset[str], origin: Origin) -> None:
        self._names, self._origin = names, origin
        self._engine: _runtime.Engine | None = None

    def engine_for(self, outputs: Collection[str] | None) -> _runtime.Engine | None:
        """None where the whole model has to run, as it must if its files have changed."""
        is_choice = isinstance(outputs, list | tuple | dict)
        if not (is_choice and outputs and self._names.issuperset(outputs)):
            return None
        if self._engine is None:
            try:
                self._engine = self._origin.compile(keep=self._names)
            except (Error, OSError):
                self._names = frozenset()
        return self._engine
