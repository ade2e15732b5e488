"""The layers of hybrid language models, at Qwen3.5's sizes: a step of decoding, and a prompt."""

from __future__ import annotations

from collections.abc import Iterator

from bench.rows.operators.case import Case, case, reals, weights


def attention(name: str, rule: str, tokens: str, n: int, decays: int = 16) -> Case:
    batch = tokens.partition(",")[0]
    gates = {
        "g": reals(f"{tokens},{decays}", -0.5, 0) if "gated" in rule else None,
        "beta": reals(f"{tokens},16", 0, 1) if "delta" in rule else None,
    }
    given = {key: gate for key, gate in gates.items() if gate}
    return case(
        f"LinearAttention {name}",
        f"""y, y2 = com.microsoft.LinearAttention
            <q_num_heads=16, kv_num_heads=16, update_rule="{rule}">
            (q, k, v, past, {", ".join(given)})""",
        q=reals(f"{tokens},2048"),
        k=reals(f"{tokens},2048", -0.15, 0.15),
        v=reals(f"{tokens},2048"),
        past=reals(f"{batch},16,128,128"),
        **given,
        n=n,
        one=1,
    )


def convolution(name: str, axes: str, state: str, n: int, channels_last: int = 0) -> Case:
    return case(
        f"CausalConvWithState {name}",
        f"""y, y2 = com.microsoft.CausalConvWithState
            <activation="silu", channels_last={channels_last}>(x, w, bias, past)""",
        x=reals(axes),
        w=weights(6144, 1, 4),
        bias=weights(6144),
        past=reals(state),
        n=n,
        one=1,
    )


def stateful() -> Iterator[Case]:
    yield attention("step", "gated_delta", "n,one", n=1)
    yield attention("prompt", "gated_delta", "one,n", n=64)
    yield attention("decay by feature", "gated", "one,n", n=64, decays=2048)
    yield convolution("step", "n,6144,one", "n,6144,3", n=1)
    yield convolution("prompt", "one,6144,n", "one,6144,3", n=64)
    yield convolution("channels last", "one,n,6144", "one,3,6144", n=64, channels_last=1)
