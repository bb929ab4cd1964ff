import numpy as np
import pytest
from harness import peak_bytes
from scipy import ndimage

import texels as tx

rng = np.random.default_rng(3)
TURN = np.array([[0.8, -0.5, 3.0], [0.5, 0.8, -2.0]])


def points_of(shape, matrix):
    return np.moveaxis(np.indices(shape), 0, -1) @ matrix[:, :-1].T + matrix[:, -1]


@pytest.mark.parametrize(
    ("options", "dtype", "channels"),
    [
        ({"address": "border", "fill": 2j}, complex, (3,)),
        ({"filter": "cubic", "address": "wrap", "origin": 2.0, "spacing": 0.5}, complex, ()),
        ({"filter": ("nearest", "keys"), "address": "mirror"}, "f2", (20,)),
        ({"filter": "cubic", "axes": [np.arange(9) ** 1.2, np.arange(30) ** 0.8]}, "f8", ()),
        ({"missing": "skip"}, "f4", (2,)),
    ],
)
def test_a_matrix_gives_the_samples_at_its_points(device, options, dtype, channels):
    values = rng.normal(size=(9, 30, *channels)).astype(dtype)
    if "missing" in options:
        values[rng.random(values.shape) < 0.3] = np.nan
    texture = tx.Texture(values, 2, **options, device=device)
    for matrix in TURN, np.array([[0.7, 0, -2.1], [0, -1.3, 33.2]]):
        for shift in 0, 0.25, 0.5:
            moved = matrix + np.array([0, 0, shift + 0.01])
            expected = texture.sample(points_of((13, 37), moved))
            np.testing.assert_allclose(texture.resample((13, 37), moved), expected, atol=2e-4)


def test_a_slice_and_many_axes(device):
    values = rng.normal(size=(4, 3, 5, 4))
    texture = tx.Texture(values, device=device)
    for shape in (7,), (3, 2, 4, 2, 3):
        matrix = rng.uniform(0, 0.5, (4, len(shape) + 1))
        expected = ndimage.map_coordinates(values, points_of(shape, matrix).T, None, 1, "nearest").T
        np.testing.assert_allclose(texture.resample(shape, matrix), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("filter", "mode"), [("linear", "bilinear"), ("keys", "bicubic"), ("nearest", "nearest-exact")]
)
@pytest.mark.parametrize("shape", [(50, 701), (11, 7), (20, 64)])
def test_a_resize_is_torchs(device, filter, mode, shape):
    torch = pytest.importorskip("torch")
    image = rng.random((20, 30, 3))
    expected = torch.nn.functional.interpolate(
        torch.tensor(image).permute(2, 0, 1)[None], shape, mode=mode
    )
    found = tx.Texture(image, 2, filter, device=device).resample(shape)
    np.testing.assert_allclose(found, expected[0].permute(1, 2, 0), atol=1e-12)


@pytest.mark.parametrize(("filter", "mode"), [("linear", "bilinear"), ("catmull-rom", "bicubic")])
@pytest.mark.parametrize("shape", [(17, 23), (30, 200)])
def test_antialiasing_is_torchs_away_from_the_edges(device, filter, mode, shape):
    torch = pytest.importorskip("torch")
    image = rng.random((70, 90))
    expected = torch.nn.functional.interpolate(
        torch.tensor(image)[None, None], shape, mode=mode, antialias=True
    )
    found = tx.Texture(image, filter=filter, device=device).resample(shape, antialias=True)
    np.testing.assert_allclose(found[2:-2, 5:-5], expected[0, 0, 2:-2, 5:-5], atol=1e-12)


@pytest.mark.parametrize("filter", ["nearest", "linear", "cubic"])
def test_antialiasing_removes_stripes_and_keeps_a_ramp(device, filter):
    rows, columns = np.indices((120, 120))
    texture = tx.Texture(0.1 * rows + np.cos(2.9 * columns), filter=filter, device=device)
    matrix = np.array([[3.2, -2.4, 55], [2.4, 3.2, 40]])
    ramp = 0.1 * points_of((7, 7), matrix)[..., 0]
    assert abs(texture.resample((7, 7), matrix) - ramp).max() > 0.5
    # A box of four texels passes 12% of these stripes, and is up to a texel off centre on the ramp.
    most = 0.12 + 0.1 if filter == "nearest" else 0.05
    assert abs(texture.resample((7, 7), matrix, antialias=True) - ramp).max() < most


