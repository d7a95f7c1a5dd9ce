"""Trains a new streaming recogniser by Delayed-KD."""
