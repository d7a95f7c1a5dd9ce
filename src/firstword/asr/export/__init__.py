"""From a PyTorch recogniser, new or converted, to a bundle."""
