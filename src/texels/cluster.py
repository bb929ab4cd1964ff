"""Split work over a Dask cluster, with the results of one process. See docs/clusters.md."""

from texels.interop.distributed import Dataset, decode, resume, simulate_ber, trace

__all__ = ["Dataset", "decode", "resume", "simulate_ber", "trace"]
