"""The bridge to Numba, which types and compiles users' own kernels."""
