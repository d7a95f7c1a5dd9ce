"""Keyword spotting: trains a causal student by temporal relation distillation."""
