"""JAX: arrays in and out, and sampling under its transformations."""

from texels.interop.jax import _arrays, _sampling  # noqa: F401 (They register themselves.)
