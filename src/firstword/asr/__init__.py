"""Speech recognition: the two ways of making a streaming recogniser, and what they share."""
