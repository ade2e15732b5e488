"""Operators that reduce or select."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bench.rows.operators.case import (
    Case,
    Input,
    boxes,
    case,
    floats,
    integers,
    mask,
    reals,
)


def reductions() -> Iterator[Case]:
    for op in "Sum", "Max", "Mean", "L2", "LogSumExp":
        for axes in [0], [1], [2], [0, 1, 2]:
            yield case(
                f"Reduce{op} {axes}",
                f"y = Reduce{op}(x, axes)",
                x=reals("n,a,b"),
                axes=axes,
                n=40,
                a=100,
                b=129,
            )
    for op in "Min", "Prod", "L1", "SumSquare", "LogSum":
        yield case(
            f"Reduce{op} [0,2]",
            f"y = Reduce{op}(x, axes)",
            x=reals("n,a,b", 0.999, 1.001),
            axes=[0, 2],
            n=40,
            a=100,
            b=129,
        )
    yield case("ReduceSum rows of 3", "y = ReduceSum(x, axes)", x=reals("n,3"), axes=[1], n=200_000)
    yield case(
        "ReduceSum rows of c=3", "y = ReduceSum(x, axes)", x=reals("n,c"), axes=[1], n=200_000, c=3
    )
    yield case(
        "ReduceSum columns of 3", "y = ReduceSum(x, axes)", x=reals("n,3"), axes=[0], n=200_000
    )
    yield case(
        "ReduceSum columns of 1024", "y = ReduceSum(x, axes)", x=reals("n,1024"), axes=[0], n=1000
    )
    yield case("ReduceMax int64", "y = ReduceMax(x, axes)", x=integers("n,512"), axes=[1], n=1000)
    yield case("ArgMax 150k", "y = ArgMax<axis=1>(x)", x=reals("n,v"), n=2, v=151_936)
    yield case("ArgMax channels", "y = ArgMax<axis=1>(x)", x=reals("1,21,n,w"), n=100, w=512)
    yield case("ArgMax rows of 80", "y = ArgMax<axis=1>(x)", x=reals("n,80"), n=8400)
    for op in "Softmax", "LogSoftmax":
        yield case(f"{op} 150k", f"y = {op}(x)", x=reals("n,v", -9, 9), n=2, v=151_936)
        yield case(f"{op} channels", f"y = {op}<axis=1>(x)", x=reals("1,21,n,w"), n=50, w=512)
        yield case(f"{op} axis 0", f"y = {op}<axis=0>(x)", x=reals("n,w"), n=500, w=1024)
        yield case(f"{op} rows of 2", f"y = {op}(x)", x=reals("n,2"), n=100_000)
    yield case("CumSum last", "y = CumSum(x, axis)", x=reals("8,n"), axis=np.int64(1), n=50_000)
    yield case("CumSum first", "y = CumSum(x, axis)", x=reals("n,1024"), axis=np.int64(0), n=500)
    yield case("CumSum int64", "y = CumSum(x, axis)", x=integers("n"), axis=np.int64(0), n=200_000)


def selections() -> Iterator[Case]:
    for k in 1, 5, 50, 1000:
        yield case(f"TopK {k} of 150k", "y, y2 = TopK(x, k)", x=reals("n,v"), k=[k], n=1, v=151_936)
    yield case("TopK 2 of 8", "y, y2 = TopK(x, k)", x=reals("n,8"), k=[2], n=20_000)
    yield case("TopK 20 of 1024", "y, y2 = TopK(x, k)", x=reals("n,1024"), k=[20], n=256)
    yield case("TopK axis 0", "y, y2 = TopK<axis=0>(x, k)", x=reals("n,64"), k=[10], n=4000)
    yield case(
        "TopK as sort",
        "y, y2 = TopK(x, k)",
        x=reals("n"),
        k=Input("1", np.int64, lambda _, __, sizes: [sizes["n"]]),
        n=30_000,
    )
    nms = "y = NonMaxSuppression(b, s, most, iou, least)"
    yield case(
        "NMS 80 classes",
        nms,
        b=boxes("1,n,4"),
        s=reals("1,80,n", 0, 0.26),
        most=[100],
        iou=floats([0.5]),
        least=floats([0.25]),
        n=2100,
    )
    yield case(
        "NMS top 100",
        nms,
        b=boxes("1,n,4"),
        s=reals("1,1,n", 0, 1),
        most=[100],
        iou=floats([0.5]),
        least=floats([0]),
        n=8400,
    )
    yield case(
        "NMS unlimited",
        nms,
        b=boxes("1,n,4"),
        s=reals("1,1,n", 0, 1),
        most=[2**62],
        iou=floats([0.5]),
        least=floats([0]),
        n=1000,
    )
    yield case("NonZero bool", "y = NonZero(x)", x=mask("n,1000", 0.05), n=500)
    yield case("NonZero float", "y = NonZero(x)", x=integers("n", 2, np.float32), n=200_000)
    yield case("Compress", "y = Compress<axis=0>(x, c)", x=reals("n,64"), c=mask("n"), n=10_000)
    yield case("Unique int64", "y, y2, y3, y4 = Unique(x)", x=integers("n", 1000), n=30_000)
    yield case("Unique rows", "y = Unique<axis=0>(x)", x=integers("n,2", 30), n=3000)
