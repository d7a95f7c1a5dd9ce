"""Pretrained encoders, fine-tuned to classify keyword clips."""
