"""A real cluster of two processes, against the results of this one."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np
import pyarrow.parquet as pq
import pytest
from telemetry_inputs import packet

import texels as tx
from texels.interop.distributed._workers import local_cluster, working
from texels.texture import PortableTexture

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")
pytestmark = pytest.mark.filterwarnings("ignore::texels.telemetry.TelemetryWarning")

PLAN = tx.telemetry.Plan({81: tx.Layout({"level": "u16"}), 82: tx.Layout({"heat": "u32"})})
PATIENCE = 120


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2) as made, distributed.Client(made, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2, timeout=PATIENCE)
    return cluster


@contextmanager
def a_worker_dies(client, folder, task="texels"):
    """The first worker to finish a second piece ends, before it can tell the scheduler."""
    marker = folder / "died"

    class Die(distributed.WorkerPlugin):
        done = 0

        def transition(self, key, start, finish, **_):
            if (start, finish) == ("executing", "memory") and isinstance(key, tuple):
                self.done += key[0].startswith(task)
                if self.done == 2 and not marker.exists():
                    marker.touch()
                    os._exit(9)

    before = set(client.nthreads())
    client.register_plugin(Die(), name="die")
    yield
    assert before - set(client.nthreads()), "no worker died"
    client.unregister_worker_plugin("die")


@contextmanager
def sent_once(client, monkeypatch, kind):
    """This process pickles one `kind`, and the scheduler hands it out once for each worker."""
    pickled, reduce = [], kind.__reduce_ex__
    monkeypatch.setattr(kind, "__reduce_ex__", lambda *a: pickled.append(1) or reduce(*a))
    scheduler = client.cluster.scheduler
    asked, get = [], scheduler.handlers["publish_get"]

    def get_and_count(**request):
        # A cancelled task of an earlier job may still ask, but its data have gone.
        found = get(**request)
        asked.extend(filter(None, found if isinstance(found, list) else [found]))  # older Dask
        return found

    monkeypatch.setitem(scheduler.handlers, "publish_get", get_and_count)
    with distributed.get_task_stream(client) as tasks:
        yield
    busy = [task["worker"] for task in tasks.data if isinstance(task["key"], tuple)]
    assert len(pickled) == 1
    assert len(busy) > len(asked) == len(set(busy))
    assert not client.list_datasets()


@pytest.fixture
def archive(tmp_path):
    """Eight files: one is empty, one is cut, and packets are missing between two and within one."""
    files = []
    for k in range(8):
        counts = [n for n in range(50 * k, 50 * k + 50) if n not in (149, 150, 320)]
        data = b"".join(packet(n.to_bytes(2), 81, n) for n in counts)
        data += packet(k.to_bytes(4), 82, k) * (k % 2) + packet("00", 83, 0) * (k == 6)
        files.append(tmp_path / f"pass{k}.bin")
        files[-1].write_bytes({1: data[:-3], 4: b""}.get(k, data))
    return files


def assert_same_dataset(dataset, whole):
    assert dataset.rows == {name: table.rows for name, table in whole.items()}
    assert list(dataset.report) == list(whole.report)
    for name, table in whole.items():
        found, expected = pq.read_table(dataset.folders[name]), table.to_arrow()
        np.testing.assert_equal(found.to_pydict(), expected.to_pydict())


def listing(folder):
    return {p.relative_to(folder): p.is_dir() or p.read_bytes() for p in folder.rglob("*")}


def test_an_archive_decodes_as_one_stream(client, archive, tmp_path, device, monkeypatch):
    output, whole = tmp_path / "out", tx.telemetry.decode(archive, PLAN)
    assert {"gap", "cut", "unknown"} <= set(whole.report.counts)
    options = {"output": output, "scheduler": client, "device": device}
    with sent_once(client, monkeypatch, tx.telemetry.Plan):
        assert_same_dataset(tx.cluster.decode(archive, PLAN, **options), whole)
    first = listing(output)
    with a_worker_dies(client, tmp_path):
        assert_same_dataset(tx.cluster.decode(archive, PLAN, **options), whole)
    assert listing(output) == first
    with pytest.raises(tx.FormatError, match=r"pass1\.bin"):
        tx.cluster.decode(archive, PLAN, strict=True, **options)
    assert listing(output) == first
    fewer = archive[:4]
    assert_same_dataset(tx.cluster.decode(fewer, PLAN, **options), tx.telemetry.decode(fewer, PLAN))


def test_real_packets_cut_anywhere(client, data, tmp_path):
    folder = data / "telemetry" / "idex"
    stream = next(folder.glob("sciData*")).read_bytes()[:200_000]
    files = [tmp_path / f"{k}.bin" for k in range(3)]
    for file, piece in zip(files, np.array_split(np.frombuffer(stream, "u1"), 3), strict=True):
        piece.tofile(file)
    plan = tx.telemetry.Plan.load(next(folder.glob("*.xml")))
    whole = tx.telemetry.decode(files, plan)
    assert_same_dataset(tx.cluster.decode(files, plan, output=tmp_path, scheduler=client), whole)


@pytest.fixture(scope="module")
def alphas():
    eq = tx.orbits.Equilibrium.solovev()
    return eq, tx.orbits.Particles.ensemble(eq, 101, species="alpha", energy=3.5e6)


def assert_same_result(found, expected):
    assert str(found) == str(expected)
    np.testing.assert_equal(*(asdict(each._run.markers.state) for each in (found, expected)))
    for name in "position", "time":
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    # This is summed a launch at a time, and launches are cut by the clock.
    np.testing.assert_allclose(found.momentum_drift, expected.momentum_drift, 1e-9, 1e-16)


@pytest.mark.parametrize(("method", "dtype"), [("full", "float64"), ("guiding-centre", "float32")])
def test_orbits_whatever_the_split(client, alphas, device, method, dtype):
    options = {"device": device, "dtype": dtype, "interval": 2e-6, "poincare": 2}
    expected = tx.orbits.trace(*alphas, 1e-5, method, **options)
    assert 0 < (expected.status == tx.orbits.Status.HIT_WALL).sum() < len(expected)
    for parts in 1, 7:
        found = tx.cluster.trace(*alphas, 1e-5, method, scheduler=client, parts=parts, **options)
        assert_same_result(found, expected)


def test_orbits_outlive_a_worker_and_ctrl_c(client, alphas, tmp_path, monkeypatch):
    expected = tx.orbits.trace(*alphas, 1e-5)
    with sent_once(client, monkeypatch, tx.orbits.Equilibrium):
        assert_same_result(tx.cluster.trace(*alphas, 1e-5, scheduler=client), expected)
    with a_worker_dies(client, tmp_path):
        assert_same_result(tx.cluster.trace(*alphas, 1e-5, scheduler=client), expected)

    def interrupt(share):
        raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="interrupted"):
        begun = tx.cluster.trace(*alphas, 1e-5, scheduler=client, progress=interrupt)
    assert begun.interrupted
    np.testing.assert_array_equal(begun.time[::8], expected.time[::8])
    assert_same_result(begun.resume(), expected)
    assert_same_result(tx.cluster.resume(begun, scheduler=client), expected)


@pytest.mark.parametrize("method", ["full", "guiding-centre", "hybrid"])
def test_orbits_resume_as_in_one_process(client, alphas, method, tmp_path, command):
    plasma = tx.orbits.Plasma([0, 1], 1e20, 1e4, 1e4)
    options = {"plasma": plasma, "acceleration": 100, "interval": 2e-4}
    begun = tx.orbits.trace(*alphas, 5e-4, method, **options)
    expected, found = begun.resume(5e-4), tx.cluster.resume(begun, 5e-4, scheduler=client)
    np.testing.assert_array_equal(found.trajectory.position, expected.trajectory.position)
    np.testing.assert_allclose(found.momentum_drift, expected.momentum_drift)
    np.testing.assert_allclose(found.heating.ions, expected.heating.ions)
    begun.save(tmp_path / "run.nc")
    words = "orbits", "resume", tmp_path / "run.nc", "--time=500us"
    assert command(*words, "--scheduler", client.scheduler.address).out == f"{expected}\n"


def test_error_rates_outlive_a_worker(client, device, tmp_path, monkeypatch):
    job = tx.modem.qam(16), [4, 14.5], 7
    options = {"errors": 1000, "max_bits": 3e8, "device": device}
    expected = tx.modem.simulate_ber(*job, **options)
    assert expected.bits[0] < 3e8 <= expected.bits[1] and expected.bit_errors.all()
    for watch in sent_once(client, monkeypatch, type(job[0])), a_worker_dies(client, tmp_path):
        with watch:
            found = tx.cluster.simulate_ber(*job, **options, scheduler=client)
        np.testing.assert_equal(vars(found), vars(expected))


def test_ber_command_on_a_cluster_of_its_own(command):
    words = "modem", "ber", "-c", "16qam", "--ebn0", "0,4"
    tx.set_threads(1)
    try:
        found = command(*words, "--scheduler", "local")
    finally:
        tx.set_threads(None)
    assert (found.status, found.out) == (0, command(*words).out)


def test_lazy_sampling_outlives_a_worker(client, device, tmp_path):
    array, rng = pytest.importorskip("dask.array"), np.random.default_rng(0)
    texture, points = tx.Texture(rng.random((9, 8)), device=device), 8 * rng.random((999, 2))
    lazy = texture.sample(array.from_array(points, (50, 2)))
    with a_worker_dies(client, tmp_path, task=""):
        np.testing.assert_array_equal(lazy.compute(scheduler=client), texture.sample(points))


def test_a_lazy_texture_reaches_each_worker_once(client):
    """Dask's memory manager, which drops spare copies, runs while the workers wait for points."""
    array, texture = pytest.importorskip("dask.array"), tx.Texture(np.arange(5.0), filter="cubic")
    points = array.ones((60, 1), chunks=1).map_blocks(lambda block: time.sleep(0.05) or block)
    lazy = texture.sample(points)
    with distributed.get_task_stream(client) as tasks:
        future = client.compute(lazy)
        while not future.done():
            client.amm.run_once()
    np.testing.assert_allclose(future.result(), 1)
    (name,) = (key for key in lazy.dask if str(key).startswith("texture-"))
    received = client.run(
        lambda dask_worker: sum(name in log["keys"] for log in dask_worker.transfer_incoming_log)
    )
    made = [task["worker"] for task in tasks.data if task["key"] == name]
    assert [count + made.count(worker) for worker, count in received.items()] == [1, 1]


