"""Sweeps: partition runs into batches, train them on any `Executor`, and store the rows."""
