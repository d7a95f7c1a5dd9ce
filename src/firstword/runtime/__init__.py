"""Runs bundles with NumPy and ONNX Runtime. Imports nothing else of firstword, and never PyTorch."""
