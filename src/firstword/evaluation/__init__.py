"""What every evaluation shares: report pages, plots, intervals and timing."""
