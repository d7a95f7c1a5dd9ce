"""Whole jobs, from corpora to a teacher, a bundle and a report."""
