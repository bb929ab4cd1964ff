"""Many axes, uneven axes, periods, times, missing values and bounds."""

import datetime
import pickle

import numpy as np
import pytest
from sampling_reference import along, scattered
from scipy import interpolate

import texels as tx

rng = np.random.default_rng(14)
NAN = np.nan


def uneven(length, seed=0):
    return np.cumsum(np.random.default_rng(seed).uniform(0.1, 2, length))


def inside(axes, count=50):
    return np.stack([rng.uniform(x.min(), x.max(), count) for x in axes], -1)


def check_adjoint(texture, values, points):
    weights = rng.normal(size=texture.sample(points).shape)
    spread = texture.splat(points, weights)
    assert np.sum(weights * texture.sample(points)) == pytest.approx(np.nansum(values * spread))


@pytest.mark.parametrize("shape", [(4, 5, 3, 6), (3, 2, 3, 2, 3, 2, 3, 4)])
def test_many_axes_and_channel_axes(device, shape):
    axes = [uneven(n, k) if k % 2 else np.arange(n) * 0.5 for k, n in enumerate(shape)]
    values, points = rng.normal(size=(*shape, 2, 2)), inside(axes)
    texture = tx.Texture(values, len(shape), axes=axes, device=device)
    expected = interpolate.RegularGridInterpolator(axes, values)(points)
    np.testing.assert_allclose(texture.sample(points), expected, atol=1e-12)
    if len(shape) == 4:
        assert texture.gradient(points).shape == (50, 2, 2, 4)
        check_adjoint(texture, values, points)


@pytest.mark.parametrize(
    ("filters", "modes"),
    [
        (("linear", "cubic", "cubic"), ("border", "wrap", "border")),
        (("catmull-rom", "linear", "nearest"), ("mirror", "extrapolate", "border")),
        (("nearest", "bspline"), ("wrap", "clamp")),
    ],
)
def test_a_filter_for_each_axis(device, filters, modes):
    shape = (5, 7, 6)[: len(filters)]
    values, points = rng.normal(size=shape), scattered(shape, 60, beyond=3)
    expected = np.broadcast_to(values - 2, (60, *shape))
    for x, filter, mode, n in zip(points.T, filters, modes, shape, strict=True):
        matrix = np.array([along(unit, x, filter, mode, 0.0) for unit in np.eye(n)])
        expected = np.einsum("ip,pi...->p...", matrix, expected)
    texture = tx.Texture(values, filter=filters, address=modes, fill=2, device=device)
    np.testing.assert_allclose(texture.sample(points), expected + 2, atol=1e-11)


@pytest.mark.parametrize(
    "nodes", [uneven(1000), np.geomspace(1e-9, 1e9, 300), -uneven(7), np.array([0, 1e-300, 1.0])]
)
def test_the_search_of_uneven_nodes(device, nodes):
    values, order = rng.normal(size=len(nodes)), np.argsort(nodes)
    between = np.interp(rng.uniform(-3, len(nodes) + 3, 5000), np.arange(len(nodes)), nodes)
    x = np.concatenate([between, np.sort(between), nodes, np.nextafter(nodes, 0), [NAN, np.inf]])
    found = tx.Texture(values, axes=[nodes], device=device).sample(x)
    np.testing.assert_allclose(found, np.interp(x, nodes[order], values[order]), atol=1e-11)


def test_a_slope_just_below_a_node_is_that_of_one_cell(device):
    nodes = np.append(np.linspace(-1, -0.5, 40), [0.001, 5.0])
    texture = tx.Texture(3 * nodes, axes=[nodes], device=device)
    np.testing.assert_allclose(texture.gradient([[np.nextafter(0.001, 0)]]), 3)


def test_the_uneven_spline_is_rect_bivariate_splines(device):
    x, y, values = uneven(9), uneven(12, 1), rng.normal(size=(9, 12))
    peer, points = interpolate.RectBivariateSpline(x, y, values), inside([x, y])
    texture = tx.Texture(
        values[::-1], None, "cubic", "extrapolate", axes=[x[::-1], y], device=device
    )
    np.testing.assert_allclose(texture.sample(points), peer.ev(*points.T), atol=1e-11)
    np.testing.assert_allclose(texture.gradient(points)[:, 0], peer.ev(*points.T, 1), atol=1e-10)
    second = [[peer.ev(*points.T, 2 - i - j, i + j) for j in (0, 1)] for i in (0, 1)]
    np.testing.assert_allclose(texture.hessian(points), np.moveaxis(second, -1, 0), atol=1e-9)
    check_adjoint(texture, values[::-1], points)


