"""Operators that index, move or resample elements."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bench.rows.operators.case import (
    Case,
    boxes,
    case,
    floats,
    integers,
    mask,
    pixels,
    reals,
    weights,
)


def indexing() -> Iterator[Case]:
    yield case(
        "Gather rows", "y = Gather(t, i)", t=weights(30_000, 384), i=integers("n", 30_000), n=1000
    )
    yield case(
        "Gather columns",
        "y = Gather<axis=1>(x, i)",
        x=reals("n,1000"),
        i=integers("m", 1000),
        n=500,
        m=300,
    )
    yield case(
        "Gather scalars",
        "y = Gather(x, i)",
        x=reals("m"),
        i=integers("n", "m"),
        n=200_000,
        m=50_000,
    )
    yield case("GatherND", "y = GatherND(x, i)", x=reals("100,100,32"), i=integers("n,2"), n=10_000)
    yield case(
        "GatherElements",
        "y = GatherElements<axis=1>(x, i)",
        x=reals("n,1000"),
        i=integers("n,m", 1000),
        n=500,
        m=300,
    )
    yield case(
        "ScatterND rows",
        "y = ScatterND(x, i, u)",
        x=reals("n,256"),
        i=np.arange(64)[:, None],
        u=reals("64,256"),
        n=2000,
    )
    yield case(
        "ScatterND add",
        'y = ScatterND<reduction="add">(x, i, u)',
        x=reals("100,100"),
        i=integers("n,2"),
        u=reals("n"),
        n=100_000,
    )
    yield case(
        "ScatterElements max",
        'y = ScatterElements<reduction="max">(x, i, u)',
        x=reals("1000,64"),
        i=integers("n,64", 1000),
        u=reals("n,64"),
        n=3000,
    )
    yield case(
        "OneHot",
        "y = OneHot(i, depth, v)",
        i=integers("n", 1000),
        depth=[1000],
        v=floats([0, 1]),
        n=500,
    )
    yield case("Trilu", "y = Trilu(x)", x=reals("n,a,a"), n=2, a=512)
    yield case(
        "Where", "y = Where(c, x, z)", c=mask("n,1000"), x=reals("n,1000"), z=floats(0), n=500
    )


def movement() -> Iterator[Case]:
    yield case("Identity", "y = Identity(x)", x=reals("n"), n=1_000_000)
    yield case("Tile outer", "y = Tile(x, r)", x=reals("n,w"), r=[8, 1], n=100, w=768)
    yield case("Tile inner", "y = Tile(x, r)", x=reals("n,w"), r=[1, 8], n=100, w=768)
    yield case("Expand", "y = Expand(x, s)", x=reals("n,1,w"), s=[1, 8, 1], n=100, w=768)
    for mode in "constant", "reflect", "edge", "wrap":
        yield case(
            f"Pad {mode}",
            f'y = Pad<mode="{mode}">(x, p)',
            x=reals("1,32,n,w"),
            p=[0, 0, 3, 3] * 2,
            n=64,
            w=256,
        )
    for axis, count, axes in (0, 64, "n,16"), (1, 64, "n,16"), (1, 200, "n,1"), (1, 3, "n,1"):
        parts = {f"x{i}": reals(axes) for i in range(count)}
        yield case(
            f"Concat {count} of {axes} axis {axis}",
            f"y = Concat<axis={axis}>({','.join(parts)})",
            n=500 if count > 3 else 100_000,
            **parts,
        )
    yield case("Split 3", "y, y2, y3 = Split<axis=1, num_outputs=3>(x)", x=reals("n,2304"), n=200)
    yield case(
        "Slice step 2",
        "y = Slice(x, s, e, a, t)",
        x=reals("1,3,n,w"),
        s=[0, 0],
        e=[2**62] * 2,
        a=[2, 3],
        t=[2, 2],
        n=640,
        w=640,
    )
    yield case(
        "Slice reversed",
        "y = Slice(x, s, e, a, t)",
        x=reals("n,w"),
        s=[-1],
        e=[-(2**62)],
        a=[1],
        t=[-1],
        n=500,
        w=1000,
    )
    yield case("Transpose 2-D", "y = Transpose(x)", x=reals("n,w"), n=512, w=1024)
    yield case(
        "Transpose to NHWC", "y = Transpose<perm=[0,2,3,1]>(x)", x=reals("1,3,n,w"), n=224, w=640
    )
    yield case(
        "Transpose to NCHW", "y = Transpose<perm=[0,3,1,2]>(x)", x=reals("1,n,w,3"), n=224, w=640
    )
    yield case("Transpose uint8", "y = Transpose<perm=[2,0,1]>(x)", x=pixels("n,w,3"), n=480, w=640)
    yield case("Transpose heads", "y = Transpose<perm=[0,2,1,3]>(x)", x=reals("1,n,12,64"), n=512)
    yield case(
        "DepthToSpace",
        'y = DepthToSpace<blocksize=2, mode="CRD">(x)',
        x=reals("1,64,n,w"),
        n=64,
        w=128,
    )
    yield case(
        "SpaceToDepth", "y = SpaceToDepth<blocksize=2>(x)", x=reals("1,16,n,w"), n=128, w=256
    )


def resampling() -> Iterator[Case]:
    for mode in "nearest", "linear", "cubic":
        yield case(
            f"Resize {mode} x2",
            f'y = Resize<mode="{mode}">(x, , s)',
            x=reals("1,32,n,w"),
            s=floats([1, 1, 2, 2]),
            n=40,
            w=80,
        )
        yield case(
            f"Resize {mode} to 224",
            f'y = Resize<mode="{mode}">(x, , , s)',
            x=reals("1,3,n,w"),
            s=[1, 3, 224, 224],
            n=480,
            w=641,
        )
        yield case(
            f"GridSample {mode}",
            f'y = GridSample<mode="{mode}">(x, g)',
            x=reals("1,32,h,w"),
            g=reals("1,n,w,2"),
            n=32,
            h=128,
            w=128,
        )
    for mode in "linear", "cubic":
        yield case(
            f"Resize {mode} antialias",
            f'y = Resize<mode="{mode}", antialias=1>(x, , , s)',
            x=reals("1,3,n,w"),
            s=[1, 3, 224, 224],
            n=480,
            w=640,
        )
    yield case(
        "Resize uint8 NHWC",
        'y = Resize<mode="linear">(x, , , s)',
        x=pixels("1,n,w,3"),
        s=[1, 224, 224, 3],
        n=480,
        w=640,
    )
    yield case(
        "Resize uint8 antialias",
        'y = Resize<mode="linear", antialias=1>(x, , , s)',
        x=pixels("1,n,w,3"),
        s=[1, 224, 224, 3],
        n=480,
        w=640,
    )
    yield case(
        "Resize trilinear",
        'y = Resize<mode="linear">(x, , s)',
        x=reals("1,8,n,h,h"),
        s=floats([1, 1, 2, 2, 2]),
        n=8,
        h=32,
    )
    bins = "output_height=7, output_width=7, spatial_scale=0.25"
    for ratio in 2, 0:
        yield case(
            f"RoiAlign sampling {ratio}",
            f"y = RoiAlign<{bins}, sampling_ratio={ratio}>(x, r, b)",
            x=reals("1,64,h,h"),
            r=boxes("n,4"),
            b=integers("n", 1),
            n=50,
            h=168,
        )
    yield case(
        "RoiAlign one large region",
        f"y = RoiAlign<{bins}>(x, r, b)",
        x=reals("1,16,h,h"),
        r=boxes("n,4", largest=660),
        b=integers("n", 1),
        n=20,
        h=168,
    )
