"""What every export shares: tracing, rounding, and the check against PyTorch."""
