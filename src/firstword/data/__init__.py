"""Corpus readers, text normalisation, tokens and augmentation."""
