"""The model families that can be converted, one file each."""
