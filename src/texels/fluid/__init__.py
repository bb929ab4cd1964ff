"""Fluid flow on grids."""

from texels.fluid._advect import advect, move_tracers
from texels.fluid._setup import Inflow, Scalar, Wall
from texels.fluid._solver import Solver

__all__ = ["Inflow", "Scalar", "Solver", "Wall", "advect", "move_tracers"]
