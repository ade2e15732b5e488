"""More specializations of a model, for calls that those in its artifact decline.

Each is compiled for the shapes of one call, and takes all inputs that are like them: with the same
ranks, the same axes tied, and the same outcome wherever a size decides a rank.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tenon import _runtime, _values
from tenon._errors import CompileError, DeclinedInputError, InputError
from tenon._origin import Origin
from tenon._values import Port

_MOST_ENGINES = 16  # Each holds the weights.


class Specializer:
    def __init__(self, inputs: Sequence[Port], origin: Origin) -> None:
        self._tensors = [port for port in inputs if port.kind == "tensor" and not port.optional]
        self._origin = origin
        # Each with the inputs that it was given, since it may lack the defaults of those.
        self._engines: list[tuple[frozenset[str], _runtime.Engine]] = []

    def run(
        self,
        declined: DeclinedInputError,
        inputs: Mapping[str, Any],
        outputs: Iterable[str] | None,
        stop: _runtime.Stop | None,
        seed: int | None,
    ) -> list[Any]:
        """As Engine.run(), for a call that has just failed so."""
        names = frozenset(name for name in inputs if inputs[name] is not None)
        for given, engine in self._engines:
            try:
                if given == names:
                    return engine.run(inputs, outputs, stop, seed)
            except DeclinedInputError:
                continue
        shapes = {
            port.name: np.shape(_values.convert(port, inputs[port.name]))  # type: ignore[call-overload]
            for port in self._tensors
            if port.name in names
        }
        try:
            engine = self._origin.compile(like=shapes)
            self._engines = [(names, engine), *self._engines[: _MOST_ENGINES - 1]]
            return engine.run(inputs, outputs, stop, seed)
        except (CompileError, DeclinedInputError) as cause:
            raise InputError(self._origin.give_up(declined, cause, like=shapes)) from None
