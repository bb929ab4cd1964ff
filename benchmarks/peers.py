"""Other libraries' samplers, each on one thread with its input in the form that it likes best.

Each takes values (..., channels), points (n, ndim) and a filter, and clamps. It gives the call to
time, and a function from that call's result to (n, channels). Tests and benchmarks share them.
"""

import numpy as np


def with_scipy(values, points, filter):
    from scipy.ndimage import map_coordinates

    planes, columns = np.moveaxis(values, -1, 0).copy(), points.T.copy()
    how = {"order": 1 if filter == "linear" else 3, "prefilter": False, "mode": "nearest"}
    return lambda: [map_coordinates(p, columns, **how) for p in planes], np.transpose


def with_torch(values, points, filter):
    import torch

    torch.set_num_threads(1)
    values, points = torch.as_tensor(values), torch.as_tensor(points)
    planes, ndim = values.movedim(-1, 0)[None].contiguous(), points.shape[1]
    top = torch.tensor(values.shape[:-1], device=points.device) - 1
    grid = (2 * points / top - 1).flip(-1).reshape(*[1] * ndim, -1, ndim).contiguous()
    return (
        lambda: torch.nn.functional.grid_sample(planes, grid, "bilinear", "border", True),
        lambda result: result.reshape(values.shape[-1], -1).T,
    )


def with_drjit(values, points, filter):
    import drjit as dr
    import drjit.llvm

    dr.set_thread_count(1)
    ndim = points.shape[1]
    texture = getattr(dr.llvm, f"Texture{ndim}f")(dr.llvm.TensorXf(values))
    unit = ((points + 0.5) / np.float32(values.shape[:-1]))[:, ::-1]
    places = getattr(dr.llvm, f"Array{ndim}f")(unit.T.copy())
    dr.eval(places)

    def call():
        result = texture.eval(places) if filter == "linear" else texture.eval_cubic(places)
        dr.eval(result)
        dr.sync_thread()
        return result

    return call, lambda result: np.stack([channel.numpy() for channel in result], -1)


def with_interpn(values, points, filter):
    from interpn import MultilinearRegular

    ndim = points.shape[1]
    geometry = list(values.shape[:-1]), np.zeros(ndim, "f4"), np.ones(ndim, "f4")
    planes = [MultilinearRegular.new(*geometry, p.ravel()) for p in np.moveaxis(values, -1, 0)]
    columns = list(points.T.copy())
    return lambda: [plane.eval(columns) for plane in planes], np.transpose


def with_opencv(values, points, filter):
    import cv2

    cv2.setNumThreads(1)
    y, x = points.T.reshape(2, -1, min(1024, len(points))).copy()
    return (
        lambda: cv2.remap(values, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE),
        lambda result: result.reshape(len(points), -1),
    )


samplers = {
    "SciPy": with_scipy,
    "torch": with_torch,
    "Dr.Jit": with_drjit,
    "interpn": with_interpn,
    "OpenCV": with_opencv,
}


def advect_with_torch(field):
    """One step of a cubic field (side, side, side, channels) by itself, with dt = 1."""
    import torch

    torch.set_num_threads(1)
    field = torch.as_tensor(field)
    planes, line = field.movedim(-1, 0)[None].contiguous(), torch.linspace(-1, 1, len(field))
    nodes = torch.stack(torch.meshgrid(line, line, line, indexing="ij")[::-1], -1).to(field.device)
    velocity = field[..., :3].flip(-1).contiguous()

    def call():
        grid = torch.add(nodes, velocity, alpha=-2 / (len(field) - 1))[None]
        return torch.nn.functional.grid_sample(planes, grid, "bilinear", "border", True)

    return call
