import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import ndimage

rng = np.random.default_rng(8)
DIMS = "time", "level", "lat", "lon"
WINDS = xr.Dataset(
    {name: (DIMS, rng.normal(size=(3, 2, 5, 8)), {"units": "m/s"}) for name in "uv"},
    {
        "time": np.array(["2026-01-01", "2026-01-02", "2026-01-05"], "M8[ns]"),
        "level": [850.0, 500.0],
        "lat": ("lat", [60.0, 45, 20, 0, -30], {"units": "degrees_north"}),
        "lon": np.arange(8) * 45.0,
    },
)


@pytest.fixture(autouse=True)
def winds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    WINDS.to_netcdf("winds.nc", engine="h5netcdf")


def table(run):
    assert run.status == 0, run.err
    return pd.read_csv(io.StringIO(run.out))


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_variables_at_a_date_and_across_the_seam(command, device, engine):
    WINDS.to_netcdf("winds.nc", engine=engine)
    options = "--variable u --variable v --period lon=360 --at 2026-01-03T06,700,50,-260"
    run = command("sample", "winds.nc", *options.split(), "--device", device)
    expected = WINDS.interp(time=np.datetime64("2026-01-03T06"), level=700, lat=50, lon=100)
    found = table(run).iloc[0]
    assert (found["time"], run.err) == ("2026-01-03T06:00:00", "")
    assert [found["u [m/s]"], found["v [m/s]"]] == pytest.approx(expected.to_array().values)


def test_a_track_as_pandas_saves_it(command):
    times = pd.to_datetime(["2026-01-01 12:30", "2026-01-04 00:00"])
    track = pd.DataFrame({"lon": [10, 200], "lat [deg]": [1, 2], "level": 600, "time": times})
    track.to_csv("track.csv")
    run = command(
        "sample", "winds.nc", "--variable", "u", "--points", "track.csv", "--plot", "u.png"
    )
    fixes = {name.split()[0]: xr.DataArray(track[name].values) for name in track}
    np.testing.assert_allclose(table(run)["u [m/s]"], WINDS.u.interp(fixes))


def test_a_climate_calendar_and_a_coast(command):
    days = xr.date_range("2001-02-29", periods=3, calendar="360_day", use_cftime=True)
    sea = xr.DataArray([[1, np.nan], [3, np.nan], [5, 9]], {"time": days, "x": [0, 1]}, name="sst")
    sea.to_netcdf("sea.nc", engine="h5netcdf", encoding={"sst": {"_FillValue": -999}})
    found = table(command("sample", "sea.nc", "--at", "2001-02-29T12,0.4", "--missing", "skip"))
    assert found.values.tolist() == [["2001-02-29 12:00:00", 0.4, 2.0]]


def test_derivatives_are_named(command):
    x, y = np.ogrid[:6, :6]
    np.save("saddle.npy", x * x * 1.0 + 3 * x * y)
    options = "--names x,y,h --filter x=cubic --address extrapolate --at 2.5,1 --derivative"
    slopes, curvatures = (table(command("sample", "saddle.npy", *options.split(), k)) for k in "12")
    assert dict(slopes.iloc[0, 2:]) == pytest.approx({"dh/dx": 8, "dh/dy": 7.5})
    assert curvatures["d2h/dx dy"][0] == pytest.approx(3)


def test_resampling_an_image(command):
    np.save("image.npy", image := rng.integers(0, 255, (9, 7), np.uint8))
    options = "--resample 5,6 --matrix 0.8,0.31,0.1,-0.3,0.8,1.53 --dtype uint8 -o turned.npy"
    assert command("sample", "image.npy", *options.split()).status == 0
    matrix = [[0.8, 0.31, 0.1], [-0.3, 0.8, 1.53]]
    expected = ndimage.affine_transform(image, matrix, 0, (5, 6), order=1, mode="nearest")
    np.testing.assert_array_equal(np.load("turned.npy"), expected, strict=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("winds.nc --at 1", "among those of winds.nc: u, v"),
        ("winds.nc --variable w --at 1", "among those of winds.nc: u, v"),
        ("winds.nc --variable u --at 20260102,600,0,0", "needs a date"),
        ("winds.nc --variable u --at 2026-01-02,600", "takes 4 numbers"),
        ("winds.nc --variable u --at 2027-01-01,600,0,0 --address raise", "2027-01-01"),
        ("winds.nc --variable u --at 2026-01-02,600,0,0 --period x=360", "not among the axes"),
        ("winds.nc --variable u --resample 2,2,2,2", "name it with -o"),
        ("winds.nc --variable u --at 1 --antialias", "go with --resample"),
        ("text.nc --at 1", "text.nc cannot be read as netCDF"),
        ("short.nc --at 1", "short.nc cannot be read as netCDF"),
    ],
)
def test_refusals(command, tmp_path, options, message):
    (tmp_path / "text.nc").write_text("x,y\n")
    (tmp_path / "short.nc").write_bytes((tmp_path / "winds.nc").read_bytes()[:3000])
    run = command("sample", *options.split())
    assert run.status == 1 and message in run.err and run.err.count("\n") == 1
