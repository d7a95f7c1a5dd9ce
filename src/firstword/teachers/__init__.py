"""Frozen offline models that a student learns from."""
