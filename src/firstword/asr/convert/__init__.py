"""Converts a pretrained offline recogniser into its own streaming student."""
