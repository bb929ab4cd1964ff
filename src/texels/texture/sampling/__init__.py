"""Sampling inside a kernel, and the kernels that sample many points."""
