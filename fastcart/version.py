"""The release number, stated once."""

__version__ = "0.2.0"
