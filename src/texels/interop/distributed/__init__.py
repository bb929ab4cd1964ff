"""Jobs that are shared among the workers of a Dask cluster."""

from texels.interop.distributed._modem import simulate_ber
from texels.interop.distributed._orbits import resume, trace
from texels.interop.distributed._sampling import sample
from texels.interop.distributed._telemetry import Dataset, decode
from texels.interop.distributed._workers import local_cluster

__all__ = ["Dataset", "decode", "local_cluster", "resume", "sample", "simulate_ber", "trace"]
