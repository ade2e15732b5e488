"""Ports as ONNX Runtime describes them."""

from collections.abc import Sequence
from dataclasses import dataclass

from tenon import _dtypes
from tenon._values import Port

Shape = list[int | str | None]


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    """As ONNX spells it: "tensor(float)", "seq(map(int64,tensor(float)))"."""
    shape: Shape


def names_of_dimensions(inputs: Sequence[Port]) -> set[str]:
    """Less those that Tenon has made up, such as "x.0"."""
    return {
        extent
        for port in inputs
        for axis, extent in enumerate(port.shape or ())
        if isinstance(extent, str) and extent != f"{port.name}.{axis}"
    }


def describe(port: Port, declared: Shape | None, names: set[str]) -> NodeArg:
    """An axis has its size where that is fixed, and else what the file declares.

    Callers look such a name up, or even evaluate it, so no formula of Tenon's is shown.
    """
    text = f"tensor({_dtypes.describe(port.dtype).onnx_name})"
    if port.key_dtype is not None:
        text = f"map({_dtypes.describe(port.key_dtype).onnx_name},{text})"
    if port.kind == "sequence":
        text = f"seq({text})"
    inferred = port.shape or ()
    if declared is None or len(declared) != len(inferred):
        declared = [None] * len(inferred)
    shape = [
        own if isinstance(own, int) or (given is None and own in names) else given
        for own, given in zip(inferred, declared, strict=True)
    ]
    return NodeArg(port.name, f"optional({text})" if port.optional else text, shape)