def test_images_are_opencvs(device):
    cv2 = pytest.importorskip("cv2")
    image = ndimage.uniform_filter(rng.integers(0, 256, (40, 50, 3), np.uint8), (2, 2, 1))
    found = tx.Texture(image, 2, "keys", device=device).resample((90, 77), dtype="u1")
    assert (
        abs(found - cv2.resize(image, (77, 90), interpolation=cv2.INTER_CUBIC).astype(int)).max()
        <= 1
    )
    found = tx.Texture(image, 2, address="border", device=device).resample(
        (45, 60), TURN, dtype="u1"
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    expected = cv2.warpAffine(image, TURN[::-1][:, [1, 0, 2]], (60, 45), flags=flags)
    assert abs(found - expected.astype(int)).mean() < 0.5


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "u8", "f2"])
def test_results_are_rounded_and_saturated(device, dtype):
    values = [-1e30, -1.5, 0.5, 1.5, 2.6, 1e30, np.nan]
    if dtype == "f2":
        values, expected = values[1:5], np.float16(values[1:5])
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        expected = np.array([low, max(low, -2), 0, 2, 3, high, 0], dtype)
    texture = tx.Texture(np.array([values] * 2), device=device)
    for matrix in None, [[0, 1e-9, 0], [0, 1, 0]]:
        found = texture.resample((2, len(values)), matrix, dtype=dtype)
        np.testing.assert_array_equal(found[0], expected, strict=True)


def test_labels_are_copied_exactly(device):
    labels = np.array([2**62 + 1, -3])
    texture = tx.Texture(labels, filter="nearest", address="border", fill=7, device=device)
    assert texture.resample(4).tolist() == [2**62 + 1] * 2 + [-3] * 2
    assert texture.resample(3, [[1, 0]]).tolist() == [2**62 + 1, -3, 7]


def test_a_rotation_allocates_only_its_result():
    texture, matrix = tx.Texture(np.zeros((100, 100, 100), "f4")), rng.normal(size=(3, 4))
    texture.resample((2, 2, 2), matrix)
    assert peak_bytes(lambda: texture.resample((100, 100, 100), matrix)) < 4.1e6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (((3, 3, 3),), "a length for each"),
        (((3, 2.5),), "whole numbers"),
        (((3, -1),), "negative"),
        (((3, 3), np.eye(2)), "must be 2×3"),
        (((3, 3), np.ones((3, 3))), "homogeneous"),
        (((3, 3), TURN * np.nan), "finite"),
        (((3, 3), TURN), r"result\[2, 0\] = \(4.6, -1\) is outside"),
        (((3, 3), None, False, complex), "cannot hold"),
        (((10**6, 10**6),), "GiB"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        tx.Texture(np.ones((4, 4)), address="raise").resample(*arguments)


@pytest.mark.parametrize(
    ("order", "mode"), [(0, "constant"), (1, "constant"), (3, "mirror"), (1, "grid-wrap")]
)
def test_affine_transform_is_scipys(device, order, mode):
    image = rng.integers(0, 256, (12, 15), np.uint8)
    cos, sin = np.cos(np.pi / 2), np.sin(np.pi / 2)
    on_device = image if device == "cpu" else pytest.importorskip("cupy").asarray(image)
    for arguments in [
        (TURN[:, :2] + 1e-3, TURN[:, 2] + 1e-4),
        (TURN + 1e-3, 0, (20, 9)),
        (np.vstack([TURN + 1e-3, [0, 0, 1]]),),
        ([[cos, -sin], [sin, cos]], (11, 0), (15, 12)),
    ]:
        expected = ndimage.affine_transform(image, *arguments, order=order, mode=mode, cval=9)
        for _ in range(3):
            found = tx.affine_transform(on_device, *arguments, order=order, mode=mode, cval=9)
            assert (found.dtype, found.tolist()) == (np.uint8, expected.tolist())


def test_affine_transform_with_a_diagonal_and_an_output():
    image, out = rng.random((5, 6)), np.empty((7, 4))
    assert tx.affine_transform(image, [0.6, 1.1], 0.2, output=out) is out
    np.testing.assert_allclose(
        out, ndimage.affine_transform(image, np.diag([0.6, 1.1]), 0.2, (7, 4))
    )
    with pytest.warns(UserWarning, match="offset is not used"):
        tx.affine_transform(image, TURN, 1.0)


@pytest.mark.parametrize("address", ["clamp", "wrap", "border"])
@pytest.mark.parametrize("shape", [(900, 1100), (700, 90)])
def test_a_large_resize_in_bands_gives_the_samples(address, shape):
    values = rng.random((500 if shape[0] > 500 else 1500, 420, 3))
    values[77, 5] = np.nan
    texture, scales = tx.Texture(values, 2, "keys", address), np.divide(values.shape[:2], shape)
    expected = texture.sample(points_of(shape, np.c_[np.diag(scales), scales / 2 - 0.5]))
    for _ in range(3):
        np.testing.assert_allclose(texture.resample(shape), expected, atol=1e-9)


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("address", ["border", "wrap"])
def test_a_colour_image_gives_what_its_planes_give(device, channels, address):
    image = rng.integers(0, 256, (9, 7, channels), np.uint8)
    points = np.concatenate([rng.uniform(-3, 11, (99, 2)), [[8, 6], [np.inf, 1], [np.nan, 1]]])
    points[20:60] += 50
    for method in "sample", "gradient":
        found = getattr(tx.Texture(image, 2, "linear", address, 9, device=device), method)(points)
        for k in range(channels):
            plane = tx.Texture(image[..., k].astype("f4"), 2, "linear", address, 9)
            np.testing.assert_allclose(found[:, k], getattr(plane, method)(points), atol=1e-4)
