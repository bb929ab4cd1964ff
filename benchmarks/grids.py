"""Lookup tables, regridding, images and volumes beside interpn, xarray, OpenCV, SimpleITK and CuPy."""

import numpy as np
from harness import arguments, gpu_race, heading, peak_bytes, race, row
from scipy.spatial.transform import Rotation

import texels as tx

rng = np.random.default_rng(0)
TABLES = (12, 37, 91, 180), (12, 10, 8, 8, 6), (12, 10, 8, 8, 6, 6)
VOLUME = 197, 233, 189


def uneven_table(shape, count):
    axes = [np.cumsum(rng.uniform(0.5, 1.5, length)) for length in shape]
    points = np.stack([rng.uniform(x[0], x[-1], count) for x in axes], -1)
    return axes, rng.random(shape), points


def turn(rotation, shape):
    """The matrix of a rotation about a grid's centre."""
    centre = (np.array(shape) - 1) / 2
    return np.c_[rotation, centre - rotation @ centre]


def volume_turn():
    return turn(Rotation.from_euler("xyz", [10, 20, 30], degrees=True).as_matrix(), VOLUME)


# Each case gives our call, the peer's name and call, and the largest difference that is allowed.


def lookup(shape, filter="linear"):
    import interpn

    axes, values, points = uneven_table(shape, 200_000)
    if filter == "cubic":  # interpn's cubic is a Hermite spline, which agrees on smooth values.
        values = np.sin(0.05 * sum(np.meshgrid(*axes, indexing="ij")))
    kind = interpn.MultilinearRectilinear if filter == "linear" else interpn.MulticubicRectilinear
    peer, columns = kind.new(axes, values.ravel()), list(points.T.copy())
    texture = tx.Texture(values, filter=filter, address="extrapolate", axes=axes)
    return lambda: texture.sample(points), "interpn", lambda: peer.eval(columns), 1e-3


def sorted_line():
    (nodes,), values, points = uneven_table((1000,), 10**6)
    texture, x = tx.Texture(values, axes=[nodes]), np.sort(points[:, 0])
    return lambda: texture.sample(x), "np.interp", lambda: np.interp(x, nodes, values), 1e-9


def regridding():
    import xarray as xr

    old = {"time": np.arange(48), "lat": np.linspace(90, -90, 181), "lon": np.arange(360.0)}
    fields = xr.DataArray(rng.random((48, 181, 360), np.float32), old)
    new = {"lat": np.linspace(-90, 90, 241), "lon": np.linspace(0, 359, 480)}
    return lambda: tx.interp(fields, new), "xarray", lambda: fields.interp(new), 1e-6


def smooth_image(shape):
    import cv2

    cv2.setNumThreads(1)
    return cv2, cv2.blur(rng.integers(0, 256, shape, np.uint8), (3, 3))


def warp():
    cv2, image = smooth_image((1080, 1920, 3))
    matrix = turn(Rotation.from_euler("z", 30, degrees=True).as_matrix()[:2, :2], (1080, 1920))
    theirs, flags = matrix[::-1][:, [1, 0, 2]], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return (
        lambda: tx.Texture(image, 2, address="border").resample((1080, 1920), matrix, dtype="u1"),
        "cv2.warpAffine",
        lambda: cv2.warpAffine(image, theirs, (1920, 1080), flags=flags),
        6,
    )


def enlarge(dtype):
    cv2, image = smooth_image((512, 512, 3))
    image = image.astype(dtype)
    return (
        lambda: tx.Texture(image, 2, "keys").resample((2048, 2048), dtype=dtype),
        "cv2.resize",
        lambda: cv2.resize(image, (2048, 2048), interpolation=cv2.INTER_CUBIC),
        1,
    )


def reduce():
    import torch

    torch.set_num_threads(1)
    image = rng.random((2048, 2048), np.float32)
    tensor, resize = torch.from_numpy(image)[None, None], torch.nn.functional.interpolate
    return (
        lambda: tx.Texture(image).resample((600, 600), antialias=True)[2:-2, 2:-2],
        "torch",
        lambda: resize(tensor, (600, 600), mode="bilinear", antialias=True)[0, 0, 2:-2, 2:-2],
        1e-3,
    )


def rotate_volume():
    import SimpleITK as sitk

    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    volume, matrix = np.pad(rng.random(np.subtract(VOLUME, 2), np.float32), 1), volume_turn()
    image = sitk.GetImageFromArray(volume)
    transform = sitk.AffineTransform(matrix[::-1, 2::-1].ravel().tolist(), matrix[::-1, 3].tolist())
    return (
        lambda: tx.Texture(volume, address="border").resample(VOLUME, matrix),
        "SimpleITK",
        lambda: sitk.GetArrayFromImage(sitk.Resample(image, transform)),
        1e-3,
    )


