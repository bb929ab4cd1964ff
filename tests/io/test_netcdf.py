"""What we write reads alike in netCDF4-python, in xarray and in our own reader."""

import warnings

import numpy as np
import pytest

import texels as tx
from texels.io import (
    NetcdfGroup,
    NetcdfVariable,
    append_netcdf,
    atomic_output,
    read_netcdf,
    write_netcdf,
)

netcdf4 = pytest.importorskip("netCDF4")
xarray = pytest.importorskip("xarray")
ENGINES = "netcdf4", "h5netcdf"


def rows(**columns):
    variables = {name: NetcdfVariable(("row",), np.asarray(v)) for name, v in columns.items()}
    return NetcdfGroup({"title": "rows"}, variables)


def example():
    field = np.random.default_rng(0).random((40, 30), np.float32)
    variables = {
        "field": NetcdfVariable(("x", "y"), field, {"units": "m/s", "long_name": "Δψ"}),
        "x": NetcdfVariable(("x",), np.arange(40) / 2),
        "label": NetcdfVariable(("y",), np.array(["é"] * 30)),
        "flag": NetcdfVariable(("y",), np.arange(30) > 3),
        "nothing": NetcdfVariable(("x", "none"), np.empty((40, 0))),
        "scalar": NetcdfVariable((), np.float64(2.5)),
    }
    inner = NetcdfGroup({"dt": 0.25}, {"counts": NetcdfVariable(("k",), np.arange(500))})
    return NetcdfGroup({"title": "Δ", "notes": "", "steps": 3}, variables, {"inner": inner})


@pytest.mark.parametrize("engine", ENGINES)
def test_xarray_reads_every_kind_of_variable(engine, tmp_path):
    write_netcdf(tmp_path / "a.nc", contents := example())
    with xarray.open_dataset(tmp_path / "a.nc", engine=engine) as found:
        assert found.attrs == contents.attributes
        for name, (dimensions, values, attributes) in contents.variables.items():
            assert (found[name].dims, found[name].attrs) == (dimensions, attributes)
            np.testing.assert_array_equal(found[name], values)
        assert found.flag.dtype == bool
    with xarray.open_dataset(tmp_path / "a.nc", engine=engine, group="inner") as found:
        assert found.attrs["dt"] == 0.25
        assert found.counts.sum() == 124750


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4"])
def test_no_integer_is_taken_for_a_missing_value(dtype, tmp_path):
    limits = np.iinfo(dtype)
    batches = np.array([[1, 2, 3], [limits.min, limits.min + 1, limits.max], [4, 5, 6]], dtype)
    with atomic_output(tmp_path / "a.nc") as temporary:
        for batch in batches:
            append_netcdf(temporary, rows(count=batch, other=batches[0]))
    with netcdf4.Dataset(tmp_path / "a.nc") as file:
        assert file["count"][:].tolist() == batches.ravel().tolist()
        assert file["other"].dtype == dtype
    for engine in ENGINES:
        with xarray.open_dataset(tmp_path / "a.nc", engine=engine) as found:
            assert found["count"].values.tolist() == batches.ravel().tolist()
            assert found["count"].dims == ("row",)


def test_times_keep_their_nanoseconds_in_xarray_and_parse_in_netcdf4(tmp_path):
    day = 86400 * 10**9
    offsets = np.random.default_rng(1).integers(-49 * day, 49 * day, 5000)
    times = np.datetime64("2024-05-10T09:27:42.123456789") + np.r_[0, offsets].astype("m8[ns]")
    times[7] = "NaT"
    with atomic_output(tmp_path / "a.nc") as temporary:
        for batch in np.array_split(times, 3):
            append_netcdf(temporary, rows(time=batch))
    with xarray.open_dataset(tmp_path / "a.nc") as found:
        np.testing.assert_array_equal(found.time, times)
    with netcdf4.Dataset(tmp_path / "a.nc") as file:
        first = netcdf4.num2date(file["time"][0], file["time"].units, file["time"].calendar)
        assert first.isoformat() == "2024-05-10T09:27:42.123457"


def test_times_that_lose_nanoseconds_are_reported(tmp_path):
    times = np.array(["2020-01-01", "2024-01-01T00:00:00.000000001"], "M8[ns]")
    with pytest.warns(UserWarning, match="nanosecond"):
        write_netcdf(tmp_path / "a.nc", rows(time=times))
    with warnings.catch_warnings(action="error"):
        write_netcdf(tmp_path / "a.nc", rows(time=times.astype("M8[us]")))


def flattened(group):
    arrays = {name: (v.values.tobytes(), v.attributes) for name, v in group.variables.items()}
    return group.attributes, arrays, {name: flattened(g) for name, g in group.groups.items()}


def test_a_flipped_bit_never_changes_what_is_read(tmp_path):
    write_netcdf(path := tmp_path / "a.nc", example())
    good, whole, refused = path.read_bytes(), flattened(read_netcdf(path)), 0
    for bit in np.random.default_rng(2).integers(8 * len(good), size=150):
        damaged = bytearray(good)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        try:
            assert flattened(read_netcdf(path)) == whole
        except tx.FormatError as error:
            assert str(path) in str(error)
            refused += 1
    assert refused > 50
