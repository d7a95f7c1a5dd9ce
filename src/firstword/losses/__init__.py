"""Distillation losses: pure functions of tensors, which need only PyTorch."""

from firstword.losses.delayed import delayed_kd
from firstword.losses.matching import feature_kd, logit_kd
from firstword.losses.peak_first import peak_first
from firstword.losses.relation import inter_sample_relation, temporal_relation

__all__ = ["delayed_kd", "feature_kd", "inter_sample_relation", "logit_kd", "peak_first", "temporal_relation"]
