"""Pools, normalizations, convolutions and matrix products."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bench.rows.operators.case import (
    Case,
    case,
    floats,
    integers,
    reals,
    weights,
)


def pools_and_norms() -> Iterator[Case]:
    for op, window, stride, pad in (
        ("Max", 3, 2, 1),
        ("Max", 2, 2, 0),
        ("Max", 13, 1, 6),
        ("Average", 3, 1, 1),
        ("Average", 31, 1, 15),
        ("Average", 8, 8, 0),
    ):
        attributes = f"kernel_shape={[window] * 2}, strides={[stride] * 2}, pads={[pad] * 4}"
        yield case(
            f"{op}Pool {window}/{stride}",
            f"y = {op}Pool<{attributes}>(x)",
            x=reals("1,64,n,w"),
            n=40,
            w=64,
        )
    yield case(
        "MaxPool indices",
        "y, y2 = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)",
        x=reals("1,64,n,w"),
        n=64,
        w=64,
    )
    yield case(
        "MaxPool 3-D",
        "y = MaxPool<kernel_shape=[2,2,2], strides=[2,2,2]>(x)",
        x=reals("1,32,n,w,w"),
        n=16,
        w=32,
    )
    yield case(
        "AveragePool 1-D", "y = AveragePool<kernel_shape=[25]>(x)", x=reals("1,7,n"), n=10_000
    )
    yield case("GlobalAveragePool", "y = GlobalAveragePool(x)", x=reals("n,2048,w,w"), n=4, w=7)
    yield case("GlobalMaxPool", "y = GlobalMaxPool(x)", x=reals("n,64,w,w"), n=2, w=56)
    gains = {"g": weights(64), "b": weights(64, seed=1)}
    yield case(
        "LayerNormalization", "y = LayerNormalization(x, g, b)", x=reals("n,64"), n=5000, **gains
    )
    yield case(
        "InstanceNormalization",
        "y = InstanceNormalization(x, g, b)",
        x=reals("1,64,n,w"),
        n=64,
        w=128,
        **gains,
    )
    yield case(
        "GroupNormalization",
        "y = GroupNormalization<num_groups=8>(x, g, b)",
        x=reals("1,64,n,w"),
        n=64,
        w=128,
        **gains,
    )
    yield case(
        "BatchNormalization",
        "y = BatchNormalization(x, g, b, b, v)",
        x=reals("n,64,w,w"),
        v=floats([2] * 64),
        n=32,
        w=14,
        **gains,
    )
    yield case(
        "LpNormalization", "y = LpNormalization<axis=1>(x)", x=reals("1,256,n,w"), n=30, w=80
    )
    yield case("LRN", "y = LRN<size=5>(x)", x=reals("1,96,n,w"), n=27, w=55)


def convolutions() -> Iterator[Case]:
    # The input's channels, the shape of the filters, and other attributes.
    for name, channels, shape, more in [
        ("stem 7x7/2", 3, (64, 3, 7, 7), "strides=[2,2]"),
        ("3 to 3", 3, (3, 3, 3, 3), ""),
        ("1 to 1, 5x5", 1, (1, 1, 5, 5), ""),
        ("64 to 3", 64, (3, 64, 3, 3), ""),
        ("64 to 1, 1x1", 64, (1, 64, 1, 1), ""),
        ("4 to 4, 1x1", 4, (4, 4, 1, 1), ""),
        ("64 to 64, 1x1", 64, (64, 64, 1, 1), ""),
        ("64 to 64", 64, (64, 64, 3, 3), ""),
        ("32 groups of 4", 128, (128, 4, 3, 3), "group=32"),
        ("2 groups of 64", 128, (256, 64, 3, 3), "group=2"),
        ("48 to 64, 5x5", 48, (64, 48, 5, 5), ""),
        ("dilated", 64, (64, 64, 3, 3), "dilations=[6,6]"),
        ("depthwise 3x3", 96, (96, 1, 3, 3), "group=96"),
        ("depthwise 7x7", 96, (96, 1, 7, 7), "group=96"),
        ("depthwise 31x31", 32, (32, 1, 31, 31), "group=32"),
        ("depthwise RGB 11x11", 3, (3, 1, 11, 11), "group=3"),
        ("multiplier 2", 32, (64, 1, 3, 3), "group=32"),
    ]:
        attributes = ", ".join(filter(None, [f"pads={[shape[2] // 2] * 4}", more]))
        yield case(
            f"Conv {name}",
            f"y = Conv<{attributes}>(x, k)",
            x=reals(f"1,{channels},n,w"),
            k=weights(*shape),
            n=56,
            w=56 if channels > 4 else 640,
        )
    yield case(
        "Conv 1-D, 11 taps",
        "y = Conv<pads=[15,15], dilations=[3]>(x, k)",
        x=reals("1,64,n"),
        k=weights(64, 64, 11),
        n=4000,
    )
    yield case("Conv 1-D FIR", "y = Conv(x, k)", x=reals("1,1,n"), k=weights(1, 1, 127), n=48_000)
    yield case(
        "Conv 1-D depthwise",
        "y = Conv<group=256, pads=[15,15]>(x, k)",
        x=reals("1,256,n"),
        k=weights(256, 1, 31),
        n=500,
    )
    yield case(
        "Conv 3-D",
        "y = Conv<pads=[1,1,1,1,1,1]>(x, k)",
        x=reals("1,16,n,w,w"),
        k=weights(16, 16, 3, 3, 3),
        n=8,
        w=32,
    )
    yield case(
        "Conv run-time filters",
        "y = Conv<group=64>(x, k)",
        x=reals("1,64,n,w"),
        k=reals("64,1,5,5"),
        n=31,
        w=31,
    )
    yield case(
        "ConvTranspose 4x4/2",
        "y = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(x, k)",
        x=reals("1,64,n,w"),
        k=weights(64, 32, 4, 4),
        n=32,
        w=32,
    )
    yield case(
        "ConvTranspose depthwise",
        "y = ConvTranspose<strides=[2,2], group=64>(x, k)",
        x=reals("1,64,n,w"),
        k=weights(64, 1, 4, 4),
        n=32,
        w=32,
    )
    yield case(
        "ConvTranspose overlap-add",
        "y = ConvTranspose<strides=[256]>(x, k)",
        x=reals("1,514,n"),
        k=weights(514, 1, 1024),
        n=100,
    )


def products() -> Iterator[Case]:
    product = "y = MatMul(a, b)"
    yield case("MatMul n,3 x 3,3", product, a=reals("n,3"), b=weights(3, 3), n=100_000)
    yield case("MatMul n,64 x 64,1", product, a=reals("n,64"), b=weights(64, 1), n=10_000)
    yield case("MatMul huge K", product, a=reals("8,n"), b=reals("n,8"), n=50_000)
    yield case("MatMul dot", product, a=reals("n"), b=reals("n"), n=500_000)
    yield case("MatMul batched 4x4", product, a=reals("n,4,4"), b=reals("n,4,4"), n=10_000)
    yield case(
        "MatMul batched 3x3 by vector", product, a=reals("n,3,3"), b=reals("n,3,1"), n=20_000
    )
    yield case("MatMul matrix by vector", product, a=reals("n,k"), b=reals("k"), n=2000, k=384)
    yield case(
        "MatMul matrix by column", product, a=reals("n,k"), b=reals("k,m"), n=2000, k=384, m=1
    )
    yield case("MatMul row by matrix", product, a=reals("m,k"), b=reals("k,n"), n=1024, k=1024, m=1)
    yield case(
        "Gemm query by corpus",
        "y = Gemm<transB=1>(a, b)",
        a=reals("m,384"),
        b=reals("n,384"),
        n=2000,
        m=1,
    )
    yield case("Gemm Gram", "y = Gemm<transA=1>(a, a)", a=reals("n,64"), n=5000)
    for dtype in np.float64, np.float16:
        yield case(
            f"MatMul {dtype.__name__}",
            product,
            a=reals("n,512", dtype=dtype),
            b=weights(512, 512, dtype=dtype),
            n=64,
        )
    yield case(
        "MatMul int32",
        product,
        a=integers("n,256", dtype=np.int32),
        b=integers("256,256", dtype=np.int32),
        n=64,
    )
    yield case(
        "Einsum attention",
        'y = Einsum<equation="bqhd,bkhd->bhqk">(a, b)',
        a=reals("1,n,8,64"),
        b=reals("1,k,8,64"),
        n=64,
        k=256,
    )
    yield case(
        "Einsum row dots",
        'y = Einsum<equation="nd,nd->n">(a, b)',
        a=reals("n,128"),
        b=reals("n,128"),
        n=4000,
    )
    yield case(
        "Einsum bilinear",
        'y = Einsum<equation="ni,oij,nj->no">(a, k, b)',
        a=reals("n,64"),
        k=weights(16, 64, 64),
        b=reals("n,64"),
        n=200,
    )
    yield case(
        "Einsum outer first", 'y = Einsum<equation="nd,md,me->ne">(a, a, a)', a=reals("n,32"), n=300
    )
    yield case("Det 3x3", "y = Det(x)", x=reals("n,3,3"), n=10_000)
