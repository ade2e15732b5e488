"""Recurrent networks, and models of sound."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.export.pytorch import SEQUENCE, Call, exported

WIDTH, HEADS = 256, 4  # Of the Conformer.


def bilstm() -> nn.Module:
    lstm = nn.LSTM(128, 256, 2, batch_first=True, bidirectional=True)
    return Call(lambda s, x: s.lstm(x)[0], lstm=lstm)


def conformer_block(d: int = WIDTH) -> nn.Module:
    def feed_forward() -> nn.Module:
        return nn.Sequential(nn.LayerNorm(d), nn.Linear(d, 4 * d), nn.SiLU(), nn.Linear(4 * d, d))

    def forward(s: Any, x: Tensor) -> Tensor:
        x = x + 0.5 * s.before(x)
        parts = s.qkv(s.norms[0](x)).split(d, -1)
        q, k, v = (t.reshape(x.shape[0], -1, HEADS, d // HEADS).transpose(1, 2) for t in parts)
        x = x + s.out(functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        x = x + s.conv(s.norms[1](x).transpose(1, 2)).transpose(1, 2)
        return s.norms[2](x + 0.5 * s.after(x))

    gate = nn.Conv1d(d, 2 * d, 1), nn.GLU(1)
    depthwise = nn.Conv1d(d, d, 31, padding=15, groups=d), nn.BatchNorm1d(d), nn.SiLU()
    return Call(
        forward,
        before=feed_forward(),
        after=feed_forward(),
        norms=nn.ModuleList(nn.LayerNorm(d) for _ in range(3)),
        qkv=nn.Linear(d, 3 * d),
        out=nn.Linear(d, d),
        conv=nn.Sequential(*gate, *depthwise, nn.Conv1d(d, d, 1)),
    )


def conformer(d: int = WIDTH) -> nn.Module:
    blocks = [conformer_block() for _ in range(8)]
    return Call(
        lambda s, x: s.body(s.subsample(x[:, None]).transpose(1, 2).flatten(2)).log_softmax(-1),
        subsample=nn.Sequential(nn.Conv2d(1, d, 3, 2), nn.ReLU(), nn.Conv2d(d, d, 3, 2), nn.ReLU()),
        body=nn.Sequential(nn.Linear(19 * d, d), *blocks, nn.Linear(d, 1024)),
    )


def log_mel(window: int) -> nn.Module:
    def forward(s: Any, x: Tensor) -> Tensor:
        power = torch.stft(x, window, 160, window=s.hann, return_complex=False).pow(2).sum(-1)
        return (s.mel @ power).clamp(min=1e-10).log10()

    return Call(forward, hann=torch.hann_window(window), mel=torch.rand(80, window // 2 + 1))


BUILDERS = {
    "bilstm": exported(bilstm, SEQUENCE, x=(32, 100, 128)),
    "conformer": exported(conformer, SEQUENCE, x=(1, 500, 80)),
    "log_mel_400": exported(partial(log_mel, 400), SEQUENCE, x=(1, 160_000)),
    "log_mel_512": exported(partial(log_mel, 512), SEQUENCE, x=(1, 160_000)),
}
