"""A model of one node over symbolic dimensions, and its comparison with a peer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tests.support.command import Array, Tenon, assert_close


def noise(*shape: int, seed: int = 0) -> Array:
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def integers(dtype: Any, low: int, high: int, *shape: int) -> Array:
    """From `low` to `high`, both included."""
    return np.asarray(np.random.default_rng(0).integers(low, high + 1, shape)).astype(dtype)


class OneNode:
    """Takes its types and ranks from `example`, where None stands for an input that is left out.

    The inputs at the positions in `constants` become initializers, and the outputs at those in
    `skipped` are left out. The axes in `fixed` keep the example's extents. `microsoft` puts the
    node in ONNX Runtime's domain. Other keywords are the node's attributes; one that has an
    option's name goes in `attributes`.
    """

    def __init__(
        self,
        tenon: Tenon,
        operator: str,
        example: Sequence[Any],
        *,
        outputs: int = 1,
        opset: int = 21,
        ml_opset: int = 0,
        microsoft: bool = False,
        constants: Sequence[int] = (),
        skipped: Sequence[int] = (),
        fixed: Sequence[int] = (),
        attributes: Mapping[str, Any] | None = None,
        **others: Any,
    ) -> None:
        self._tenon, self._constants = tenon, constants
        names = ["" if x is None else f"x{k}" for k, x in enumerate(example)]
        given = ["" if k in skipped else f"y{k}" for k in range(outputs)]
        results = [onnx.ValueInfoProto(name=name) for name in given if name]
        opsets = {"ai.onnx.ml": ml_opset} if ml_opset else {"": opset}
        node = helper.make_node(operator, names, given, **others, **(attributes or {}))
        node.domain = "com.microsoft" if microsoft else next(iter(opsets))
        opsets.setdefault(node.domain, 1)
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(x.dtype),
                [extent if axis in fixed else None for axis, extent in enumerate(x.shape)],
            )
            for name, x in self._feed(example).items()
        ]
        weights = [numpy_helper.from_array(np.asarray(example[k]), names[k]) for k in constants]
        self.path = tenon.save(
            helper.make_model(
                helper.make_graph([node], operator, inputs, results, weights),
                ir_version=10,
                opset_imports=[helper.make_opsetid(*each) for each in opsets.items()],
            )
        )
        self._artifacts: dict[int, Path] = {}

    def run(self, *inputs: Any, level: int = 3) -> list[Array]:
        if level not in self._artifacts:
            self._artifacts[level] = self._tenon.compile(self.path, level)
        return self._tenon.run(self._artifacts[level], **self._feed(inputs))

    def refusal(self, *inputs: Any) -> str:
        """The message with which compiling or running fails."""
        return self._tenon.refusal("run", self.path, *self._tenon.arguments(self._feed(inputs)))

    def agrees(self, *runs: Sequence[Any], reference: bool = False, level: int = 3) -> None:
        """Compare with ONNX Runtime, or with onnx.reference."""
        path = str(self.path)
        peer = ReferenceEvaluator(path) if reference else onnxruntime.InferenceSession(path)
        for inputs in runs:
            wanted = peer.run(None, self._feed(inputs))
            for actual, expected in zip(self.run(*inputs, level=level), wanted, strict=True):
                assert_close(actual, np.asarray(expected))

    def _feed(self, inputs: Sequence[Any]) -> dict[str, Array]:
        given = ((k, x) for k, x in enumerate(inputs) if x is not None)
        return {f"x{k}": np.asarray(x) for k, x in given if k not in self._constants}


def agrees(
    tenon: Tenon, operator: str, *runs: Sequence[Any], reference: bool = False, **options: Any
) -> None:
    """Compile once, and compare on each of `runs`."""
    OneNode(tenon, operator, runs[0], **options).agrees(*runs, reference=reference)
