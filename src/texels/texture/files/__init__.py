"""Grids and points from files, and pictures of textures."""
