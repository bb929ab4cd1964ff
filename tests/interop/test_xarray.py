import numpy as np
import pytest
import xarray as xr

import texels as tx

rng = np.random.default_rng(5)
DAYS = np.datetime64("2026-01-01", "ns") + np.array([0, 1, 3, 4, 9]) * np.timedelta64(1, "D")
AIR = xr.DataArray(
    rng.normal(size=(5, 6, 8)).astype("f4"),
    {
        "time": DAYS,
        "lat": ("lat", [60.0, 45, 20, 0, -30, -60], {"units": "degrees_north"}),
        "lon": np.arange(8) * 45,
        "area": (("lat", "lon"), rng.random((6, 8)), {"units": "m2"}),
        "height": 2.0,
    },
    ("time", "lat", "lon"),
    name="air",
    attrs={"units": "K"},
)
# Since 2026.12, xarray keeps float32, as we do.
WIDENS_FLOATS = AIR.interp(lat=1).dtype == np.float64


def track(*values):
    return xr.DataArray(list(values), {"fix": np.arange(len(values)) * 10})


def check(found, expected):
    xr.testing.assert_allclose(found, expected, atol=2e-6)
    pairs = [
        each.to_dataset() if isinstance(each, xr.DataArray) else each for each in (found, expected)
    ]
    if WIDENS_FLOATS:
        narrow = {n: v.dtype for n, v in pairs[0].data_vars.items() if v.dtype == np.float32}
        pairs[1] = pairs[1].assign({n: pairs[1][n].astype(t) for n, t in narrow.items()})
    summaries = [
        (data.attrs, {name: (v.dims, v.attrs, v.dtype) for name, v in data.variables.items()})
        for data in pairs
    ]
    assert summaries[0] == summaries[1]


CASES = {
    "outer": {"lat": np.linspace(-70, 70, 9), "lon": [0, 22.5, 300, 400]},
    "scalars": {"lat": 10, "time": "2026-01-02T06"},
    "times": {"time": DAYS[:3] + np.timedelta64(7, "h")},
    "points": {"lat": track(1.0, 50, 99), "lon": track(3.0, 200, 7), "time": DAYS[1:3]},
    "renamed": {"lon": xr.DataArray([10.0, 20], dims="station", attrs={"long_name": "east"})},
    "curvilinear": {
        "lat": xr.DataArray(rng.uniform(-60, 60, (3, 4)), dims=("y", "x")),
        "lon": xr.DataArray(rng.uniform(0, 300, 4), dims="x"),
    },
}


@pytest.mark.parametrize("method", ["linear", "nearest"])
@pytest.mark.parametrize("case", CASES)
def test_it_gives_what_xarray_gives(case, method):
    found = tx.interp(AIR, method=method, **CASES[case])
    check(found, AIR.interp(CASES[case], method))
    assert found.dtype == np.float32


def test_targets_along_one_of_the_datas_own_dimensions():
    air, new = AIR.astype(float), {"lat": xr.DataArray([1.0, 2, 30, 40, -50], {"time": DAYS})}
    check(tx.interp(air, new), air.interp(new))


@pytest.mark.parametrize("method", ["linear", "nearest", "cubic"])
def test_no_targets_and_missing_ones(method):
    assert tx.interp(AIR, lon=np.array([]), method=method).shape == (5, 6, 0)
    assert tx.interp(AIR, lon=np.nan, method=method).isnull().all()


@pytest.mark.parametrize("kwargs", [{}, {"fill_value": "extrapolate"}])
def test_cubic_and_what_lies_outside(kwargs):
    # xarray solves for a spline of several axes only to 1e-5, so it is given one at a time.
    lat, lon = np.linspace(-70, 70, 9), [-5, 22.5, 300]
    expected = AIR.interp({"lat": lat}, "cubic", kwargs={"fill_value": "extrapolate"})
    expected = expected.interp({"lon": lon}, "cubic", kwargs=kwargs)
    found = tx.interp(AIR, {"lat": lat, "lon": lon}, "cubic", kwargs=kwargs)
    check(found[:, 1:-1], expected[:, 1:-1])
    check(
        tx.interp(AIR, {"lat": lat}, "cubic", kwargs=kwargs),
        AIR.interp({"lat": lat}, "cubic", kwargs=kwargs),
    )


def test_a_fill_value():
    new, kwargs = CASES["outer"], {"fill_value": -1}
    check(tx.interp(AIR, new, kwargs=kwargs), AIR.interp(new, kwargs=kwargs))


def test_a_dataset_out_of_order():
    others = {
        "count": ("lon", np.arange(8)),
        "label": ("lon", list("abcdefgh")),
        "flag": ("time", DAYS),
    }
    data = xr.Dataset({"air": AIR, **others}, attrs={"title": "trial"}).isel(
        lon=[3, 0, 1, 2, 7, 6, 5, 4]
    )
    new = {"lon": [10.0, 100], "time": DAYS[:2] + np.timedelta64(6, "h")}
    found, expected = tx.interp(data, new), data.interp(new)
    assert (found["flag"] == new["time"]).all()
    check(
        found if "flag" in expected else found.drop_vars("flag"), expected
    )  # Old xarray drops it.


@pytest.mark.parametrize("case", ["outer", "points"])
def test_it_is_lazy_along_the_other_dimensions(case):
    new = {name: x for name, x in CASES[case].items() if name != "time"}
    found = tx.interp(AIR.chunk(time=2, lat=3), new)
    assert found.chunksizes["time"] == (2, 2, 1)
    check(found.compute(), AIR.interp(new))


def test_values_on_the_gpu(cupy):
    for new in CASES["outer"], CASES["points"]:
        found = tx.interp(AIR.copy(data=cupy.asarray(AIR.values)), new)
        np.testing.assert_allclose(found.data.get(), AIR.interp(new), atol=2e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"latitude": 3}, "latitude is not among the dimensions: time, lat, lon"),
        ({"lat": 3, "method": "pchip"}, "method must be one of"),
        ({"lat": [3, 61], "kwargs": {"bounds_error": True}}, "lat = 61 is outside"),
        ({"lat": 3, "kwargs": {"order": 2}}, "not order"),
        ({"time": 3}, "holds times"),
        ({"lat": np.ones((2, 2))}, "name them"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tx.interp(AIR, **arguments)
