"""The operators beyond today's ONNX that quantizers, optimizers and converters write."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bench.rows.operators.case import (
    Case,
    case,
    floats,
    integers,
    microsoft,
    pixels,
    reals,
    size,
    texts,
    weights,
)


def steps(*shape: int) -> Any:
    """Weights of 7 bits, on which ONNX Runtime's sums do not saturate."""
    return np.random.default_rng(0).integers(-63, 64, shape, np.int8)


def quantized() -> Iterator[Case]:
    for batch, hidden in (1, 256), (32, 64):
        yield microsoft(
            f"DynamicQuantizeLSTM batch {batch}",
            f'DynamicQuantizeLSTM<hidden_size={hidden}, direction="bidirectional">'
            "(x, w, r, , , , , , s, z, s, z)",
            x=reals("n,b,64"),
            w=steps(2, 64, 4 * hidden),
            r=steps(2, hidden, 4 * hidden),
            s=floats([0.002, 0.002]),
            z=np.zeros(2, np.int8),
            n=50,
            b=batch,
        )
    for rows in 1, 32:
        yield microsoft(
            f"MatMulBnb4, {rows} rows",
            "MatMulBnb4<K=1024, N=1024, block_size=64, quant_type=1>(x, w, s)",
            x=reals("n,1024"),
            w=np.random.default_rng(0).integers(0, 256, 1024 * 512, np.uint8),
            s=abs(weights(1024 * 16)),
            n=rows,
        )
    yield microsoft(
        "QLinearConv channels last",
        "QLinearConv<channels_last=1, pads=[1,1,1,1]>(x, s, z, w, s, wz, ys, z)",
        x=pixels("n,28,28,64"),
        w=steps(64, 64, 3, 3),
        s=floats(1 / 64),
        ys=floats(0.5),
        z=np.uint8(128),
        wz=np.int8(0),
        n=1,
    )
    yield microsoft(
        "NhwcMaxPool",
        "NhwcMaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)",
        x=pixels("n,112,112,64"),
        n=1,
    )
    yield microsoft(
        "MatMulInteger16",
        "MatMulInteger16(x, w)",
        x=integers("n,256", 1000, np.int16),
        w=steps(256, 256).astype(np.int16),
        n=32,
    )


def from_scikit_learn() -> Iterator[Case]:
    usual = 'mark=0, mincharnum=1, pad_value="#"'
    rules = {"pattern": 'tokenexp="[a-zA-Z0-9_]+"', "separators": 'separators=[" ", "[.]", ","]'}
    for name, rule in rules.items():
        yield microsoft(
            f"Tokenizer {name}", f"Tokenizer<{usual}, {rule}>(x)", x=texts("n", 40), n=20
        )
    for features in 8, 64:
        yield microsoft(
            f"CDist {features} features",
            'CDist<metric="euclidean">(x, w)',
            x=reals(f"n,{features}"),
            w=weights(2000, features),
            n=20,
        )
    yield microsoft("MurmurHash3 strings", "MurmurHash3(x)", x=texts("n"), n=5000)
    yield microsoft("MurmurHash3 integers", "MurmurHash3(x)", x=integers("n", 10**6), n=20_000)


def from_other_converters() -> Iterator[Case]:
    for side, count in (3, 1000), (64, 4):
        yield case(
            f"Inverse {side}",
            "m = Add(x, diagonal) y = com.microsoft.Inverse(m)",
            x=reals(f"n,{side},{side}"),
            diagonal=floats(np.eye(side) * (side + 1)),
            n=count,
        )
    for channels, side in (3, 64), (64, 14):
        yield microsoft(
            f"CropAndResize {channels} channels",
            "CropAndResize(x, r, b, size)",
            x=reals(f"1,{channels},h,h"),
            r=reals("n,4", 0, 1),
            b=integers("n", 1, np.int32),
            size=np.array([side, side], np.int32),
            n=20,
            h=100,
        )
    yield microsoft(
        "ConvTransposeWithDynamicPads",
        "ConvTransposeWithDynamicPads<strides=[2,2]>(x, w, pads)",
        x=reals("n,32,28,28"),
        w=weights(32, 32, 4, 4),
        pads=integers("4", 2),
        n=1,
    )
    matrix = reals("n,256")
    yield microsoft("DynamicTimeWarping", "DynamicTimeWarping(x)", x=matrix, n=50)
    yield microsoft("UnfoldTensor", "UnfoldTensor<size=7>(x)", x=matrix, n=100)
    yield microsoft("ExpandDims", "ExpandDims(x, axis)", x=matrix, axis=np.int32(1), n=200)
    yield microsoft(
        "TransposeMatMul", "TransposeMatMul<transB=1>(x, w)", x=matrix, w=weights(256, 256), n=32
    )


def twins() -> Iterator[Case]:
    """Those that share the code of a standard operator."""
    matrix = reals("n,256")
    yield microsoft("Microsoft's Pad", "Pad(x, pads)", x=matrix, pads=[1, 1, 1, 1], n=200)
    yield microsoft("Microsoft's Trilu", "Trilu(x)", x=matrix, n=200)
    yield microsoft("Microsoft's Unique", "Unique(x)", "y, y2, y3", x=reals("n"), n=10_000)
    yield microsoft(
        "Microsoft's GatherND",
        "GatherND(w, x)",
        x=integers("n,2", 256),
        w=weights(256, 256),
        n=10_000,
    )
    yield microsoft(
        "Microsoft's GridSample",
        "GridSample(x, g)",
        x=reals("n,16,32,32"),
        g=reals("n,32,32,2"),
        n=2,
    )
    yield microsoft(
        "Microsoft's Range", "Range(start, x)", start=np.int64(0), x=size("n"), n=20_000
    )


def retired() -> Iterator[Case]:
    for call in (
        "Affine<alpha=0.5, beta=1.0>",
        "ScaledTanh<alpha=0.5, beta=2.0>",
        "ParametricSoftplus<alpha=0.5, beta=2.0>",
        "Scale<scale=0.5>",
        "ImageScaler<scale=0.5, bias=[1.0, 2.0, 3.0]>",
        "MeanVarianceNormalization<across_channels=0, normalize_variance=1>",
        "Crop<border=[8, 8, 8, 8]>",
    ):
        name = f"Retired {call.partition('<')[0]}"
        yield replace(case(name, f"y = {call}(x)", x=reals("n,3,h,h"), n=1, h=224), opset=7)
    body, x = "y = DynamicSlice(x, start, end)", reals("n,256")
    yield replace(
        case("Retired DynamicSlice", body, x=x, start=[1, 1], end=[-1, -1], n=200), opset=9
    )
