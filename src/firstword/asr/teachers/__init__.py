"""Frozen offline recognisers that a new student learns from."""
