"""What every training run shares: the loop, checkpoints, optimisers, recipe files, run folders and processes."""

import os

# PyTorch's CPU kernels are compiled for each shape. The default cache of 1,024 holds fewer than an epoch's batches
# need, and compiling them again takes a third of a small model's step. It is read before the first kernel runs.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16384")
