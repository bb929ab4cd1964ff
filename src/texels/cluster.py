"""Split work over a Dask cluster, with the results of one process. See docs/clusters.md."""

from texels.interop._cluster_modem import simulate_ber
from texels.interop._cluster_orbits import trace
from texels.interop._cluster_telemetry import Dataset, decode

__all__ = ["Dataset", "decode", "simulate_ber", "trace"]