@pytest.mark.parametrize("length", [3, 4, 30])
@pytest.mark.parametrize("mode", ["extrapolate", "clamp", "border", "wrap"])
def test_the_uneven_spline_in_each_mode(device, mode, length):
    nodes, values = uneven(length), rng.normal(size=length) + 1j * rng.normal(size=length)
    x = np.append(rng.uniform(nodes[0] - 4, nodes[-1] + 4, 200), nodes)
    period = np.ptp(nodes) + 0.7 if mode == "wrap" else None
    if mode == "wrap":
        closed = np.append(nodes, nodes[0] + period), np.append(values, values[0])
        peer = interpolate.CubicSpline(*closed, bc_type="periodic")
    elif mode == "extrapolate":
        peer = interpolate.CubicSpline(nodes, values)
    else:
        steps = np.pad(np.diff(nodes), 90, "edge")
        more = np.append(0, steps.cumsum()) - steps[:90].sum() + nodes[0]
        how = {"mode": "edge"} if mode == "clamp" else {"constant_values": 2j}
        peer = interpolate.CubicSpline(more, np.pad(values, 90, **how))
    options = {
        "filter": "cubic",
        "address": mode,
        "axes": nodes,
        "period": period,
        "device": device,
    }
    texture = tx.Texture(values, fill=2j, **options)
    np.testing.assert_allclose(texture.sample(x), peer(x), 1e-10, 1e-10)
    assert np.isnan(texture.sample([NAN])).all()
    if mode == "border":
        assert texture.sample([-np.inf, 1e9]).tolist() == [2j, 2j]
    check_adjoint(tx.Texture(values, **options), values, x)


@pytest.mark.parametrize("nodes", [[0, 90, 180, 270, 360], [0, 50, 180, 300, 360]])
@pytest.mark.parametrize("length", [4, 5])
def test_a_period_with_or_without_its_end(device, nodes, length):
    values, x = np.array([1.0, 0, -1, 0, 1]), np.append(rng.uniform(-900, 900, 99), [-90, 450, 360])
    given = {"axes": [nodes[:length]], "period": 360, "device": device}
    texture = tx.Texture(values[:length], **given)
    np.testing.assert_allclose(texture.sample(x), np.interp(x % 360, nodes, values), atol=1e-12)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(texture)).sample(x), texture.sample(x))
    assert texture.axes[0].tolist() == nodes[:length]
    spline = tx.Texture(values[:length], filter="cubic", **given)
    peer = interpolate.CubicSpline(nodes, values, bc_type="periodic")
    np.testing.assert_allclose(spline.sample(x), peer(x), atol=1e-12)
    check_adjoint(spline, values[:length], x)


def test_a_period_on_one_axis(device):
    values = np.array([[1.0, 0, -1, 0, 1], [3, 2, 1, 2, 3]])
    texture = tx.Texture(
        values, None, "linear", "raise", spacing=(1, 90), period=(None, 360), device=device
    )
    assert texture.sample([[0, -90], [0, 450], [1, 720]]).tolist() == [0, 0, 3]
    with pytest.warns(UserWarning, match="their values differ"):
        texture.update(values + np.arange(5))


def test_dates_keep_their_precision(device):
    start, second = np.datetime64("2026-01-01T00:00:00", "ns"), np.timedelta64(1, "s")
    times = start + np.array([0, 400 * 86400, 400 * 86400 + 1]) * second
    texture = tx.Texture(np.float32([0, 0, 1000]), axes=[times], device=device)
    found = texture.sample(times[1] + np.array([1, 250, "NaT"], "m8[ms]"))
    np.testing.assert_allclose(found, [1, 250, NAN], 1e-5)
    assert texture.gradient(times[1:2] + np.timedelta64(1, "ms")) == 1000
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(texture)).axes[0], times)


def test_the_forms_of_points_with_times():
    pandas = pytest.importorskip("pandas")
    day, noon = np.timedelta64(1, "D"), np.datetime64("2026-03-01T12")
    values, origin = [[0.0, 2], [10, 12]], (np.datetime64("2026-03-01"), 0)
    texture = tx.Texture(values, address="raise", origin=origin, spacing=(day, 2))
    for points in [
        (np.array([noon]), np.array([1])),
        ([noon], [1]),
        [[noon, 1]],
        [(datetime.datetime(2026, 3, 1, 12), 1.0)],
        [["2026-03-01T12:00", 1]],
        pandas.DataFrame({"time": [noon], "x": [1]}),
        np.array([(noon, 1)], [("time", "M8[s]"), ("x", float)]),
        np.array([[43200.0, 1]]),
    ]:
        assert texture.sample(points).tolist() == [6]
    with pytest.raises(ValueError, match=r"points\[1\] = \(2026-03-02T12:00, 1\).* to 2026-03-02$"):
        texture.sample((noon + np.arange(2) * day, 1))
    with pytest.raises(TypeError, match="must be dates"):
        texture.sample([[day, 1]])
    hours = tx.Texture(values, axes=[np.array([0, 12], "m8[h]"), [0, 2]], period=(day, None))
    assert hours.sample([[np.timedelta64(42, "h"), 1]]).tolist() == [6]


