"""Runs a keyword spotter."""
