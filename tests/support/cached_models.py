"""Small models with each kind of cache, and the inputs of their steps.

Each output present_X is the next step's past_X. `features` makes the caches as large as a test
needs them.
"""

from __future__ import annotations

import gc
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from tests.support.command import Array
from tests.support.one_node import noise

HEADER = '<ir_version: 10, opset_import: ["": 24, "com.microsoft": 1]>'
HEADS, ROOM, WINDOW, FRAMES = 2, 75, 37, 21
Feed = dict[str, Array]


@dataclass(frozen=True)
class CachedModel:
    kinds: dict[str, str]
    """Of each pair, as text IR spells it."""
    graph: str
    first_length: int = 0
    """Of the pasts, before the first step."""
    more: Callable[[int, int, int, int], Feed] = lambda batch, before, new, features: {}

    def proto(self, features: int = 24) -> onnx.ModelProto:
        return onnx.parser.parse_model(HEADER + self.graph.replace("FEATURES", str(features)))

    def pasts(self, batch: int, features: int = 24) -> Feed:
        shape = batch, HEADS, self.first_length, features
        return {f"past_{name}": np.zeros(shape, np.float32) for name in self.kinds}

    def step(self, batch: int, before: int, new: int, features: int = 24, seed: int = 0) -> Feed:
        shape = batch, HEADS, new, features
        feed = {x: noise(*shape, seed=seed + 3 * before + k) / 2 for k, x in enumerate("qkv")}
        return feed | self.more(batch, before, new, features)


def carry_over(pasts: Feed, outputs: Feed) -> Feed:
    """A merged decoder gives cross-attention's presents only once."""
    presents = {name: outputs[name.replace("past_", "present_")] for name in pasts}
    return {name: x if len(x) else pasts[name] for name, x in presents.items()}


def count_mirrors() -> int:
    """Those of runtime/caches/mirror.h, in this process."""
    gc.collect()
    lines = Path("/proc/self/maps").read_text().splitlines()
    return len({line.split()[4] for line in lines if "tenon-cache" in line})


def ports(positions: object, more: str = "", outputs: str = "") -> str:
    new, past = (f"float[batch, {HEADS}, {x}, FEATURES]" for x in ("new", positions))
    return f"""main ({new} q, {new} k, {new} v, {past} past_k, {past} past_v {more})
        => (y, present_k, present_v {outputs})"""


def attention(y: str, q: str, k: str, v: str) -> str:
    return f"""{y}_keys = Transpose<perm = [0, 1, 3, 2]>({k})
        {y}_scores = MatMul({q}, {y}_keys)
        {y}_weights = Softmax({y}_scores)
        {y} = MatMul({y}_weights, {v})"""


def each(text: str, names: str = "kv") -> str:
    return " ".join(text.replace("@", name) for name in names)


ATTENDS = attention("y", "q", "present_k", "present_v")
CROSS = f"float[batch, {HEADS}, frames, FEATURES]"
MERGED = f", {CROSS} past_ck, {CROSS} past_cv, {CROSS} states, bool[1] use_cache_branch"
MODELS = {
    "growing": CachedModel(
        dict.fromkeys("kv", "growing"),
        f"{ports('past')} {{ {each('present_@ = Concat<axis = 2>(past_@, @)')} {ATTENDS} }}",
    ),
    "group_query": CachedModel(
        dict.fromkeys("kv", "growing"),
        f"""{ports("past", ", int32[batch] last, int32 total")} <int64[3] flat = {{0, 0, -1}}> {{
        {each("@1 = Transpose<perm = [0, 2, 1, 3]>(@) @2 = Reshape(@1, flat)", "qkv")}
        y, present_k, present_v = com.microsoft.GroupQueryAttention
            <num_heads = {HEADS}, kv_num_heads = {HEADS}>
            (q2, k2, v2, past_k, past_v, last, total) }}""",
        more=lambda batch, before, new, _: {
            "last": np.full(batch, before + new - 1, np.int32),
            "total": np.array(before + new, np.int32),
        },
    ),
    # As Transformers' sliding layers have it.
    "window": CachedModel(
        dict.fromkeys("kv", "window"),
        f"""{ports("past")}
        <int64[1] start = {{-{WINDOW}}}, int64[1] end = {{{2**63 - 1}}}, int64[1] axis = {{2}}> {{
        {each("all_@ = Concat<axis = 2>(past_@, @) present_@ = Slice(all_@, start, end, axis)")}
        {attention("y", "q", "all_k", "all_v")} }}""",
    ),
    # Each row writes somewhere else, and around the end.
    "buffer": CachedModel(
        dict.fromkeys("kv", "buffer"),
        f"""{ports(ROOM, ", int64[batch] at")} {{
        {each('present_@ = TensorScatter<mode = "circular">(past_@, @, at)')} {ATTENDS} }}""",
        first_length=ROOM,
        more=lambda batch, before, new, _: {"at": (before + 2 * np.arange(batch)) % ROOM},
    ),
    # As Optimum has it, but with the cross-attention's presents in the other order.
    "merged": CachedModel(
        {"k": "growing", "v": "growing", "ck": "cross", "cv": "cross"},
        f"""{ports("past", MERGED, ", present_cv, present_ck")}
        {{ y, present_k, present_v, present_cv, present_ck = If(use_cache_branch) <
        then_branch = later () => (a2, a_k, a_v, a_cv, a_ck) {{
            {each("a_@ = Concat<axis = 2>(past_@, @)")}
            {each(f"a_c@ = Constant<value = float[0, {HEADS}, 1, FEATURES] {{}}>()")}
            {attention("a1", "q", "a_k", "a_v")} {attention("a2", "a1", "past_ck", "past_cv")} }},
        else_branch = first () => (b2, b_k, b_v, b_cv, b_ck) {{
            {each("b_@ = Identity(@)")} b_ck = Sin(states) b_cv = Cos(states)
            {attention("b1", "q", "b_k", "b_v")} {attention("b2", "b1", "b_ck", "b_cv")} }}> }}""",
        more=lambda batch, before, new, features: {
            "states": noise(batch, HEADS, FRAMES, features),
            "use_cache_branch": np.array([before > 0]),
        },
    ),
    # The two states feed each other, as an LSTM's do.
    "state": CachedModel(
        dict.fromkeys("kv", "state"),
        f"""{ports(1)} <int64[1] axis = {{2}}> {{
        {each("mean_@ = ReduceMean(@, axis) sum_@ = Add(past_@, mean_@)")}
        {each("gate_@ = Sigmoid(sum_@)")}
        present_k = Mul(sum_k, gate_v) present_v = Mul(sum_v, gate_k)
        y = Mul(q, present_v) }}""",
        first_length=1,
    ),
    "copied": CachedModel(
        dict.fromkeys("kv", "copied"),
        f"""{ports("past")} <int64[1] axis = {{2}}> {{
        {each("present_@ = Concat<axis = 2>(past_@, @)")}
        mean = ReduceMean(present_k, axis) y = Mul(q, mean) }}""",
    ),
}
