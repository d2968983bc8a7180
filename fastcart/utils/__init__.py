"""Validation, file output and progress bars."""
