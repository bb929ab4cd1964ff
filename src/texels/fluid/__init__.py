"""Fluid flow on grids."""

# The names imported `as` themselves serve the command line, and are not public.
from texels.fluid._advect import advect
from texels.fluid._outputs import FlowOutputs as FlowOutputs
from texels.fluid._scenes import load_scene
from texels.fluid._scenes import scene_text as scene_text
from texels.fluid._setup import Body, Inflow, Scalar, Wall
from texels.fluid._solver import Solver
from texels.fluid._tracers import move_tracers

__all__ = ["Body", "Inflow", "Scalar", "Solver", "Wall", "advect", "load_scene", "move_tracers"]
