import gzip
import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

import texels as tx
from texels.modem.simulation import _simulate


def test_sample_a_real_table(command, data, device, tmp_path):
    path = data / "equilibria/Bfile.txt"
    rows = np.loadtxt(path).reshape(65, 65, 6)
    peer = RegularGridInterpolator((rows[:, 0, 0], rows[0, :, 1]), rows[..., 2:])
    run = command("sample", path, "--ndim", 2, "--at", "1.0,0.1", "--device", device, "--timing")
    found = np.loadtxt(run.out.splitlines(), delimiter=",", skiprows=1)
    np.testing.assert_allclose(found, [1, 0.1, *peer([1, 0.1])[0]], atol=1e-12)
    assert run.out.startswith("R,Z,Br,Bz,Bt,psi\n")
    assert "upload" in run.err


def test_sample_points_by_name_into_files(command, device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "grid.csv").write_text("R,Z,@cost$_$\n0,0,0\n0,1,1\n1,0,10\n1,1,11\n")
    (tmp_path / "points.csv").write_text("id,z,r\na,0.5,0\nb,0,7\n")
    options = "--ndim", 2, "--points", "points.csv", "--device", device
    run = command("sample", "grid.csv", *options, "-o", "out.csv", "--plot", "grid.png")
    assert "1 of 2 points lie outside" in run.err
    assert (tmp_path / "out.csv").read_text() == "R,Z,'@cost$_$\n0.0,0.5,0.5\n7.0,0.0,10.0\n"
    assert (tmp_path / "grid.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("grid", "points", "said"),
    [
        ("R,Z,B", "Z [m],R (m)\n0.5,1", ""),
        ("R [m],Z [m],B [T]", "z,r\n0.5,1", ""),
        ("R [m],Z [m],B [T]", "Z_m,label,R_m\n0.5,a,1", "warning: .*label"),
        ("R,Z,B", "Z,R\nNA,NA\n0.5,1", "error: .* line 2, column 1: 'NA' is not a number"),
        ("R,Z,B", "radius,Z\n1,0.5", "warning: .* taken to be the grid.s R, Z"),
        ("R,Z,B", "Z [cm],R\n0.5,1", "warning: .* cm is not converted"),
        ("R,Z,B", "Z,radius\n0.5,1", "error: .* neither by name nor in order"),
        ("R [m],Z [m],B", "R [cm],Z [cm]\n100,50", "error: .* in cm, but the grid's is in m"),
    ],
)
def test_coordinates_are_never_swapped(command, tmp_path, monkeypatch, grid, points, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "grid.csv").write_text(f"{grid}\n0,0,0\n0,1,1\n1,0,10\n1,1,11\n")
    (tmp_path / "points.csv").write_text(points)
    run = command("sample", "grid.csv", "--ndim", 2, "--points", "points.csv")
    assert re.match(said or "$", run.err)
    assert said.startswith("error") or run.out.endswith("1.0,0.5,10.5\n")


def test_ctrl_c_keeps_the_error_rates_that_are_done(command, tmp_path, monkeypatch):
    words, count, streams = ("modem", "ber", "-c", "qpsk", "--ebn0"), _simulate._count_until, []
    expected = command(*words, "0,4").out

    def twice(*arguments):
        if len(streams) == 2:
            raise KeyboardInterrupt
        streams.append(arguments)
        return count(*arguments)

    monkeypatch.setattr(_simulate, "_count_until", twice)
    run = command(*words, "0,4,8", "-o", tmp_path / "rates.png")
    assert (run.status, run.out) == (130, expected)
    assert "will hold CSV" in run.err
    assert len((tmp_path / "rates.png").read_text().splitlines()) == 3


