"""The networks. Training, streaming and export all run the same forward passes."""
