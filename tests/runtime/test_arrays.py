import numpy as np
import pytest

import texels as tx

VALUES = np.float32([[0, 10, 20], [30, 40, 50]])
POINTS = np.float32([[0.5, 0.5], [1, 1.5], [0, 2]])
EXPECTED = [20, 45, 20]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"x" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        read_only,
        unaligned,
        lambda a: a.astype(">f4"),
        lambda a: a[::-1].copy()[::-1],
    ],
)
def test_lists_views_byte_orders_and_read_only_arrays(device, form):
    assert tx.Texture(form(VALUES), device=device).sample(form(POINTS)).tolist() == EXPECTED


def test_out_is_checked_and_may_be_a_view_or_an_input(device):
    texture, wide = tx.Texture(VALUES, device=device), np.zeros((3, 2), "f4")
    column = wide[:, 1]
    assert texture.sample(POINTS, out=column) is column
    assert wide.tolist() == [[0, value] for value in EXPECTED]
    for out, message in [
        (np.zeros(4, "f4"), "shape"),
        (np.zeros(3), "float64"),
        (read_only(column), "read-only"),
        ([0] * 3, "list"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            texture.sample(POINTS, out=out)
    line = np.arange(1000.0)
    tx.Texture(line, device=device).sample(line[::-1].copy(), out=line)
    np.testing.assert_array_equal(line, np.arange(1000)[::-1])


def test_torch_in_torch_out(device):
    torch = pytest.importorskip("torch")
    values, points = (torch.tensor(a, device=device) for a in (VALUES, POINTS))
    texture = tx.Texture(values)
    found = texture.sample(points)
    assert (found.device, found.tolist()) == (points.device, EXPECTED)
    assert texture.sample([0, 1]).device == points.device
    values += 1  # it is shared, not copied
    assert texture.sample(points, out=found) is found
    assert found.tolist() == [value + 1 for value in EXPECTED]


def test_jax_in_jax_out(device):
    jax = pytest.importorskip("jax")
    place = jax.devices(device)[0]
    values, points = jax.device_put((VALUES, POINTS), place)
    found = tx.Texture(values).sample(points)
    assert (found.devices(), found.tolist()) == ({place}, EXPECTED)
    with pytest.raises(ValueError, match="read-only"):
        tx.Texture(values).sample(points, out=found)


def test_cupy_in_cupy_out_wherever_the_texture_is(cupy):
    points = cupy.asarray(POINTS)
    for texture in (
        tx.Texture(VALUES),
        tx.Texture(cupy.asarray(VALUES)),
        tx.Texture(cupy.asarray(VALUES), device="cpu"),
    ):
        assert texture.sample(points).get().tolist() == EXPECTED
        assert texture.sample(points[1:]).get().tolist() == EXPECTED[1:]
        assert isinstance(texture.sample(POINTS), np.ndarray)


def test_work_is_in_order_with_the_callers_stream(cupy):
    torch = pytest.importorskip("torch")
    texture = tx.Texture(VALUES, device="cuda")
    points, later = torch.zeros((3, 2), device="cuda"), torch.tensor(POINTS, device="cuda")
    texture.sample(points)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        points += later
        assert (texture.sample(points) + 0).tolist() == EXPECTED


def test_a_large_upload_and_timing(device):
    points = np.random.default_rng(0).random((10**7 + 1, 2), "f4")
    with tx.timed() as times:
        found = tx.Texture(VALUES, device=device).sample(points)
    np.testing.assert_allclose(found, points @ np.float32([30, 10]), atol=1e-4)
    assert times.compute > 0
    assert (times.upload > 0) == (times.download > 0) == (device == "cuda")


def test_an_absent_device_is_an_error():
    with pytest.raises(RuntimeError, match=r"not available: .*(install|last GPU)"):
        tx.Texture(VALUES, device="cuda:99")
    with pytest.raises(ValueError, match="'cuda:N'"):
        tx.Texture(VALUES, device="gpu")


def test_fourier_transforms_complex_rows_in_their_own_precision(device):
    from texels.runtime import fourier, move, resolve, to_host

    device = resolve(device)
    rows = np.random.default_rng(0).standard_normal((3, 32), np.float32).view(np.complex64)
    found = to_host(fourier(device, move(rows.copy(), device)))
    assert found.dtype == np.complex64
    np.testing.assert_allclose(found, np.fft.fft(rows.astype(complex)), atol=1e-5)
