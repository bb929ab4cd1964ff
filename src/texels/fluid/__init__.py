"""Fluid flow on grids."""

from texels.fluid._advect import advect

__all__ = ["advect"]
