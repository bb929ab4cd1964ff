"""Sampling on a whole new grid: resizing, and affine maps."""
