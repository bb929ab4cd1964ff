import flows
import numpy as np
import pytest
from sampling_reference import reference

import texels as tx


def flow(shape, components, dtype="f4"):
    return np.random.default_rng(0).uniform(-3, 3, (*shape, components)).astype(dtype)


@pytest.mark.parametrize(
    ("shape", "components", "address", "dtype"),
    [
        ((5, 9, 35), 4, "clamp", "f4"),
        ((5, 6, 1), 3, "wrap", "f4"),
        ((7, 300), 2, ["border", "mirror"], "f8"),
    ],
)
def test_self_advection_equals_scipy(device, shape, components, address, dtype):
    field, ndim = flow(shape, components, dtype), len(shape)
    points = np.moveaxis(np.indices(shape), 0, -1) - 0.5 * field[..., :ndim].astype(float)
    expected = reference(field, points.reshape(-1, ndim), "linear", address, 2).reshape(field.shape)
    tx.fluid.advect(field, field, 0.5, out=field, address=address, fill=2, device=device)
    np.testing.assert_allclose(field, expected, atol=200 * np.finfo(dtype).eps)


def test_xyz_components_and_a_scalar_field(device):
    dye, velocity = flow((4, 5, 6), 1)[..., 0], flow((4, 5, 6), 3)
    swapped = tx.fluid.advect(dye, velocity[..., ::-1], 1, components="xyz", device=device)
    np.testing.assert_array_equal(swapped, tx.fluid.advect(dye, velocity, 1, device=device))


def test_a_grid_too_long_for_one_gpu_launch(device):
    dye = np.arange(600_000 * 32, dtype="f8").reshape(-1, 32)
    moved = tx.fluid.advect(dye, np.broadcast_to([1.0, 0], (*dye.shape, 2)), 1, device=device)
    assert (moved[1:] == dye[:-1]).all()


TEX3D = """
extern "C" __global__ void advect(cudaTextureObject_t t, float4* out, float dt) {
    float x = threadIdx.x + .5f, y = blockIdx.x + .5f, z = blockIdx.y + .5f;
    float4 v = tex3D<float4>(t, x, y, z);
    out[(blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x] =
        tex3D<float4>(t, x - dt * v.x, y - dt * v.y, z - dt * v.z);
}"""


def test_against_tex3d(cupy):
    from texels.runtime import texture_object

    field = cupy.asarray(flow((20, 24, 32), 4))
    unit, expected = texture_object(field, ["clamp"] * 3, [0] * 4), cupy.empty_like(field)
    cupy.RawKernel(TEX3D, "advect")((24, 20), (32,), (unit, expected, np.float32(0.5)))
    found = tx.fluid.advect(field, field, 0.5, components="xyz")
    assert abs(found - expected).max() < 6e-2  # 1e-2 of the largest step between texels
    on_unit = tx.fluid.advect(field, field, 0.5, components="xyz", precision="hardware")
    assert (abs(on_unit - expected) > 1e-6).mean() < 0.01  # a coordinate can round either way


@pytest.mark.parametrize(
    ("field", "velocity", "dt", "message"),
    [
        ((4, 4), (2, 4, 4, 9), 1, "last axis"),
        ((4, 5), (4, 4, 2), 1, "4×4 grid"),
        ((4, 4), (4, 4, 2), np.nan, "finite"),
    ],
)
def test_bad_input(field, velocity, dt, message):
    with pytest.raises(ValueError, match=message):
        tx.fluid.advect(np.zeros(field), np.zeros(velocity), dt)


def test_zalesaks_disc(device):
    area, difference = flows.zalesak("cubic", device)
    assert area == pytest.approx(1, abs=0.02)
    assert difference < 0.05


@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_trace_back_has_its_order(device, order):
    """Carrying the coordinates themselves round a rotation gives the departure points."""
    place = (np.moveaxis(np.indices((21, 41)), 0, -1) - [10, 20]) * [1, 0.5]
    velocity = place[..., ::-1] * [-1, 1]

    def error(dt):
        found = tx.fluid.advect(place, velocity, dt, order=order, spacing=(1, 0.5), device=device)
        return abs(complex(*found[13, 20]) - 3 * np.exp(-1j * dt))

    assert np.log2(error(0.2) / error(0.1)) == pytest.approx(order + 1, abs=0.05)


@pytest.mark.parametrize(
    ("scheme", "channels"), [("maccormack", ()), ("cubic", ()), ("maccormack", (9,))]
)
def test_the_limiter_makes_no_new_extremes(device, scheme, channels):
    step, wind = np.zeros((4, 20, *channels), "f4"), np.full((4, 20, 2), 0.4, "f4")
    step[:, 5:10] = 1
    free, limited = (
        tx.fluid.advect(step, wind, 1, scheme, limiter=on, address="wrap", device=device)
        for on in (False, True)
    )
    assert free.max() > 1.02
    np.testing.assert_allclose(limited, free.clip(0, 1), atol=0.03)
    assert (limited.min(), limited.max()) == (0, 1)


def test_maccormack_is_exact_for_a_parabola(device):
    x = np.arange(12.0) * np.ones((2, 1))
    found = tx.fluid.advect(x**2, np.full((2, 12, 2), 0.3), 1, "maccormack", device=device)
    np.testing.assert_allclose(found[:, 2:-2], (x[:, 2:-2] - 0.3) ** 2)


def test_tracers_go_round(device):
    place = np.moveaxis(np.mgrid[-2:2:9j, -2:2:9j], 0, -1)
    points = np.random.default_rng(0).uniform(-1, 1, (3, 7, 2))
    options = {"origin": -2, "spacing": 0.5, "device": device}
    moved = tx.fluid.move_tracers(points, place[..., ::-1] * [-1, 1], np.pi / 600, 600, **options)
    np.testing.assert_allclose(moved, -points, atol=1e-7)


def test_drifters_follow_a_current_that_grows_with_time(device):
    days = np.array(["2026-01-01", "2026-01-02", "2026-01-04"], "M8[s]")
    current = np.zeros((3, 4, 5, 2), "f4")
    current[..., 1] = np.array([0.0, 0.5, 1.5])[:, None, None]  # 0.5 m/s more each day
    axes = [days, [0, 1e4, 3e4, 4e4], np.linspace(0, 4e5, 5)]
    sea = tx.Texture(current, 3, axes=axes, device=device)
    hour, starts = np.timedelta64(1, "h"), [[2e4, 0.0], [2e4, 1e3]]
    found = tx.fluid.move_tracers(starts, sea, hour, 48, time=days[:2])
    np.testing.assert_allclose(found, [[2e4, 86400], [2e4, 1e3 + 2 * 86400]], rtol=1e-6)


def test_a_drifter_stops_on_a_coast_or_is_named_when_it_leaves(device):
    current = np.ones((10, 1))
    current[6:] = np.nan
    coast = tx.Texture(current, 1, missing="skip", device=device)
    found = tx.fluid.move_tracers([[0.0], [3.0], [8.0]], coast, 0.25, 16)[:, 0]
    assert found[0] == pytest.approx(4) and 5.5 < found[1] <= 6 and found[2] == 8
    bounded = tx.Texture(np.ones((10, 1)), 1, address="raise", device=device)
    with pytest.raises(ValueError, match=r"points\[1\] leaves the grid"):
        tx.fluid.move_tracers([[0.0], [8.0]], bounded, 0.25, 16)
