"""Small dense layers among gathers and scatters: a recommender and a graph network."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.export.pytorch import BATCH, Call, exported


def mlp(*widths: int) -> nn.Module:
    layers = [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def dlrm() -> nn.Module:
    rows, columns = torch.tril_indices(27, 27, -1)

    def forward(s: Any, dense: Tensor, sparse: Tensor) -> Tensor:
        x = s.bottom(dense)
        t = torch.stack([x, *(table(sparse[:, k]).sum(1) for k, table in enumerate(s.tables))], 1)
        return s.top(torch.cat([x, (t @ t.transpose(1, 2))[:, rows, columns]], 1)).sigmoid()

    tables = nn.ModuleList(nn.Embedding(5000, 64) for _ in range(26))
    return Call(forward, bottom=mlp(13, 512, 256, 64), top=mlp(415, 512, 256, 1), tables=tables)


def graph_attention(features: int, heads: int, width: int) -> nn.Module:
    """PyTorch Geometric's GATConv, with its scatters."""

    def forward(s: Any, x: Tensor, edges: Tensor) -> Tensor:
        source, target = edges[0], edges[1]
        h = s.linear(x).view(-1, heads, width)
        e = functional.leaky_relu((h * s.a).sum(-1)[source] + (h * s.b).sum(-1)[target], 0.2).exp()
        sums = e.new_zeros(x.shape[0], heads).scatter_add(0, target[:, None].expand_as(e), e)
        messages = h[source] * (e / sums[target])[..., None]
        places = target[:, None, None].expand_as(messages)
        return torch.zeros_like(h).scatter_add(0, places, messages).flatten(1)

    a, b = (nn.Parameter(torch.zeros(heads, width)) for _ in range(2))
    return Call(forward, linear=nn.Linear(features, heads * width), a=a, b=b)


def gat() -> nn.Module:
    return Call(
        lambda s, x, edges: s.second(functional.elu(s.first(x, edges)), edges).log_softmax(1),
        first=graph_attention(128, 8, 8),
        second=graph_attention(64, 1, 7),
    )


BUILDERS = {
    "tiny_mlp": exported(partial(mlp, 30, 64, 64, 3), BATCH, x=(1, 30)),
    "dlrm": exported(
        dlrm, BATCH, dense=(256, 13), sparse=lambda: torch.randint(5000, (256, 26, 4))
    ),
    "gat": exported(
        gat,
        [{0: "nodes"}, {1: "edges"}],
        x=(10_000, 128),
        edges=lambda: torch.randint(10_000, (2, 100_000)),
    ),
}
