"""Text encoders whose attention differs from BERT's, or is long."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn

from bench.export.pytorch import SEQUENCE, Builder, Call, exported, transformer

VOCABULARY = 8000  # Small, which keeps the file small and changes no kernel.


def encoder(kind: str, config: str, length: int, **options: Any) -> Builder:
    def make() -> nn.Module:
        model = transformer(kind, config, vocab_size=VOCABULARY, **options)
        return Call(lambda s, ids, mask: s.model(ids, attention_mask=mask)[0], model=model)

    return exported(
        make,
        SEQUENCE,
        input_ids=lambda: torch.randint(5, VOCABULARY, (1, length)),
        attention_mask=lambda: (torch.arange(length) < length - 5).long()[None],
    )


BUILDERS = {
    "deberta_v3_xs": encoder(
        "DebertaV2Model",
        "DebertaV2Config",
        128,
        hidden_size=384,
        num_hidden_layers=12,
        num_attention_heads=6,
        intermediate_size=1536,
        relative_attention=True,
        position_buckets=256,
        norm_rel_ebd="layer_norm",
        share_att_key=True,
        pos_att_type=["p2c", "c2p"],
        position_biased_input=False,
    ),
    "t5_encoder": encoder("T5EncoderModel", "T5Config", 256),
    "distilbert_512": encoder("DistilBertModel", "DistilBertConfig", 512, n_layers=3),
}
