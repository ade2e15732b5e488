"""A small transformer over a padded batch, in the ways that exporters spell one."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import numpy_helper

from tests.support.command import Array

WIDTH, HEADS, WORDS = 64, 2, 50
CONSTANTS = f"""<float one = {{1}}, float zero = {{0}}, float scale = {{0.177}},
    float mild = {{-6}}, float tiny = {{1e-9}},
    float old = {{-10000}}, float lowest = {{-3.4028234663852886e38}},
    float endless = {{-inf}}, int64 i0 = {{0}}, int64 i1 = {{1}}, int64 last = {{-1}},
    int64 reach = {{3}}, int64[1] a1 = {{1}}, int64[1] a2 = {{2}}, int64[2] a12 = {{1, 2}},
    int64[4] split = {{0, 0, {HEADS}, {WIDTH // HEADS}}}, int64[3] joined = {{0, 0, {WIDTH}}}>"""
MASKS = """wide = Unsqueeze(mask, a12) shown = Cast<to=9>(wide) weight = Cast<to=1>(wide)
    hidden = Sub(one, weight) size = Shape(mask) n = Gather(size, i1) at = Range(i0, n, i1)
    down = Unsqueeze(at, a1) gap = Sub(down, at) before = GreaterOrEqual(gap, i0)
    far = Abs(gap) near = Less(far, reach) causal = And(shown, before) window = And(shown, near)
    real = Cast<to=1>(mask)"""
SPLIT = """q4# = Reshape(q#, split) k4# = Reshape(k#, split) v4# = Reshape(v#, split)
    qh# = Transpose<perm=[0,2,1,3]>(q4#) kh# = Transpose<perm=[0,2,3,1]>(k4#)
    vh# = Transpose<perm=[0,2,1,3]>(v4#) dot# = MatMul(qh#, kh#) s# = Mul(dot#, scale)"""
JOIN = """ah# = MatMul(p#, vh#) a4# = Transpose<perm=[0,2,1,3]>(ah#) a# = Reshape(a4#, joined)"""
ADDED = "t# = Add(s#, b#) p# = Softmax(t#)"


def spelled(softmax: str) -> str:
    return f"{SPLIT} {softmax} {JOIN}"


# From q#, k# and v# to a#.
ATTENTION = {
    "-10000": spelled(f"b# = Mul(hidden, old) {ADDED}"),
    "lowest": spelled(f"b# = Mul(hidden, lowest) {ADDED}"),
    "chosen penalty": spelled(f"b# = Where(shown, zero, lowest) {ADDED}"),
    "filled": spelled("t# = Where(shown, s#, lowest) p# = Softmax(t#)"),
    "guarded infinity": spelled(
        """b# = Where(shown, zero, endless) t# = Add(s#, b#) raw# = Softmax(t#)
        bad# = IsNaN(raw#) p# = Where(bad#, zero, raw#)"""
    ),
    "causal": spelled(f"b# = Where(causal, zero, lowest) {ADDED}"),
    "window": spelled(f"b# = Where(window, zero, lowest) {ADDED}"),
    "mild": spelled(f"b# = Mul(hidden, mild) {ADDED}"),
    "fused": f"""keys# = Cast<to=6>(mask)
        a# = com.microsoft.MultiHeadAttention<num_heads={HEADS}>(q#, k#, v#, , keys#)""",
}
# From h to y.
HEADS_OF_MODEL = {
    "first": "y = Gather<axis=1>(h, i0)",
    "last": "y = Gather<axis=1>(h, last)",
    "mean": """column = Unsqueeze(real, a2) kept = Mul(h, column)
        total = ReduceSum<keepdims=0>(kept, a1) count = ReduceSum(real, a1)
        safe = Max(count, tiny) y = Div(total, safe)""",
    "largest": """is_real = Cast<to=9>(mask) column = Unsqueeze(is_real, a2)
        kept = Where(column, h, old) y = ReduceMax<keepdims=0>(kept, a1)""",
    "product": "row = Unsqueeze(real, a1) y = MatMul(row, h)",
    "mean of all": "y = ReduceMean<keepdims=0>(h, a1)",
    "tokens": "y = Identity(h)",
}


def dense(kind: str, x: str, name: str, weights: dict[str, Array], matrix: Array) -> str:
    w = f"w_{name}"
    if kind == "float":
        weights[w] = matrix
        return f"{name} = MatMul({x}, {w})"
    if kind == "int8":
        weights[w] = np.round(matrix * 128).clip(-64, 63).astype(np.int8)
        weights[f"{w}s"] = np.array(1 / 128, np.float32)
        return f"""{name}_q, {name}_s, {name}_z = DynamicQuantizeLinear({x})
            {name}_i = MatMulInteger({name}_q, {w}, {name}_z) {name}_f = Cast<to=1>({name}_i)
            {name}_m = Mul({name}_s, {w}s) {name} = Mul({name}_f, {name}_m)"""
    depth, columns = matrix.shape
    nibbles = (np.round(matrix.T * 24).clip(-8, 7) + 8).astype(np.uint8)
    weights[w] = (nibbles[:, ::2] | nibbles[:, 1::2] << 4).reshape(columns, -1, 16)
    weights[f"{w}s"] = np.full(columns * depth // 32, 1 / 24, np.float32)
    sizes = f"K={depth}, N={columns}, bits=4, block_size=32"
    return f"{name} = com.microsoft.MatMulNBits<{sizes}>({x}, {w}, {w}s)"


def encoder(
    attention: str = "lowest",
    head: str = "mean",
    products: str = "float",
    shape: str = "batch, tokens",
    outputs: str = "y",
) -> onnx.ModelProto:
    """Of `ids` and `mask`. The last layer's tokens are `h`."""
    random = np.random.default_rng(0)
    weights = {"words": random.standard_normal((WORDS, WIDTH), np.float32)}
    weights["gain"] = random.uniform(0.5, 1.5, WIDTH).astype(np.float32)

    def product(x: str, name: str, depth: int = WIDTH, columns: int = WIDTH) -> str:
        matrix = random.standard_normal((depth, columns), np.float32) / np.float32(depth**0.5)
        return dense(products, x, name, weights, matrix)

    nodes = [MASKS, "e = Gather(words, ids) x0 = LayerNormalization(e, gain)"]
    for k in range(2):
        nodes += [product(f"x{k}", f"{name}{k}_") for name in "qkv"]
        nodes += [
            ATTENTION[attention].replace("#", f"{k}_"),
            f"r{k} = Add(x{k}, a{k}_) m{k} = LayerNormalization(r{k}, gain)",
            product(f"m{k}", f"up{k}", columns=4 * WIDTH),
            f"act{k} = Relu(up{k})",
            product(f"act{k}", f"low{k}", depth=4 * WIDTH),
            f"sum{k} = Add(m{k}, low{k}) x{k + 1} = LayerNormalization(sum{k}, gain)",
        ]
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        main (int64[{shape}] ids, int64[{shape}] mask) => ({outputs}) {CONSTANTS}
        {{ {" ".join(nodes)} h = Identity(x2) {HEADS_OF_MODEL[head]} }}"""
    )
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model


def batch_of(mask: Array) -> dict[str, Array]:
    ids = np.random.default_rng(1).integers(0, WORDS, mask.shape)
    return {"ids": ids, "mask": mask.astype(np.int64)}


def ragged(*lengths: int) -> Array:
    return np.arange(max(lengths)) < np.array(lengths)[:, None]
