"""The losses of a conversion, a file for each kind of head."""
