"""What a cluster costs over a plain run with the same cores."""

import contextlib
import io
import tempfile
import time
from pathlib import Path

import dask.array
import numpy as np
import pyarrow.parquet as pq
from distributed import Client
from harness import arguments, heading, race, row

import texels as tx
from texels.cli import main
from texels.interop.distributed._workers import local_cluster
from texels.runtime import thread_count

FILES, PACKETS = 8, 100_000


def orbits(client, device, folder):
    eq = tx.orbits.Equilibrium.solovev()
    n = 4000 if device == "cpu" else 400_000
    job = eq, tx.orbits.Particles.ensemble(eq, n, species="deuteron", energy=2e4), 1e-4
    return (
        f"{n:,} full orbits for 0.1 ms",
        lambda: tx.orbits.trace(*job, device=device).position,
        lambda: tx.cluster.trace(*job, device=device, scheduler=client).position,
    )


def modem(client, device, folder):
    bits = 4e8 if device == "cpu" else 1e11
    job, options = (tx.modem.qam(16), [6, 9, 12]), {"errors": None, "max_bits": bits}
    return (
        f"16-QAM, 3 × {bits:.0e} bits",
        lambda: tx.modem.simulate_ber(*job, **options, device=device).bit_errors,
        lambda: (
            tx.cluster.simulate_ber(*job, **options, device=device, scheduler=client).bit_errors
        ),
    )


def sampling(client, device, folder):
    rng = np.random.default_rng(0)
    texture = tx.Texture(rng.random((64, 64, 64), np.float32), filter="cubic", device=device)
    points = 63 * rng.random((4_000_000, 3), np.float32)
    lazy = dask.array.from_array(points, (500_000, 3)).persist(scheduler=client)
    return (
        "4,000,000 cubic samples, lazily",
        lambda: texture.sample(points),
        lambda: texture.sample(lazy).compute(scheduler=client),
    )


def telemetry(client, device, folder):
    rng, files = np.random.default_rng(0), [folder / f"{k}.bin" for k in range(FILES)]
    for k, file in enumerate(files):
        words = rng.integers(0, 4096, (PACKETS, 98)).astype(">u2")
        words[:, 0], words[:, 2] = 81, 189
        words[:, 1] = 0xC000 | (k * PACKETS + np.arange(PACKETS)) % 16384
        words.tofile(file)
    plan = folder / "apid81.csv"
    plan.write_text("name,data_type,bit_length\n" + "".join(f"f{k},uint,16\n" for k in range(95)))
    command = "telemetry", "decode", *files, "--plan", plan, "--device", device, "-o", folder

    def plain():
        with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
            main(list(map(str, command)))
        return pq.read_table(folder / "apid81.parquet", columns=["packet_index", "f94"])

    def split():
        tx.cluster.decode(files, plan, output=folder, device=device, scheduler=client)
        return pq.read_table(folder / "apid81", columns=["packet_index", "f94"])

    return f"{FILES} files of 20 MB to Parquet", plain, split


if __name__ == "__main__":
    options = arguments(__doc__)
    tx.set_threads(None)
    workers = thread_count() if options.device == "cpu" else 1
    began = time.perf_counter()
    with local_cluster(workers) as cluster, Client(cluster) as client:
        print(f"{workers} workers started in {time.perf_counter() - began:.1f} s")
        heading("job", "plain s", "cluster s", "ratio")
        for case in orbits, modem, sampling, telemetry:
            if options.only in case.__name__:
                with tempfile.TemporaryDirectory() as folder:
                    name, plain, split = case(client, options.device, Path(folder))
                    np.testing.assert_array_equal(plain(), split())
                    one, many = race({"plain": plain, "cluster": split}, rounds=3).values()
                row(name, one, many, many / one)
