"""Distillation losses: pure functions of tensors, which need only PyTorch."""

from firstword.losses.band import band_cells, delayed_token_kd, transducer_band
from firstword.losses.delayed import delayed_kd
from firstword.losses.matching import feature_kd, logit_kd
from firstword.losses.peak_first import peak_first
from firstword.losses.relation import inter_sample_relation, temporal_relation

__all__ = [
    "band_cells",
    "delayed_kd",
    "delayed_token_kd",
    "feature_kd",
    "inter_sample_relation",
    "logit_kd",
    "peak_first",
    "temporal_relation",
    "transducer_band",
]
