"""Magnetic fields as kernels see them, and the geometry of the plasma and the wall."""

from texels.orbits.fields._linear import LinearField
from texels.orbits.fields._protocol import InterpolatedField
from texels.orbits.fields._spline import SplineField

INTERPOLATIONS: dict[str, type[InterpolatedField]] = {"cubic": SplineField, "linear": LinearField}
