"""A recogniser's error rates, delay and report."""