def test_sample_command(client, command, tmp_path, device, monkeypatch):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "grid.npy", rng.random((9, 8)))
    np.save(tmp_path / "points.npy", 7 * rng.random((400_000, 2)))
    monkeypatch.chdir(tmp_path)
    words = f"sample grid.npy --points points.npy --device {device}".split()
    assert not command(*words, "-o", "one.npy").status
    with sent_once(client, monkeypatch, PortableTexture):
        assert not command(*words, "-o", "many.npy", "--scheduler", client.scheduler.address).status
    np.testing.assert_array_equal(np.load("many.npy"), np.load("one.npy"))


def test_decode_command(client, command, archive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = "telemetry", "decode", *(file.name for file in archive), "-o"
    one = command(*words, "one")
    many = command(*words, "many", "--scheduler", client.scheduler.address)
    assert (many.status, many.err) == (0, one.err.replace("one/", "many/"))
    assert many.out == one.out.replace("one/", "many/").replace(".parquet", "")
    assert (tmp_path / "many/report.csv").read_bytes() == (tmp_path / "one/report.csv").read_bytes()
    assert pq.read_table("many/apid81").equals(pq.read_table("one/apid81.parquet"))


def test_trace_command(client, command):
    words = "orbits", "trace", "solovev", "--species=alpha", "--energy=3.5MeV", "--time=10us"
    assert command(*words, "--scheduler", client.scheduler.address) == command(*words)


def test_a_worker_with_the_gpu_resource_uses_its_gpu(client):
    def give(dask_worker, count):
        dask_worker.state.total_resources["GPU"] = count

    def devices():
        with working(client, None, None) as workers:
            return set(workers.map(lambda _, device, piece: device, range(4)))

    assert devices() == {"cpu"}
    client.run(give, count=1)
    try:
        if tx.devices()[-1].available:
            assert devices() == {"cuda:0"}
        else:
            with pytest.raises(RuntimeError, match="'cuda' is not available"):
                devices()
    finally:
        client.run(give, count=0)


def test_refusals(client, command, alphas, archive, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="parts must be at least 1"):
        tx.cluster.trace(*alphas, 1e-6, scheduler=client, parts=0)
    with pytest.raises(ValueError, match="no Dask client"):
        tx.cluster.trace(*alphas, 1e-6)
    with pytest.raises(FileNotFoundError):
        tx.cluster.decode([*archive, tmp_path / "absent"], output=tmp_path, scheduler=client)
    words = "telemetry", "decode", archive[0], "-o", tmp_path / "out", "--scheduler"
    assert "'local' or an address" in command(*words, "locl").err
    assert "--timing" in command(*words, "local", "--timing").err
    brief = sys.modules["dask"].config.set({"distributed.comm.timeouts.connect": "0.2s"})
    with socket.socket() as deaf, brief:
        deaf.bind(("127.0.0.1", 0))
        assert "no Dask scheduler" in command(*words, f"127.0.0.1:{deaf.getsockname()[1]}").err
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "texels[dask]" in command(*words, "local").err
    assert not listing(tmp_path / "out")


@pytest.mark.parametrize("processes", [2, 3])
def test_ctrl_c_at_a_terminal_prints_no_traceback(processes, tmp_path):
    """The signal goes to the whole group, while the first worker starts or once both have."""
    words = "modem ber -c qpsk --ebn0 20 --max-bits 1e13 --scheduler local"
    program = "import texels.cli, texels; texels.set_threads(2); texels.cli.main()"
    with subprocess.Popen(
        [sys.executable, "-c", program, *words.split()],
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        children, deadline = psutil.Process(run.pid).children, time.monotonic() + PATIENCE
        while len(started := children()) < processes and time.monotonic() < deadline:
            time.sleep(0.05)
        time.sleep(0.3 if processes == 2 else 5)
        os.killpg(run.pid, signal.SIGINT)
        assert "Traceback" not in run.communicate(timeout=PATIENCE)[1]
    assert run.returncode == 130
    assert all(each.status() == "zombie" for each in psutil.wait_procs(started, 5)[1])
