"""From a PyTorch keyword student to a bundle."""
