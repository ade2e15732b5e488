"""Networks that classify, segment and make images."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import timm
import torchvision
from torch import Tensor, cat, nn
from torch.nn import functional

from bench.export.pytorch import BATCH, IMAGE, Builder, Call, exported, transformer


def classifier(name: str) -> Builder:
    return exported(partial(torchvision.models.get_model, name), IMAGE, x=(1, 3, 224, 224))


def deeplab() -> nn.Module:
    model = torchvision.models.get_model("deeplabv3_mobilenet_v3_large", weights_backbone=None)
    return Call(lambda s, x: s.model(x)["out"], model=model)


def segformer() -> nn.Module:
    model = transformer("SegformerForSemanticSegmentation", "SegformerConfig", num_labels=150)
    return Call(lambda s, x: s.model(x)[0], model=model)


def unet(
    rank: int,
    channels: int,
    widths: list[int],
    norm: Callable[[int], nn.Module],
    activation: Callable[[], nn.Module],
) -> nn.Module:
    conv, up, pool = {
        2: (nn.Conv2d, nn.ConvTranspose2d, functional.max_pool2d),
        3: (nn.Conv3d, nn.ConvTranspose3d, functional.max_pool3d),
    }[rank]

    def layer(a: int, b: int) -> list[nn.Module]:
        return [conv(a, b, 3, padding=1), norm(b), activation()]

    def block(a: int, b: int) -> nn.Module:
        return nn.Sequential(*layer(a, b), *layer(b, b))

    def forward(s: Any, x: Tensor) -> Tensor:
        skips = []
        for k, down in enumerate(s.downs):
            x = down(pool(x, 2) if k else x)
            skips.append(x)
        for grow, merge, skip in zip(s.ups, s.merges, skips[-2::-1], strict=True):
            x = merge(cat([grow(x), skip], 1))
        return s.last(x).softmax(1)

    return Call(
        forward,
        downs=nn.ModuleList(map(block, [channels, *widths], widths)),
        ups=nn.ModuleList(up(2 * w, w, 2, 2) for w in widths[-2::-1]),
        merges=nn.ModuleList(block(2 * w, w) for w in widths[-2::-1]),
        last=conv(widths[0], 3, 1),
    )


def esrgan() -> nn.Module:
    conv = partial(nn.Conv2d, kernel_size=3, padding=1)

    def forward(s: Any, x: Tensor) -> Tensor:
        ys = [x]
        for layer in s.layers:
            ys.append(functional.leaky_relu(layer(cat(ys, 1)), 0.2))
        return s.last(cat(ys, 1)) * 0.2 + x

    def dense() -> nn.Module:
        layers = nn.ModuleList(conv(64 + 32 * k, 32) for k in range(4))
        return Call(forward, layers=layers, last=conv(192, 64))

    growth = conv(64, 256), nn.PixelShuffle(2), nn.PReLU(64), conv(64, 12), nn.PixelShuffle(2)
    return nn.Sequential(conv(3, 64), dense(), dense(), dense(), *growth)


def style_transfer() -> nn.Module:
    def layer(a: int, b: int, k: int, stride: int = 1) -> list[nn.Module]:
        norm = nn.InstanceNorm2d(b, affine=True)
        return [nn.ReflectionPad2d(k // 2), nn.Conv2d(a, b, k, stride), norm, nn.ReLU()]

    def residual() -> nn.Module:
        body = nn.Sequential(*layer(128, 128, 3), *layer(128, 128, 3)[:-1])
        return Call(lambda s, x: x + s.body(x), body=body)

    layers = [*layer(3, 32, 9), *layer(32, 64, 3, 2), *layer(64, 128, 3, 2)]
    layers += [residual() for _ in range(5)]
    for a, b in (128, 64), (64, 32):
        layers += [nn.Upsample(scale_factor=2), *layer(a, b, 3)]
    return nn.Sequential(*layers, nn.ReflectionPad2d(4), nn.Conv2d(32, 3, 9))


def vae_decoder() -> nn.Module:
    """Stable Diffusion's, at a quarter of its width."""

    def layer(a: int, b: int) -> list[nn.Module]:
        return [nn.GroupNorm(32, a), nn.SiLU(), nn.Conv2d(a, b, 3, padding=1)]

    def residual(a: int, b: int) -> nn.Module:
        body = nn.Sequential(*layer(a, b), *layer(b, b))
        skip = nn.Identity() if a == b else nn.Conv2d(a, b, 1)
        return Call(lambda s, x: s.skip(x) + s.body(x), body=body, skip=skip)

    def attend(s: Any, x: Tensor) -> Tensor:
        q, k, v = s.qkv(s.norm(x).flatten(2).transpose(1, 2))[:, None].split(128, -1)
        mixed = functional.scaled_dot_product_attention(q, k, v)[:, 0]
        return x + s.out(mixed).transpose(1, 2).reshape(x.shape)

    attention = Call(
        attend, norm=nn.GroupNorm(32, 128), qkv=nn.Linear(128, 384), out=nn.Linear(128, 128)
    )
    layers = [nn.Conv2d(4, 128, 3, padding=1), residual(128, 128), attention, residual(128, 128)]
    for a, b in (128, 128), (128, 64), (64, 32):
        layers += [nn.Upsample(scale_factor=2), nn.Conv2d(a, a, 3, padding=1), residual(a, b)]
    return nn.Sequential(*layers, *layer(32, 3))


unet2d = partial(unet, 2, 3, [16, 32, 64, 128, 256], nn.BatchNorm2d, nn.ReLU)
unet3d = partial(unet, 3, 1, [16, 32, 64], partial(nn.InstanceNorm3d, affine=True), nn.LeakyReLU)
swin = partial(timm.create_model, "swin_tiny_patch4_window7_224")

BUILDERS = {
    "efficientnet_b0": classifier("efficientnet_b0"),
    "mobilenet_v2": classifier("mobilenet_v2"),
    "mobilenet_v3": classifier("mobilenet_v3_large"),
    "convnext_tiny": classifier("convnext_tiny"),
    "resnext50": classifier("resnext50_32x4d"),
    "densenet121": classifier("densenet121"),
    "squeezenet": classifier("squeezenet1_1"),
    "swin_tiny": exported(swin, BATCH, x=(1, 3, 224, 224)),
    "deeplab_v3": exported(deeplab, IMAGE, x=(1, 3, 520, 520)),
    "segformer_b0": exported(segformer, IMAGE, x=(1, 3, 384, 384)),
    "unet": exported(unet2d, IMAGE, x=(1, 3, 256, 256)),
    "unet3d": exported(unet3d, IMAGE | {4: "depth"}, x=(1, 1, 32, 48, 48)),
    "esrgan": exported(esrgan, IMAGE, x=(1, 3, 64, 64)),
    "style": exported(style_transfer, IMAGE, x=(1, 3, 192, 192)),
    "vae_decoder": exported(vae_decoder, IMAGE, x=(1, 4, 16, 16)),
    "vae_decoder_dynamo": exported(vae_decoder, IMAGE, dynamo=True, x=(1, 4, 16, 16)),
}
