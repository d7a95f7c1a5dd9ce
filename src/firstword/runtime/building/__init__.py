"""Makes a converted model's weights from a checkpoint and adapters, in NumPy. The export and a first use share it."""
