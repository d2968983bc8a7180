"""What a run is asked to do, as plain data. Nothing here imports Numba."""
