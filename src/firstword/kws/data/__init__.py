"""Recordings of words and negatives, mixed into training clips and test streams."""
