"""Chooses further sizes, by what the kernels have not yet done."""
