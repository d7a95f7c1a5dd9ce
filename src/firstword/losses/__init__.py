"""Distillation losses: pure functions of tensors, which need only PyTorch."""

from firstword.losses.delayed import delayed_kd

__all__ = ["delayed_kd"]
