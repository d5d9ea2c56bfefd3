"""Tries the same call with other layouts and values in its arguments."""
