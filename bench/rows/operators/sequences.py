"""Recurrences, Fourier transforms and loops."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.rows.operators.case import (
    Case,
    case,
    floats,
    reals,
    size,
    weights,
)


def signals() -> Iterator[Case]:
    for op, gates in ("LSTM", 4), ("GRU", 3):
        for batch, hidden in (1, 256), (32, 64):
            yield case(
                f"{op} batch {batch}, hidden {hidden}",
                f'y = {op}<hidden_size={hidden}, direction="bidirectional">(x, w, r)',
                x=reals("n,b,64"),
                w=weights(2, gates * hidden, 64),
                r=weights(2, gates * hidden, hidden, seed=1),
                n=50,
                b=batch,
            )
    yield case("DFT 512", "y = DFT(x)", x=reals("n,512,2"), n=20)
    yield case("DFT 400", "y = DFT<onesided=1>(x)", x=reals("n,400,1"), n=20)
    yield case("DFT 16384", "y = DFT(x)", x=reals("n,16384,2"), n=1)
    yield case("DFT of n", "y = DFT(x)", x=reals("1,n,2"), n=2048)
    for length, step in (400, 160), (4096, 1024):
        yield case(
            f"STFT {length}",
            "y = STFT(x, step, window)",
            x=reals("1,n,1"),
            step=np.int64(step),
            window=floats(np.hanning(length)),
            n=32_000,
        )


def loop(
    name: str,
    state: str,
    step: str,
    scans: str = "",
    start: str = "x",
    after: str = "y = Identity(end)",
    **named: Any,
) -> Case:
    """A Loop of n trips, whose `step` makes `next` from `last`, both of the type `state`."""
    signature = f"(int64 i, bool go, {state} last) => (bool more, {state} next{scans})"
    body = f"b {signature} {{ more = Identity(go) {step} }}"
    before = "empty = SequenceEmpty()" if start == "empty" else ""
    outputs = "end, y2" if scans else "end"
    nodes = f"{before} {outputs} = Loop<body={body}>(trips, , {start}) {after}"
    return case(name, nodes, trips=size("n"), **named)


def loops() -> Iterator[Case]:
    yield loop(
        "Loop with scan output",
        "float[64]",
        "next = Tanh(last) each = Neg(next)",
        ", float[64] each",
        x=reals("64"),
        n=10_000,
    )
    yield loop(
        "Loop appending on axis 0",
        "float[?,256]",
        "next = Concat<axis=0>(last, x)",
        x=reals("1,256"),
        n=300,
    )
    yield loop(
        "Loop appending on axis 1",
        "float[1,?]",
        "next = Concat<axis=1>(last, x)",
        x=reals("1,256"),
        n=300,
    )
    yield loop(
        "Loop updating a row",
        "float[?,256]",
        "at = Reshape(i, one) next = ScatterND(last, at, u)",
        x=reals("n,256"),
        u=reals("1,256"),
        one=[1, 1],
        n=300,
    )
    stack = "y = ConcatFromSequence<axis=0>(end)"
    yield loop(
        "Loop with SequenceInsert",
        "seq(float[1,256])",
        "next = SequenceInsert(last, x)",
        start="empty",
        after=stack,
        x=reals("1,256"),
        n=300,
    )
    yield loop(
        "Loop inserting in front",
        "seq(float[1,256])",
        "next = SequenceInsert(last, x, at)",
        start="empty",
        after=stack,
        x=reals("1,256"),
        at=np.int64(0),
        n=300,
    )
    yield case(
        "SplitToSequence and back",
        "s = SplitToSequence(x) y = ConcatFromSequence<axis=1>(s)",
        x=reals("n,256"),
        n=500,
    )
