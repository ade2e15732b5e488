"""ONNX Runtime's operators for language models, as onnxruntime-genai's builder writes them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bench.rows.operators.case import Case, Input, integers, microsoft, reals, weights
from tests.support.command import Array

EXPERTS, HIDDEN, INNER = 16, 512, 256


def filled(axes: str, value: int) -> Input:
    return Input(axes, np.int32, lambda _, shape, __: np.full(shape, value))


def packed(outputs: int, inputs: int) -> Array:
    return np.random.default_rng(0).integers(0, 256, (EXPERTS, outputs, inputs // 2), np.uint8)


def experts() -> Iterator[Case]:
    common = 'k=4, activation_type="swiglu", swiglu_fusion=1, normalize_routing_weights=1'
    x, router = reals(f"n,{HIDDEN}"), reals(f"n,{EXPERTS}")
    for tokens in 1, 32:
        yield microsoft(
            f"MoE, {tokens} tokens",
            f"MoE<{common}>(x, router, a, , b)",
            x=x,
            router=router,
            a=weights(EXPERTS, 2 * INNER, HIDDEN),
            b=weights(EXPERTS, HIDDEN, INNER),
            n=tokens,
        )
        for name, level in ("QMoE", 0), ("QMoE int8", 4):
            yield microsoft(
                f"{name}, {tokens} tokens",
                f"QMoE<{common}, block_size=32, accuracy_level={level}>(x, router, a, s, , b, t)",
                x=x,
                router=router,
                a=packed(2 * INNER, HIDDEN),
                s=weights(EXPERTS, 2 * INNER, HIDDEN // 32),
                b=packed(HIDDEN, INNER),
                t=weights(EXPERTS, HIDDEN, INNER // 32),
                n=tokens,
            )


def attention() -> Iterator[Case]:
    def grouped(
        name: str, more: str, batch: str, new: str, added: str, total: Input, n: int
    ) -> Case:
        """Of 8 heads in 2 groups, with a past of 512."""
        return microsoft(
            f"GroupQueryAttention {name}",
            f"GroupQueryAttention<num_heads=8, kv_num_heads=2{more}>(q, k, v, pk, pv, last, total)",
            "y, yk, yv, yq" if "qk_output" in more else "y, yk, yv",
            q=reals(f"{batch},{new},512"),
            k=reals(f"{batch},{added},128"),
            v=reals(f"{batch},{added},128"),
            pk=reals(f"{batch},2,512,64"),
            pv=reals(f"{batch},2,512,64"),
            last=Input(batch, np.int32, lambda *given: np.subtract(total.fill(*given), 1)),
            total=total,
            n=n,
            one=1,
        )

    sliding = ", local_window_size=512, sliding_window_cache=1"
    yield grouped("sliding step", sliding, "n", "one", "one", filled("", 2000), n=1)
    yield grouped("sliding chunk", sliding, "1", "n", "n", filled("", 2000), n=64)
    yield grouped("shared keys", "", "n", "1", "0", filled("", 512), n=1)
    yield grouped("with scores", ", qk_output=2", "1", "n", "n", filled("", 512), n=32)
    for name, beams in ("buffer", ""), ("beams", ", beams"):
        yield microsoft(
            f"MultiHeadAttention {name}",
            f"MultiHeadAttention<num_heads=6>(q, q, q, , , , pk, pv, used{beams})",
            "y, yk, yv",
            q=reals("n,1,384"),
            pk=reals("n,6,448,64"),
            pv=reals("n,6,448,64"),
            used=filled("1", 200),
            **{"beams": integers("1,n,448", "n", np.int32)} if beams else {},
            n=2,
        )
    yield microsoft(
        "MRotaryEmbedding",
        "MRotaryEmbedding<num_heads=8, mrope_section=[24, 20, 20], mrope_layout=1>(x, at, c, s)",
        x=reals("1,n,1024"),
        at=integers("3,1,n", 1000),
        c=weights(1000, 64),
        s=weights(1000, 64, seed=1),
        n=64,
    )


def gates() -> Iterator[Case]:
    x, heads = reals("1,n,2048"), reals("1,n,32")
    yield microsoft("GatedAdd", "GatedAdd(x, z, g)", x=x, z=x, g=reals("1,n,1"), n=64)
    yield microsoft("GatedRMSNorm", "GatedRMSNorm(x, s, g)", x=x, s=weights(128), g=x, n=64)
    yield microsoft(
        "LinearAttentionGate",
        "LinearAttentionGate(a, w, w, b)",
        "y, yb",
        a=heads,
        w=weights(32),
        b=heads,
        n=256,
    )
