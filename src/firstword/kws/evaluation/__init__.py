"""A spotter's misses, false alarms and report."""
