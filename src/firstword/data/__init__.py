"""Corpora and their readers, simulated acoustics, and holding out."""
