"""Runs bundles. It imports nothing else of firstword, and never PyTorch."""
