"""Detectors: YOLOv8n's layers and head, and RT-DETR."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
import torchvision
import transformers
from torch import Tensor, cat, nn
from torch.nn import functional

from bench.export.pytorch import BATCH, IMAGE, Call, exported, transformer


def conv(a: int, b: int, k: int = 1, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(a, b, k, stride, k // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(b), nn.SiLU())


def c2f(a: int, b: int, count: int, shortcut: bool = False) -> nn.Module:
    half = b // 2

    def forward(s: Any, x: Tensor) -> Tensor:
        ys = list(s.first(x).split(half, 1))
        for block in s.blocks:
            ys.append(ys[-1] + block(ys[-1]) if shortcut else block(ys[-1]))
        return s.last(cat(ys, 1))

    blocks = [nn.Sequential(conv(half, half, 3), conv(half, half, 3)) for _ in range(count)]
    last = conv((2 + count) * half, b)
    return Call(forward, first=conv(a, b), blocks=nn.ModuleList(blocks), last=last)


def sppf(channels: int) -> nn.Module:
    def forward(s: Any, x: Tensor) -> Tensor:
        ys = [s.first(x)]
        for _ in range(3):
            ys.append(functional.max_pool2d(ys[-1], 5, 1, 2))
        return s.last(cat(ys, 1))

    return Call(forward, first=conv(channels, channels // 2), last=conv(2 * channels, channels))


def heads(width: int) -> nn.Module:
    return nn.ModuleList(
        nn.Sequential(conv(channels, width, 3), conv(width, width, 3), nn.Conv2d(width, width, 1))
        for channels in (64, 128, 256)
    )


class Yolo(nn.Module):  # type: ignore[misc]
    def __init__(self, nms: bool = False) -> None:
        super().__init__()
        self.nms = nms
        stem = conv(3, 16, 3, 2), conv(16, 32, 3, 2), c2f(32, 32, 1, True)
        self.p3 = nn.Sequential(*stem, conv(32, 64, 3, 2), c2f(64, 64, 2, True))
        self.p4 = nn.Sequential(conv(64, 128, 3, 2), c2f(128, 128, 2, True))
        self.p5 = nn.Sequential(conv(128, 256, 3, 2), c2f(256, 256, 1, True), sppf(256))
        self.up4, self.up3 = c2f(384, 128, 1), c2f(192, 64, 1)
        self.down3, self.out4 = conv(64, 64, 3, 2), c2f(192, 128, 1)
        self.down4, self.out5 = conv(128, 128, 3, 2), c2f(384, 256, 1)
        self.box, self.cls = heads(64), heads(80)
        self.dfl = nn.Conv2d(16, 1, 1, bias=False)
        self.dfl.weight.data = torch.arange(16.0).view(1, 16, 1, 1)

    def pyramid(self, x: Tensor) -> list[Tensor]:
        p3 = self.p3(x)
        p4 = self.p4(p3)
        p5 = self.p5(p4)
        u4 = self.up4(cat([functional.interpolate(p5, scale_factor=2.0), p4], 1))
        o3 = self.up3(cat([functional.interpolate(u4, scale_factor=2.0), p3], 1))
        o4 = self.out4(cat([self.down3(o3), u4], 1))
        return [o3, o4, self.out5(cat([self.down4(o4), p5], 1))]

    def forward(self, x: Tensor) -> Any:
        n, levels, anchors, strides = x.shape[0], [], [], []
        for k, level in enumerate(self.pyramid(x)):
            levels.append(cat([self.box[k](level), self.cls[k](level)], 1).view(n, 144, -1))
            centres = (torch.arange(extent, dtype=x.dtype) + 0.5 for extent in level.shape[2:])
            ys, xs = torch.meshgrid(*centres, indexing="ij")
            anchors.append(torch.stack([xs, ys], -1).view(-1, 2))
            strides.append(torch.full((level.shape[2] * level.shape[3], 1), 8.0 * 2**k))
        box, cls = cat(levels, 2).split((64, 80), 1)
        distributions = box.view(n, 4, 16, -1).transpose(2, 1).softmax(1)
        near, far = self.dfl(distributions).view(n, 4, -1).split(2, 1)
        centre = cat(anchors).transpose(0, 1)[None]
        boxes = cat([centre - near, centre + far], 1) * cat(strides).transpose(0, 1)
        if not self.nms:
            return cat([boxes, cls.sigmoid()], 1)
        scores, labels = cls[0].sigmoid().max(0)
        scores, best = scores.topk(300)
        boxes = boxes[0].transpose(0, 1)[best]
        keep = torchvision.ops.nms(boxes, scores, 0.45)
        return boxes[keep], scores[keep], labels[best][keep]


def rtdetr() -> nn.Module:
    backbone = transformers.RTDetrResNetConfig(
        depths=[2, 2, 2, 2],
        hidden_sizes=[64, 128, 256, 512],
        layer_type="basic",
        out_indices=[2, 3, 4],
    )
    model = transformer(
        "RTDetrForObjectDetection",
        "RTDetrConfig",
        backbone_config=backbone,
        num_labels=80,
        encoder_in_channels=[128, 256, 512],
        hidden_expansion=0.5,
        decoder_layers=3,
        freeze_backbone_batch_norms=False,
    )
    # Its own gains start near 0, which would level the scores and fill its TopK with ties.
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.reset_parameters()
    # Means over the queries, since rounding decides the order of those with close scores.
    return Call(lambda s, x: tuple(y.mean(1) for y in s.model(x).to_tuple()[:2]), model=model)


BUILDERS = {
    "yolov8n": exported(Yolo, IMAGE, x=(1, 3, 640, 640)),
    "yolov8n_nms": exported(partial(Yolo, nms=True), {}, x=(1, 3, 640, 640)),
    "rtdetr_r18": exported(rtdetr, BATCH, x=(1, 3, 320, 320)),
}
