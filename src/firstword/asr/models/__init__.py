"""The networks of recognisers. Training, streaming and export all run the same forward passes."""
