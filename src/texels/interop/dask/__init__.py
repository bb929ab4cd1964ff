"""Dask arrays: sampling them lazily."""

from texels.interop.dask import _sampling  # noqa: F401 (It registers itself.)