def test_tables_of_an_earlier_run_are_pointed_out(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said = []
    for apid in 1, 1, 2:
        (tmp_path / "pass.bin").write_bytes(bytes([0, apid, 0xC0, 0, 0, 0, 42]))
        said.append(command("telemetry", "decode", "pass.bin", "-o", "out").err)
    assert said[:2] == ["", ""] and said[2].endswith("did not write: apid1.parquet\n")


def test_orbits_on_the_texture_unit(command, device):
    line = "orbits trace solovev --species d --energy 10keV -n 8 --time 1us --interpolation linear"
    exact, rounded = (
        command(*line.split(), "--device", device, "--precision", precision).out
        for precision in ("exact", "hardware")
    )
    assert "8 confined" in rounded and rounded != exact


def test_advect(command, device, tmp_path):
    field = np.random.default_rng(0).random((6, 7, 8, 4), "f4")
    np.save(tmp_path / "v.npy", field)
    options = "--dt", 0.5, "--steps", 4, "--components", "xyz", "--device", device
    assert not command(
        "fluid", "advect", tmp_path / "v.npy", *options, "-o", tmp_path / "o.npy"
    ).status
    for _ in range(4):
        field = tx.fluid.advect(field, field, 0.5, components="xyz")
    np.testing.assert_allclose(np.load(tmp_path / "o.npy"), field, atol=1e-5)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sample absent.txt --ndim 1 --at 1", "absent.txt: No such file"),
        ("sample grid.txt --at 1", "--ndim"),
        ("sample grid.txt --ndim 1 --at 1,2", "--at takes 1 numbers"),
        ("sample grid.txt --ndim 1 --at 1 -o no/out.csv", "no folder"),
        ("sample grid.txt --ndim 1 --at 1 --device cuda:99", "not available"),
        ("sample grid.txt --ndim 1 --at 1 --plot grid.txt", "would overwrite"),
        ("sample grid.txt --ndim 1 --at 1 -o out.csv --plot picture", "picture type"),
        ("modem ber -c qpsk -o out.csv --plot rates.doc", "picture type"),
        ("modem map grid.txt -c qpsk -o out.npy --plot out.xyz", "picture type"),
        ("telemetry plot grid.txt --plan grid.txt --field a -o grid.txt", "would overwrite"),
        ("time unpack 0", "--nat makes"),
        ("orbits trace solovev --species e --energy 9MeV --time 1ns", "pass --relativistic"),
        ("sample grid.txt --ndim 1 --at 1 --filter keys --address extrapolate", "--filter keys"),
        ("fluid advect grid.txt --dt 1 -o out.npy", "not a whole .npy"),
    ],
)
def test_a_failure_is_one_line(command, tmp_path, monkeypatch, line, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "grid.txt").write_text("0 1\n1 2\n")
    run = command(*line.split())
    assert (run.status, run.out, run.err.count("\n")) == (1, "", 1)
    assert cause in run.err
    assert len(list(tmp_path.iterdir())) == 1


def test_devices(command):
    assert command("devices").out.startswith("cpu")


def test_demo(command, device, tmp_path):
    run = command("demo", "-o", tmp_path, "--device", device)
    assert "All answers checked" in run.out, run.err
    assert list(tmp_path.glob("*.png"))


def test_bench(command, device):
    run = command("bench", "--device", device)
    assert run.out.count("of copy") == 5, run.err
    assert "steps/s" in run.out


def test_a_constellation_with_an_empty_column_is_refused(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "points.csv").write_text("I,Q\n-1.5,\n1.5,\n-1.5,\n1.5,\n")
    (tmp_path / "data.bin").write_bytes(b"ab")
    run = command("modem", "map", "data.bin", "-c", "points.csv", "-o", "out.npy")
    assert "line 4: the point is that of line 2" in run.err


def test_pandas_row_numbers_are_not_coordinates(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("grid.csv").write_text(",x,h\n0,0,5\n1,10,7")
    Path("points.csv").write_text(",x\n0,1")
    run = command("sample", "grid.csv", "--ndim", 1, "--points", "points.csv")
    assert np.loadtxt(run.out.split()[1:], delimiter=",").tolist() == pytest.approx([1, 5.2])


def test_sample_reads_and_writes_pipes_and_odd_names(tmp_path):
    grid = os.fsencode(tmp_path) + b"/caf\xe9.csv.gz"
    with gzip.open(grid, "wt") as file:
        file.write("x,h\n0,5\n10,7\n")
    words = "--ndim 1 --points /dev/stdin -o /dev/stdout --plot", tmp_path / "h.png"
    line = [sys.executable, "-m", "texels", "sample", grid, *words[0].split(), words[1]]
    run = subprocess.run(line, input="x\n5\n", capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert np.loadtxt(run.stdout.split(), delimiter=",", skiprows=1).tolist() == [5, 6]


def test_advect_on_a_full_disk_keeps_the_old_file(tmp_path):
    np.save(tmp_path / "v.npy", np.zeros((32, 32, 2), "f4"))
    (tmp_path / "out.npy").write_bytes(b"old")
    run = subprocess.run(
        [sys.executable, "-m", "texels", "fluid", "advect", "v.npy", "--dt=1", "-o", "out.npy"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000)),
    )
    assert run.returncode == 1 and re.fullmatch(r"error: out.npy: .*\n", run.stderr)
    assert (tmp_path / "out.npy").read_bytes() == b"old" and len(list(tmp_path.iterdir())) == 2


def test_every_command_takes_threads(command, tmp_path, monkeypatch):
    import typer

    from texels.cli import app

    groups = typer.main.get_command(app).commands.values()
    commands = [
        each for group in groups for each in getattr(group, "commands", {0: group}).values()
    ]
    assert len(commands) > 15 and all("--threads" in c.params[-1].opts for c in commands)
    asked = []
    monkeypatch.setattr("texels.set_threads", asked.append)
    np.save(tmp_path / "line.npy", [0.0, 2.0])
    run = command("sample", tmp_path / "line.npy", "--at", 0.5, "--threads", 1)
    assert run.out.endswith("0.5,1.0\n") and asked == [1, None]
