"""The products that random graphs do not reach, against unmapped pages on each x86-64 target.

Other tests hold their results against numpy; fenced_run.c says what is shown here.
"""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

from tests.support.command import BUILD
from tests.support.one_node import integers, noise

FEATURES = Path("/proc/cpuinfo").read_text().split()
TARGETS = {
    "x86-64-v2": "sse4_2",
    "x86-64-v3": "avx2",
    "x86-64-v3+vnni": "avx_vnni",
    "x86-64-v4": "avx512bw",
    "x86-64-v4+vnni": "avx512_vnni",
    "x86-64-v4+vnni+bf16": "avx512_bf16",
    "x86-64-v4+amx": "avx512_bf16",  # The rest is emulated.
}
ROWS = [f"m={m}" for m in (0, 1, 2, 3, 5, 7, 8, 9, 13, 25, 49, 193)]
MATRICES = [
    f"m={m},k={k},n={n}"
    for m, k, n in [(1, 1, 1), (2, 0, 3), (1, 67, 49), (7, 3, 17), (25, 33, 15), (9, 259, 263)]
]
HEADER = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> g'
BF16 = "--precision", "bf16"


def blocks(bits, block, depth, level, has_zeros=False):
    width, count = 53, -(-depth // block)
    weights = {
        "w": integers(np.uint8, 0, 255, width, count, block * bits // 8),
        "s": noise(width, count),
    }
    if has_zeros:
        weights["z"] = integers(np.uint8, 0, 255, width, -(-count * bits // 8))
    text = f"""(float[m,{depth}] x) => (y) {{ y = com.microsoft.MatMulNBits<K={depth}, N={width},
        bits={bits}, block_size={block}, accuracy_level={level}>(x, {", ".join(weights)}) }}"""
    return text, weights, ROWS, f"bits={bits} block={block}"


def halves(dtype, mark):
    text = "(float[m,259] x) => (y) { f = Cast<to=1>(w) y = MatMul(x, f) }"
    return text, {"w": noise(259, 203).astype(dtype)}, ROWS, mark


# A graph, its weights, its sizes, what shows that it is the kernel meant, and flags.
CASES = {
    "bytes": (
        "(uint8[m,67] x) => (y) { y = MatMulInteger(x, w) }",
        {"w": integers(np.int8, -128, 127, 67, 53)},
        ROWS,
        "grouped",
    ),
    "bytes in windows": (
        "(uint8[m,16,5,3] x) => (y) { y = ConvInteger<strides=[2,2], pads=[1,1,1,1]>(x, w) }",
        {"w": integers(np.int8, -128, 127, 19, 16, 3, 3)},
        ROWS,
        "grouped",
    ),
    "bytes in matrix registers": (
        "(uint8[m,77] x) => (y) { y = MatMulInteger(x, w) }",
        {"w": integers(np.int8, -128, 127, 77, 37)},
        ROWS,
        "grouped",
    ),
    "4 bits by floats": blocks(4, 32, 100, 0, has_zeros=True),
    "4 bits by bytes": blocks(4, 32, 100, 4),
    "4 bits by bytes, in long blocks": blocks(4, 64, 100, 4, has_zeros=True),
    "8 bits by bytes": blocks(8, 16, 37, 4, has_zeros=True),
    "2 bits by floats": blocks(2, 16, 50, 0),
    "bfloat16": (
        "(float[m,37] x) => (y) { y = MatMul(x, w) }",
        {"w": noise(37, 53)},
        ROWS,
        "grouped",
        *BF16,
    ),
    "bfloat16 in matrix registers": (
        "(float[m,63] x) => (y) { y = MatMul(x, w) }",
        {"w": noise(63, 53)},
        ROWS,
        "grouped",
        *BF16,
    ),
    "float16 panels": halves(np.float16, "f16[13, 259, 16]"),
    "bfloat16 panels": halves(bfloat16, "bf16[13, 259, 16]"),
    "packed by the tile": (
        "(float[m,k] x, float[k,n] z) => (y) { y = MatMul(x, z) }",
        {},
        MATRICES,
        "packed",
    ),
    "attention": (
        """(float[m,24] q, float[24,n] k, float[n,20] v) => (y) {
            s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v) }""",
        {},
        [*MATRICES, "m=1,n=385", "m=1,n=13001"],  # One row's keys are split.
        "chain",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_product_stays_in_its_memory(tenon, case):
    text, weights, sizes, mark, *flags = CASES[case]
    model = tenon.model(HEADER + text, weights)
    assert mark in tenon.call("compile", model, "--emit", "graph", *flags).stdout
    for target, feature in TARGETS.items():
        # A CPU without a target runs its schedules in its own instructions.
        artifact = tenon.compile(
            model, 3, "--target" if feature in FEATURES else "--tune", target, *flags
        )
        command = [BUILD / "tests/fenced_run", artifact, *sizes]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, f"{target}: {done.stderr}"
