"""One reader for each corpus layout. Each yields utterances as it goes, in memory that does not grow with them."""
