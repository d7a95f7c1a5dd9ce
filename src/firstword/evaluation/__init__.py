"""Error rates, delay, speed, and the report."""
