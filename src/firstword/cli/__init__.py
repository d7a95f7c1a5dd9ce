"""The `firstword` command: argument parsing and printing only. Each command imports what it needs when run."""
