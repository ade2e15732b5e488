"""Two-layer graph networks from PyTorch Geometric, with random weights."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import torch
from torch_geometric.nn import models

from tests.models.export.pytorch import Flat, export_with_dynamo, export_with_torchscript
from tests.support.model_inputs import NODE_FEATURES, random_graph


def export_network(
    architecture: type, export: Callable[..., None], path: Path, **options: int
) -> None:
    torch.manual_seed(0)
    model = architecture(NODE_FEATURES, 128, num_layers=2, out_channels=16, **options)
    module = Flat(model, lambda x, edge_index: [model(x, edge_index)])
    examples = [random_graph(*size) for size in [(30, 100), (5, 40), (200, 700)]]
    axes = {"x": {0: "num_nodes"}, "edge_index": {1: "num_edges"}}
    export(module, path, examples, axes, ["logits"])


def gcn(path: Path) -> None:
    export_network(models.GCN, export_with_dynamo, path)


def graphsage(path: Path) -> None:
    export_network(models.GraphSAGE, export_with_dynamo, path)


def gat(path: Path) -> None:
    """torch.export refuses the layer's test for having no edges."""
    export_network(models.GAT, export_with_torchscript, path, heads=4)
