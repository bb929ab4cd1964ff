"""What a texture means, slowly: pad the samples by the address mode, then filter with SciPy."""

import numpy as np
from scipy import interpolate, ndimage

FILTERS = ["nearest", "linear", "cubic", "bspline", "catmull-rom"]
MODES = ["clamp", "border", "wrap", "mirror", "reflect", "extrapolate"]
PAD = 48
NUMPY_MODES = {"clamp": "edge", "wrap": "wrap", "mirror": "symmetric", "reflect": "reflect"}


def padded(line, mode, fill, filter):
    if mode == "border":
        return np.pad(line, PAD, constant_values=fill)
    if mode != "extrapolate":
        return np.pad(line, PAD, NUMPY_MODES[mode])
    degree = 0 if filter == "nearest" else min(1, len(line) - 1)
    if degree == 0:
        return np.pad(line, PAD, "edge")
    return interpolate.make_interp_spline(np.arange(len(line)), line, 1)(
        np.arange(-PAD, len(line) + PAD)
    )


def along(line, x, filter, mode, fill):
    if mode == "extrapolate" and filter == "cubic":
        degree = min(3, len(line) - 1)
        if degree == 0:
            return np.full_like(x, line[0])
        return interpolate.make_interp_spline(np.arange(len(line)), line, degree)(x)
    samples, x = padded(line, mode, fill, filter), x + PAD
    if filter == "catmull-rom":
        return interpolate.CubicHermiteSpline(
            np.arange(len(samples)), samples, np.gradient(samples)
        )(x)
    order = {"nearest": 0, "linear": 1}.get(filter, 3)
    return ndimage.map_coordinates(
        samples, [x], order=order, prefilter=filter == "cubic", mode="nearest"
    )


def reference(values, points, filter, modes, fill=0.0):
    """For points (n, ndim) within 12 texels of the grid."""
    points = np.asarray(points, float)
    modes = [modes] * points.shape[1] if isinstance(modes, str) else modes
    result = np.asarray(values, np.result_type(values, float)) - fill
    result = np.broadcast_to(result, (len(points), *result.shape))
    for x, mode in zip(points.T, modes, strict=True):
        matrix = np.array([along(unit, x, filter, mode, 0.0) for unit in np.eye(result.shape[1])])
        result = np.einsum("ip,pi...->p...", matrix, result)
    return result + fill


def scattered(shape, count, seed=0, beyond=9.0):
    """Points in and around a grid: half are inside it, and some on nodes and edges."""
    rng, top = np.random.default_rng(seed), np.array(shape) - 1.0
    points = rng.uniform(-beyond, top + beyond, (count, len(shape)))
    points[::2] = rng.uniform(0, top, points[::2].shape)
    points[::7] = points[::7].round()
    return points
