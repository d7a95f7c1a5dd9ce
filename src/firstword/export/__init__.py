"""From PyTorch to a bundle, and from a bundle to sherpa-onnx."""
