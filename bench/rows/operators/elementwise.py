"""Arithmetic, functions and casts."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from onnx import helper

from bench.rows.operators.case import (
    Case,
    Input,
    case,
    floats,
    integers,
    pixels,
    reals,
    weights,
)


def elementwise() -> Iterator[Case]:
    yield case("Add uint8", "y = Add(a, b)", a=pixels("n"), b=pixels("n"), n=1_000_000)
    yield case("Add rows of 3", "y = Add(a, b)", a=reals("n,3"), b=weights(3), n=200_000)
    yield case("Add float16", "y = Add(a, a)", a=reals("n", dtype=np.float16), n=500_000)
    for op in "Mul", "Div", "Mod":
        yield case(
            f"{op} int64",
            f"y = {op}(a, b)",
            a=integers("n", 10**9),
            b=Input("", np.int64, lambda *_: 977),
            n=200_000,
        )
    yield case("Pow", "y = Pow(a, b)", a=reals("n", 0, 9), b=floats(2.2), n=200_000)
    yield case("Pow 0.5", "y = Pow(a, b)", a=reals("n", 0, 9), b=floats(0.5), n=200_000)
    yield case(
        "Mod float", "y = Mod<fmod=1>(a, b)", a=reals("n", 0, 1000), b=floats(6.28), n=200_000
    )
    for op in "Sin", "Atan", "Log", "Sigmoid", "Softplus", "Erf":
        yield case(op, f"y = {op}(x)", x=reals("n", 0.1, 9), n=200_000)
    for source, target in (
        (np.uint8, 1),
        (np.float32, 2),
        (np.float32, 7),
        (np.float32, 10),
        (np.int64, 1),
        (np.float16, 1),
        (np.float64, 10),
    ):
        yield case(
            f"Cast {source.__name__} to {helper.tensor_dtype_to_np_dtype(target)}",
            f"y = Cast<to={target}>(x)",
            x=reals("n", 0, 200, source),
            n=500_000,
        )
