"""Measurements on a GPU, or their records without one."""
