"""Constellations, and the kernels that map, decide and compute soft bits."""
