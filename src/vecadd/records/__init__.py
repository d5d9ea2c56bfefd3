"""Measurements as they are stored. Nothing here imports torch."""
