"""Named columns, tuples and DataArrays, which must never be matched to the wrong axes in silence."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import texels as tx

DAYS = np.array(["2026-01-01", "2026-01-03"], "M8[ns]")
LATITUDE, LONGITUDE = np.arange(0.0, 50, 10), np.arange(0.0, 120, 30)
SST = xr.DataArray(
    np.array([0, 2000.0])[:, None, None] + LATITUDE[:, None] + LONGITUDE / 1000,
    {"time": DAYS, "latitude": LATITUDE, "longitude": LONGITUDE},
    name="sst",
)
POINT = {"lon": [10.0], "time": [np.datetime64("2026-01-02")], "Lat": [20.0]}


def test_named_columns_are_matched_to_the_dimensions():
    table, t = pd.DataFrame(POINT), pickle.loads(pickle.dumps(tx.Texture(SST)))
    for points in table, table.to_records(index=False), table.assign(ship="Meteor"):
        np.testing.assert_allclose(t.sample(points), [1020.01])
    np.testing.assert_allclose(tx.Texture(SST[0]).sample(table), [20.01])
    with pytest.raises(ValueError, match="neither by name nor in order"):
        tx.Texture(SST[0]).sample(pd.DataFrame({"lon": [10.0], "y": [20.0]}))
    with pytest.warns(UserWarning, match="a, b are taken to be the grid's latitude, longitude"):
        assert tx.Texture(SST[0]).sample(pd.DataFrame({"a": [20.0], "b": [0.0]})) == 20


@pytest.mark.parametrize("heads", ["time,lon,lat", "Date,Longitude,LAT"])
def test_the_command_knows_short_names(command, tmp_path, heads):
    SST.to_netcdf(grid := tmp_path / "sst.nc")
    (points := tmp_path / "points.csv").write_text(f"{heads}\n2026-01-02T00:00Z,10,20\n")
    done = command("sample", grid, "--points", points, "-o", tmp_path / "out.npy")
    assert (done.status, done.err) == (0, "")
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), [[1020.01]])


def test_netcdf_that_is_cut_short_or_was_not_all_written(command, tmp_path):
    netcdf = pytest.importorskip("netCDF4")
    with netcdf.Dataset(path := tmp_path / "a.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("x", 100)
        file.createVariable("h", "f4", "x")[:50] = np.arange(50)
    rows = command("sample", path, "--at", 1.5, "--at", 60).out.splitlines()[1:]
    np.testing.assert_array_equal(np.genfromtxt(rows, delimiter=",")[:, 1], [1.5, np.nan])
    path.write_bytes(path.read_bytes()[:-300])
    assert "cut short" in command("sample", path, "--at", 40).err


def test_an_update_is_transposed_and_other_coordinates_are_pointed_out():
    t = tx.Texture(SST[0])
    t.update(SST[1].T)
    np.testing.assert_allclose(t.sample([20, 10]), 2020.01)
    with pytest.warns(UserWarning, match="keeps its own latitude"):
        t.update(SST[1, ::-1])


def test_what_would_be_ignored_or_misread_is_pointed_out():
    with pytest.warns(UserWarning, match="np.stack"):
        tx.Texture(SST[0].values).sample((np.zeros(2), np.ones(2)))
    with pytest.warns(UserWarning, match="fill is not used"):
        tx.Texture([1.0, 2.0], fill=np.nan)
    with pytest.raises(ValueError, match="hyphens"):
        tx.Texture(SST[:, 0, 0]).sample(["20260102"])


def test_dates_in_text_label_a_result_in_the_axis_s_calendar():
    pytest.importorskip("cftime")
    data = SST.convert_calendar("noleap")
    found, wanted = tx.interp(data, time=["2026-01-02T12"]), data.interp(time=["2026-01-02T12"])
    xr.testing.assert_allclose(found, wanted)
