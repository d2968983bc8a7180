"""Hyperparameter search on Optuna. The entry point is `search.tune`."""