def test_dates_of_a_model_calendar():
    cftime = pytest.importorskip("cftime")
    times = [cftime.Datetime360Day(2000, month, 29) for month in (2, 3)]
    texture = tx.Texture([0.0, 30], axes=[times])
    assert texture.sample([cftime.Datetime360Day(2000, 3, 1)]) == pytest.approx(2)
    assert texture.sample(["2000-02-30"]) == pytest.approx(1)


def test_missing_texels_are_skipped(device):
    sea = [[18, 18], [18, NAN]]
    found = tx.Texture(sea, missing="skip", device=device).sample(
        [[0.1, 0.1], [0.99999, 1], [1, 1]]
    )
    np.testing.assert_array_equal(found, [18, 18, NAN])
    masked = np.ma.masked_equal(np.int16([[18, 18], [18, -999]]), -999)
    assert tx.Texture(masked, missing="skip", device=device).sample([0.1, 0.1]) == 18


@pytest.mark.parametrize(
    ("filter", "address", "fill", "channels"),
    [("linear", "wrap", 0, ()), ("linear", "border", NAN, (3,)), ("bspline", "border", 5, (2,))],
)
def test_skipping_is_a_quotient_of_samples(device, filter, address, fill, channels):
    values = rng.normal(size=(7, 8, *channels))
    values[rng.random(values.shape) < 0.4] = NAN
    points, options = rng.uniform(-2, 9, (300, 2)), (2, filter, address)
    sums = tx.Texture(np.nan_to_num(values), *options, np.nan_to_num(fill))
    weights = tx.Texture(np.isfinite(values) * 1.0, *options, np.isfinite(fill) * 1.0)
    texture = tx.Texture(values, *options, fill, missing="skip", device=device)
    with np.errstate(invalid="ignore"):
        total = weights.sample(points)
        expected = sums.sample(points) / total
        slopes = (sums.gradient(points) - expected[..., None] * weights.gradient(points)) / total[
            ..., None
        ]
    np.testing.assert_allclose(texture.sample(points), expected, atol=1e-8)
    np.testing.assert_allclose(
        texture.gradient(points)[total > 1e-3], slopes[total > 1e-3], atol=1e-8
    )
    if not fill:
        check_adjoint(texture, values, points[total > 0])


def test_raise_names_the_first_point_outside(device):
    texture = tx.Texture(np.ones((4, 4)), address="raise", spacing=0.1, device=device)
    points = np.full((70000, 2, 2), 0.3, "f4")
    points[5, 0] = NAN
    for _ in range(3):
        assert np.isnan(texture.sample(points)).sum() == 1
    points[[60001, 69000], 1, 1] = 0.31, -1
    message = r"points\[60001, 1\] = \(0.3, 0.31\) is outside .* axis 1 runs from 0 to 0.3$"
    for method in texture.sample, texture.gradient, lambda p: texture.splat(p, 1.0):
        with pytest.raises(ValueError, match=message):
            method(points)


@tx.kernel
def curvature(i, texture, points, out):
    out[i] = texture.hessian(points[i])


def test_inside_a_kernel(device):
    axes, out = [uneven(5), uneven(6)], np.empty((50, 2, 2))
    texture = tx.Texture(rng.normal(size=(5, 6)), None, "cubic", "raise", axes=axes)
    curvature[50](texture, points := inside(axes), out, device=device)
    np.testing.assert_allclose(out, texture.hessian(points), atol=1e-10)
    if device == "cpu":
        with pytest.raises(ValueError, match="outside the grid"):
            curvature[50](texture, points - 9, out)
    else:
        curvature[50](texture, points - 90, out, device=device)
        assert np.isnan(out).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"missing": "skip", "filter": "cubic"}, "no meaning for filter='cubic'"),
        ({"missing": "skip", "filter": "keys"}, "no meaning for filter='keys'"),
        ({"missing": "skip", "address": "extrapolate"}, "no meaning for address='extrapolate'"),
        ({"missing": "skip", "precision": "hardware"}, "texture unit does not take"),
        ({"period": 1.5}, "more than its period"),
        ({"period": -3}, "period must be finite and positive"),
        ({"period": 3, "address": "mirror"}, "has a period"),
        ({"axes": [0, 1, 3], "address": "wrap"}, "or a period"),
        ({"axes": [0, 1, 3], "filter": "bspline"}, "filter='bspline' needs evenly"),
        ({"filter": ("linear", "cubic")}, "2 names but there are 1 axes"),
        ({"origin": np.datetime64("2026"), "spacing": 2}, "needs a duration"),
        ({"axes": np.array(["2026", "NaT", "2028"], "M8[Y]")}, "not finite"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tx.Texture(np.float32([1, 2, 3]), **options)
