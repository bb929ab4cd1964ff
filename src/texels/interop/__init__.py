"""Adapters for other libraries, in a subpackage for each.

Importing `torch`, `jax` or `dask` here registers that library's arrays. The runtime does so when it
first meets one.
"""