def eikonal_step():
    import torch

    torch.set_num_threads(1)
    grid, points = torch.rand(64, 64, 64, requires_grad=True), 63 * torch.rand(16384, 3)

    def step(slopes):
        return torch.autograd.grad((slopes.norm(dim=-1) - 1).square().mean(), grid)[0]

    def with_torch():
        # torch's grid_sample has no second derivative in 3D, so its users gather the corners.
        at = points.clone().requires_grad_()
        cell = at.detach().long()
        t, flat = at - cell, cell @ torch.tensor([64 * 64, 64, 1])
        corners = torch.cartesian_prod(*[torch.arange(2)] * 3) @ torch.tensor([64 * 64, 64, 1])
        values = grid.view(-1)[flat + corners[:, None]].view(2, 2, 2, -1)
        for axis in range(3):
            values = torch.lerp(values[0], values[1], t[:, axis])
        return step(torch.autograd.grad(values.sum(), at, create_graph=True)[0])

    return lambda: step(tx.Texture(grid).gradient(points)), "torch", with_torch, 1e-6


# name: the case, and the ratio wanted
CASES = {
    **{f"linear, {'×'.join(map(str, s))}": (lambda s=s: lookup(s), 2) for s in TABLES},
    "cubic, 40×30×20": (lambda: lookup((40, 30, 20), "cubic"), 1.5),
    "sorted points, 1,000 nodes": (sorted_line, 1),
    "regridding 48 fields": (regridding, 8),
    "1080p RGB, rotated": (warp, 1),
    "bicubic, 512² RGB to 2048², uint8": (lambda: enlarge("u1"), 1),
    "bicubic, 512² RGB to 2048², float32": (lambda: enlarge("f4"), 1),
    "antialiased, 2048² to 600²": (reduce, 1),
    "197×233×189 volume, rotated": (rotate_volume, 4),
    "eikonal step": (eikonal_step, 2),
}


def on_the_cpu(only):
    heading("ms", "texels", "peer", "ratio", "wanted", "memory / result")
    for name, (case, wanted) in CASES.items():
        if only in name:
            ours, peer, theirs, tolerance = case()
            found = np.asarray(ours())
            np.testing.assert_allclose(found, np.asarray(theirs(), float), rtol=0, atol=tolerance)
            took = race({"texels": ours, peer: theirs}, rounds=15)
            ms, ratio = f"{peer} {1e3 * took[peer]:.3g}", took[peer] / took["texels"]
            row(name, 1e3 * took["texels"], ms, ratio, wanted, peak_bytes(ours) / found.nbytes)


def on_the_gpu():
    import cupy as cp
    from cupyx.scipy import interpolate, ndimage

    def compare(name, ours, theirs, tolerance):
        assert abs(ours() - theirs()).max() < tolerance
        took = gpu_race({"texels": ours, "CuPy": theirs}, batch=3, rounds=2)
        row(name, 1e3 * took["texels"], 1e3 * took["CuPy"], took["CuPy"] / took["texels"])

    heading("ms", "texels", "CuPy", "ratio")
    for shape in TABLES:
        axes, *arrays = uneven_table(shape, 2**22)
        (values, points), nodes = map(cp.asarray, arrays), [cp.asarray(x) for x in axes]
        compare(
            f"linear, {'×'.join(map(str, shape))}, 2²² points",
            lambda t=tx.Texture(values, axes=axes), p=points: t.sample(p),  # noqa: B008
            lambda n=nodes, v=values, p=points: interpolate.interpn(n, v, p),
            1e-9,
        )
    volume, matrix = cp.asarray(rng.random(VOLUME, np.float32)), volume_turn()
    on_gpu = cp.asarray(matrix)
    for order in 1, 3:
        compare(
            f"197×233×189 volume, rotated, order {order}",
            lambda k=order: tx.affine_transform(volume, matrix, order=k, mode="mirror"),
            lambda k=order: ndimage.affine_transform(volume, on_gpu, order=k, mode="mirror"),
            1e-3,
        )
    compare(
        "the same with Texture.resample, linear",
        lambda: tx.Texture(volume, address="border").resample(VOLUME, matrix),
        lambda: ndimage.affine_transform(volume, on_gpu, order=1, mode="grid-constant"),
        1e-3,
    )


if __name__ == "__main__":
    options = arguments(__doc__)
    on_the_cpu(options.only) if options.device == "cpu" else on_the_gpu()
