"""One training loop, the recognition task that it runs, and typed recipes."""
