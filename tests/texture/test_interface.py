import pickle

import numba
import numpy as np
import pytest
from harness import peak_bytes
from peers import samplers

import texels as tx

GRID = np.arange(24, dtype="f4").reshape(2, 3, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tx.Texture(GRID).sample([[0, 0]]), "2 components .* 3 axes .*2×3×4.* pass ndim=2"),
        (lambda: tx.Texture(GRID).sample(np.zeros((3, 9))), "moveaxis"),
        (lambda: tx.Texture(GRID).sample([0, 0, 1j]), "real"),
        (lambda: tx.Texture(GRID).splat([[0, 0, 0]], [1, 2]), "weights have shape"),
        (lambda: tx.Texture(GRID).update(GRID[0]), "shape"),
        (lambda: tx.Texture(GRID.astype("u1")).update(GRID), "cannot hold"),
        (lambda: tx.Texture(np.ones([1] * 9)), "1 to 8 axes"),
        (lambda: tx.Texture(GRID, 4), "ndim=4 does not fit"),
        (lambda: tx.Texture([]), "empty"),
        (lambda: tx.Texture(["a"]), "numbers"),
        (lambda: tx.Texture(np.ma.masked_equal([1, 2], 2)), "masked"),
        (lambda: tx.Texture(GRID, filter="Linear"), "Did you mean 'linear'"),
        (lambda: tx.Texture(GRID, address=["wrap"]), "1 modes"),
        (lambda: tx.Texture(GRID, spacing=0), "zero"),
        (lambda: tx.Texture(GRID, origin=(1, 2)), "2 entries"),
        (lambda: tx.Texture([1, 2, 3], axes=[[0, 2, 1]]), "entries 1 and 2"),
        (lambda: tx.Texture([1, 2, 3], axes=[[0, 1, 3]], filter="keys"), "evenly"),
        (lambda: tx.Texture([1, 2], filter="nearest", fill=np.nan), "cannot be held"),
        (lambda: tx.Texture([1, 2], 1, "cubic", "border", np.nan), "spread"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_shapes(device):
    texture = tx.Texture(GRID, 2, device=device)
    assert texture.sample([1, 2]).tolist() == [20, 21, 22, 23]
    assert texture.sample(np.zeros((5, 0, 2))).shape == (5, 0, 4)
    assert texture.gradient(np.zeros((5, 6, 2))).shape == (5, 6, 4, 2)


@pytest.mark.parametrize("filter", ["linear", "cubic"])
def test_update_and_pickle(device, filter):
    first = np.arange(5.0)
    texture = tx.Texture(first, filter=filter, spacing=2, device=device)
    texture.update([5, 6, 7, 8, 9])
    assert first[0] == 0
    assert pickle.loads(pickle.dumps(texture)).sample([4]) == pytest.approx(7)


def test_small_types_are_not_copied_and_sampling_allocates_only_its_result():
    values, points = np.zeros((2000, 2000), "f2"), np.ones((10**6, 2), "f4")
    tx.Texture(values).sample(points)
    assert peak_bytes(lambda: tx.Texture(values).sample(points)) < 4.1e6


@pytest.mark.parametrize("peer", ["SciPy", "torch"])
def test_agrees_with_peers(device, peer):
    pytest.importorskip(peer.lower())
    points = np.random.default_rng(0).uniform(-1, 4, (100, 2)).astype("f4")
    call, as_rows = samplers[peer](GRID, points, "linear")
    np.testing.assert_allclose(
        tx.Texture(GRID, 2, device=device).sample(points), as_rows(call()), 1e-5
    )


def test_xarray(device):
    xarray = pytest.importorskip("xarray")
    array = xarray.DataArray(GRID, {"lat": [10, -10], "lon": [0, 1, 5], "band": list("rgba")})
    expected = array.interp(lat=3, lon=2).values
    np.testing.assert_allclose(tx.Texture(array, 2, device=device).sample([3, 2]), expected, 1e-6)
    with pytest.raises(TypeError, match=r"'band'.*ndim=2"):
        tx.Texture(array)


def test_a_table_in_any_order_and_its_faults(tmp_path):
    path, rows = tmp_path / "grid.txt", ["1 5 4", "0 0 1", "1 0 3", "0 5 2"]
    path.write_text("\n".join(rows))
    assert tx.Texture.from_table(path, 2).sample([0.5, 2.5]) == 2.5
    path.write_text("\n".join(rows[:3]))
    with pytest.raises(tx.FormatError, match=r"node \(0, 5\) is missing"):
        tx.Texture.from_table(path, 2)
    path.write_text("\n".join([*rows, rows[1]]))
    with pytest.raises(tx.FormatError, match=r"line 5: node \(0, 0\) is repeated from line 2"):
        tx.Texture.from_table(path, 2)


@tx.kernel
def descend(i, texture, points, values, moved, slopes):
    value, gradient = texture.value_and_gradient(points[i])
    values[i] = value
    moved[i] = points[i] - 0.5 * gradient[1]
    slopes[i] = gradient


@tx.kernel
def one_channel(i, texture, out):
    out[i] = texture.at((0.5, 1), i)


def test_inside_kernels(device):
    texture, points = tx.Texture(GRID, 2, "catmull-rom"), np.float32([[0.3, 1.2], [4, -0.5]])
    values, moved, slopes = (np.empty(shape, "f4") for shape in [(2, 4), (2, 2), (2, 4, 2)])
    descend[2](texture, points, values, moved, slopes, device=device)
    np.testing.assert_allclose(values, texture.sample(points), 1e-6)
    np.testing.assert_allclose(slopes, texture.gradient(points), 1e-5)
    np.testing.assert_allclose(moved, points - 0.5 * slopes[:, 1], 1e-6)

    wide, out = tx.Texture(np.arange(120).reshape(2, 3, 20) * 1j, 2), np.empty(20, complex)
    one_channel[20](wide, out, device=device)
    np.testing.assert_array_equal(out, wide.sample([0.5, 1]))


def test_inside_njit():
    @numba.njit
    def first_two(texture, point):
        red, green, _, _ = texture.at(point)
        return red + green, texture.at((1, 2))

    texture = tx.Texture(GRID, 2)
    assert first_two(texture, np.array([0.5, 0])) == (13, (20, 21, 22, 23))
    with pytest.raises(ValueError, match="2 components"):
        first_two(texture, np.zeros(3))


def test_a_users_kernel_compiles_for_the_gpu(ptx):
    points, out = np.zeros((1, 2), "f4"), np.empty((1, 4), "f4")

    @tx.kernel
    def lookup(i, texture, points, out):
        out[i] = texture.at(points[i])

    with ptx() as code:
        lookup[1](tx.Texture(GRID, 2), points, out)
        descend[1](tx.Texture(GRID, 2), points, out, points, np.empty((1, 4, 2), "f4"))
    assert ".f64" not in code[0]


def test_coordinates_that_cannot_be_axes_are_not_dropped_in_silence():
    xarray = pytest.importorskip("xarray")
    array = xarray.DataArray(np.eye(2), {"lat": (("y", "x"), [[10, 11], [20, 21]])}, ("y", "x"))
    with pytest.warns(UserWarning, match="lat are not used"):
        assert tx.Texture(array).sample([1, 1]) == 1
