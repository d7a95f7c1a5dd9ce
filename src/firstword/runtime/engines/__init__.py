"""The two engines that step a network: ONNX Runtime, and compiled kernels."""
