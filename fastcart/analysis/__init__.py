"""All that reads a `Run` or a `Sweep`: summaries, comparisons, curves, tuning, diagnosis and playback."""
