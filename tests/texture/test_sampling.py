import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sampling_reference import FILTERS, MODES, reference, scattered
from scipy.interpolate import RectBivariateSpline, RegularGridInterpolator

import texels as tx
from texels.runtime import _pool

RAMP = np.array([10.0, 20, 30, 40])
NAN, INF = np.nan, np.inf


def noise(shape, dtype="f8", seed=1):
    real, imaginary = np.random.default_rng(seed).uniform(0, 100, (2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


@pytest.mark.parametrize(
    ("mode", "linear", "cubic"),
    [
        ("clamp", [10, 10, 40, 40, 40, 40], 9.1923),
        ("border", [0, 5, 30, 20, 0, 0], 4.1150),
        ("wrap", [37.5, 25, 32.5, 25, 10, 20], 25),
        ("mirror", [12.5, 10, 40, 40, 40, 30], 8.3929),
        ("reflect", [22.5, 15, 37.5, 35, 30, 20], 13.5),
        ("extrapolate", [-2.5, 5, 42.5, 45, 50, 60], 5),
    ],
)
def test_address_modes_by_hand(device, mode, linear, cubic):
    line = tx.Texture(RAMP, address=mode, device=device)
    assert line.sample([-1.25, -0.5, 3.25, 3.5, 4, 5]).tolist() == linear
    spline = tx.Texture(RAMP, filter="cubic", address=mode, device=device)
    assert spline.sample([-0.5]) == pytest.approx(cubic, abs=1e-4)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("filter", FILTERS)
@given(length=st.sampled_from([1, 2, 3, 4, 5, 9, 70]), count=st.integers(1, 600))
def test_a_line_equals_scipy_on_padded_samples(device, filter, mode, length, count):
    values, points = noise((length,)), scattered((length,), count, seed=count)
    found = tx.Texture(values, 1, filter, mode, fill=7.0, device=device).sample(points)
    np.testing.assert_allclose(found, reference(values, points, filter, mode, 7.0), 1e-10, 1e-9)


CASES = [
    ("linear", (9, 6, 7), ["clamp"] * 3, (4,), "f4"),
    ("linear", (9, 6, 7), ["wrap", "border", "mirror"], (), "f4"),
    ("linear", (40, 7), ["reflect", "extrapolate"], (3,), "f2"),
    ("linear", (5, 1), ["border", "border"], (2,), "c16"),
    ("linear", (5, 4), ["mirror", "clamp"], (19,), "u1"),
    ("nearest", (5, 4, 3), ["wrap", "border", "clamp"], (2,), "c8"),
    ("cubic", (6, 40, 5), ["clamp", "border", "reflect"], (), "f4"),
    ("cubic", (3, 35), ["extrapolate", "wrap"], (2,), "c16"),
    ("cubic", (2, 1), ["clamp", "extrapolate"], (11,), "c16"),
    ("bspline", (8, 9), ["extrapolate", "mirror"], (), "i2"),
    ("catmull-rom", (8, 9), ["border", "wrap"], (4,), "i8"),
]


@pytest.mark.parametrize(("filter", "shape", "modes", "channels", "dtype"), CASES)
def test_value_gradient_and_adjoint(device, filter, shape, modes, channels, dtype):
    values, points = noise(shape + channels, dtype), scattered(shape, 531, beyond=3).astype("f4")
    texture = tx.Texture(values, len(shape), filter, modes, fill=7, device=device)
    assert texture.dtype == np.result_type(dtype, "f4")
    tolerance = 2e3 * float(np.finfo(texture.dtype).eps)

    def exact(at):
        return reference(values, at, filter, modes, 7)

    np.testing.assert_allclose(texture.sample(points), exact(points), tolerance, tolerance)

    smooth = points[(points % 1 != 0).all(axis=1)]
    slopes = [(exact(smooth + h) - exact(smooth - h)) / 2e-6 for h in 1e-6 * np.eye(len(shape))]
    np.testing.assert_allclose(texture.gradient(smooth), np.stack(slopes, -1), 1e-4, 1e-3)

    weights = noise((len(points), *channels), texture.dtype, seed=2)
    forward = (weights * reference(values, points, filter, modes)).sum()
    backward = (texture.splat(points, weights) * values.astype("c16")).sum()
    assert backward == pytest.approx(forward, rel=tolerance / 50)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("length", [1, 2, 3, 4, 5, 80])
def test_cubic_splat_is_the_transpose(device, mode, length):
    points = scattered((length,), 30, beyond=3)
    matrix = reference(np.eye(length), points, "cubic", mode)
    found = tx.Texture(np.zeros(length), 1, "cubic", mode, fill=5, device=device).splat(points, 2)
    np.testing.assert_allclose(found, 2 * matrix.sum(axis=0), atol=1e-10)


def test_cubic_extrapolate_is_rect_bivariate_spline(device):
    x, y, values = np.linspace(1, 2, 12), np.linspace(-3, 3, 7), noise((12, 7))
    points = np.random.default_rng(0).uniform([1, -3], [2, 3], (99, 2))
    spline = RectBivariateSpline(x, y, values)
    texture = tx.Texture(values, 2, "cubic", "extrapolate", axes=(x, y), device=device)
    np.testing.assert_allclose(texture.sample(points), spline.ev(*points.T), atol=1e-10)
    np.testing.assert_allclose(
        texture.gradient(points)[:, 1], spline.ev(*points.T, dy=1), atol=1e-9
    )


@pytest.mark.parametrize("filter", ["nearest", "linear"])
def test_uneven_and_descending_axes(device, filter):
    axes, values = (np.geomspace(100, 1, 13), np.linspace(5, -5, 6)), noise((13, 6))
    points = np.random.default_rng(0).uniform([-5, -6], [110, 6], (300, 2))
    peer = RegularGridInterpolator(axes, values, filter, bounds_error=False, fill_value=None)
    texture = tx.Texture(values, 2, filter, "extrapolate", axes=axes, device=device)
    np.testing.assert_allclose(texture.sample(points), peer(points), atol=1e-9)
    slope = (peer(points + np.array([1e-7, 0])) - peer(points)) / 1e-7
    np.testing.assert_allclose(texture.gradient(points)[:, 0], slope, atol=1e-4)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("filter", FILTERS)
def test_nan_infinite_and_huge_coordinates(device, filter, mode):
    texture = tx.Texture(RAMP, 1, filter, mode, fill=7.0, device=device)
    nowhere, low, high, far_below, far_above = texture.sample([NAN, -INF, INF, -(2.0**70), 2.0**70])
    assert np.isnan(nowhere)
    if mode in ("wrap", "mirror", "reflect"):
        assert np.isnan([low, high]).all()
        period = {"wrap": 4, "mirror": 8, "reflect": 6}[mode]
        assert [far_below, far_above] == texture.sample(
            [-(2**70) % period, 2**70 % period]
        ).tolist()
    elif mode != "extrapolate" or filter == "nearest":
        expected = [7, 7] if mode == "border" else [10, 40]
        assert [low, high, far_below, far_above] == pytest.approx(2 * expected, rel=1e-14)
    elif filter != "cubic":
        assert [low, high] == [-INF, INF]
        assert far_above == pytest.approx(10 * 2.0**70)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_border_adds_no_slope_inside_the_grid(device, dtype):
    texture = tx.Texture(
        np.array(RAMP, dtype), address="border", fill=99, spacing=0.3, device=device
    )
    found = texture.gradient(np.linspace(0.01, 0.89, 500, dtype=dtype))
    np.testing.assert_allclose(found, 10 / 0.3, 1e-5)


def test_a_nan_coordinate_has_a_nan_gradient_and_splats_nothing(device):
    texture = tx.Texture(RAMP, device=device)
    np.testing.assert_array_equal(texture.gradient([NAN, 0, 3, 3.5]), [[NAN], [10], [10], [0]])
    assert texture.splat([NAN, 0.5], 2).tolist() == [1, 1, 0, 0]


def test_nearest_rounds_halves_up_and_keeps_integers(device):
    values = np.array([2**63 - 1, -(2**63), 2**53 + 1])
    texture = tx.Texture(values, filter="nearest", fill=-5, device=device)
    found = texture.sample([-0.5, 0.49999999999999994, 0.5, 1.5, NAN])
    assert found.tolist() == [*values[[0, 0, 1, 2]], -5]
    mask = tx.Texture([True, False], filter="nearest", device=device)
    assert mask.sample([0.2, 0.7]).tolist() == [True, False]


def test_a_nan_texel_of_zero_weight_does_not_spread(device):
    texture = tx.Texture([[0, 1], [NAN, 1]], device=device)
    np.testing.assert_array_equal(texture.sample([[1, 1], [0, 0.5], [0.5, 0.5]]), [1, 0.5, NAN])
    holes = np.array([1, NAN, 3, INF, 5, NAN, 7, 8] * 9)
    for filter in "linear", "catmull-rom":
        line = tx.Texture(holes, 1, filter, "border", NAN, origin=0.3, spacing=0.1, device=device)
        np.testing.assert_allclose(line.sample(line.axes[0]), holes, rtol=1e-13)
    with pytest.raises(ValueError, match=r"values\[1\] is nan.*catmull-rom"):
        tx.Texture(holes, filter="cubic", device=device)


@pytest.mark.parametrize("filter", FILTERS)
def test_constants_stay_constant(device, filter):
    for shape, modes in [
        ((1, 1, 2), MODES[2:5]),
        ((1, 1, 2), ["clamp", "extrapolate", "extrapolate"]),
        ((9,), "clamp"),
    ]:
        texture = tx.Texture(np.full(shape, 1e8, "f4"), None, filter, modes, device=device)
        assert (texture.sample(scattered(shape, 200).astype("f4")) == 1e8).all()


def test_precision_faults_of_other_samplers(device):
    def at(values, point, **options):
        return tx.Texture(np.float32(values), device=device, **options).sample(np.float32(point))

    assert at([[0.1, 1, 10]], [0, 0.2]) == pytest.approx(0.28)
    assert at([[0.1, 1, 10]], [50, 0.2], address="border", fill=-1) == -1
    assert at([0, 1000], [0.01]) == pytest.approx(10)
    assert at(np.arange(40000), [35000.5]) == 35000.5
    assert at([1e8, 1], [1]) == 1


@pytest.mark.parametrize("shape", [(2**31 + 9,), (1300, 1300, 1300)])
def test_more_than_two_to_the_31_elements(device, shape):
    values = np.zeros(shape, "u1")  # pages that are never touched take no memory
    values.flat[-2:] = 10, 20
    point = np.array(shape) - 1.0
    point[-1] -= 0.25
    assert tx.Texture(values, device=device).sample(point) == 17.5


@pytest.mark.parametrize("threads", [2, 3])
def test_results_do_not_depend_on_the_threads(threads, monkeypatch, request):
    texture = tx.Texture(noise((9, 6, 7), "f4"), address=["wrap", "border", "mirror"])
    points = scattered((9, 6, 7), 300_001).astype("f4")
    request.addfinalizer(lambda: tx.set_threads(None))
    tx.set_threads(1)
    alone = texture.sample(points)
    np.testing.assert_array_equal(texture.sample(points[5:]), alone[5:])

    together, workers, run_all = threading.Barrier(threads, timeout=60), set(), _pool._Job.run_all

    def one_chunk_each_first(job):
        if job.run_chunk() is not None:
            workers.add(threading.get_ident())
        together.wait()
        run_all(job)

    monkeypatch.setattr(_pool, "WORTH_SHARING", 0)
    monkeypatch.setattr(_pool, "CHUNK_SECONDS", 0)
    monkeypatch.setattr(_pool._Job, "run_all", one_chunk_each_first)
    tx.set_threads(threads)
    np.testing.assert_array_equal(texture.sample(points), alone)
    assert len(workers) == threads


def test_every_kernel_compiles_for_the_gpu_and_float32_stays_float32(ptx):
    values, points = noise((5, 6, 7, 4), "f4"), np.ones((1, 3), "f4")
    with ptx("texture") as code:
        for filter, precision in ("linear", "exact"), ("nearest", "exact"), ("cubic", "hardware"):
            texture = tx.Texture(values, 3, filter, MODES[:3], spacing=0.1, precision=precision)
            texture.sample(points)
        texture = tx.Texture(values[0], 2, "bspline", MODES[3:5])
        texture.gradient(points[:, 1:])
        texture.splat(points[:, 1:], 1)
        wide = tx.Texture(noise((5, 6, 20), "f4"), 2, address="border")
        wide.splat(points[:, 1:], wide.sample(points[:, 1:]))
        single = list(code)
        image, turn = noise((20, 30), "f4"), [[0.8, -0.5, 3.0], [0.5, 0.8, -2.0]]
        tx.Texture(image, missing="skip").resample((5, 5), turn, dtype="u1")
        tx.Texture(image, address="border").resample((5, 50), antialias=True)
        uneven = tx.Texture(image, None, "cubic", "raise", axes=[np.arange(20) ** 1.1, range(30)])
        uneven.splat([1, 1], uneven.hessian([1, 1])[0, 0])
    assert not any(".f64" in text for text in single)
    assert "ld.global.v4.f32" in code[0]
    assert any(text.count("tex.3d") == 8 for text in code)


@pytest.mark.parametrize(
    ("filter", "channels"), [("linear", (4,)), ("linear", (3,)), ("bspline", ())]
)
def test_splatting_points_that_share_cells(device, filter, channels):
    """A walk that lingers, steps, jumps and leaves the grid: neighbouring GPU threads pool their sums."""
    rng = np.random.default_rng(0)
    steps = rng.choice([0, 0.1, 0.5, 1, -1, 7], (3001, 2), p=[0.3, 0.3, 0.2, 0.1, 0.05, 0.05]) * [
        0.02,
        1,
    ]
    steps[100:200] = 0
    points = (np.cumsum(steps, 0) % [7, 42] - 1).astype("f4")
    weights, values = noise((3001, *channels), "f4"), np.zeros((6, 40, *channels))
    found = tx.Texture(values.astype("f4"), 2, filter, "wrap", device=device).splat(points, weights)
    matrix = reference(np.eye(240).reshape(6, 40, 240), points, filter, "wrap")
    np.testing.assert_allclose(found, (matrix.T @ weights).reshape(values.shape), 1e-5, 1e-2)


AT_EVERY_WIDTH = """
import numpy as np, texels as tx
rng = np.random.default_rng(0)
values, points = rng.random((9, 7, 2), "f4"), 12 * rng.random((333, 2), "f4") - 2
values[4, 4] = np.nan
texture = tx.Texture(values, 2, address=["border", "wrap"])
np.savez("found.npz", texture.sample(points), texture.splat(points, 1.0), values, points)
"""


@pytest.mark.parametrize("register_bytes", ["16", "32", "64"])
def test_every_width_of_vector_gives_the_same_samples(register_bytes, tmp_path):
    environment = {**os.environ, "TEXELS_VECTOR_BYTES": register_bytes}
    subprocess.run(
        [sys.executable, "-c", AT_EVERY_WIDTH], cwd=tmp_path, env=environment, check=True
    )
    found, grid, values, points = np.load(tmp_path / "found.npz").values()
    matrix = reference(np.eye(63).reshape(9, 7, 63), points, "linear", ["border", "wrap"])
    expected = matrix @ np.nan_to_num(values).reshape(63, 2)
    expected[matrix[:, 4 * 7 + 4] > 0] = np.nan
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(grid[..., 0].ravel(), matrix.sum(0), atol=1e-4)
