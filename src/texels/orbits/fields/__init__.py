"""Magnetic fields as kernels see them, and the geometry of the plasma and the wall."""
