"""Looks for indices that overflow, at sizes that are too large to run in full."""
