"""Reading a surface mesh, and making its triangles face the same way as their neighbours."""

import io
import re
import warnings

import numpy as np
from scipy import sparse

from texels.io import FormatError, PathLike, read_bytes, uncompressed_name
from texels.runtime import one_of

# Vertices that are nearer together than about this fraction of the mesh's size are the same one.
WELDING_DISTANCE = 1e-6


def read_triangles(path: PathLike) -> np.ndarray:
    """Give the corners (n, 3, 3) of the triangles in an STL, OBJ or PLY file."""
    import trimesh

    suffix = uncompressed_name(path).suffix.lower()
    kind = one_of(f"the suffix of the mesh {path}", suffix, (".stl", ".obj", ".ply"))[1:]
    contents = read_bytes(path)
    stream = io.BytesIO(_binary_stl(path, contents, kind) or _with_plain_text(contents, kind))
    try:
        mesh = trimesh.load_mesh(stream, kind, process=False, skip_materials=True)
        vertices = np.asarray(mesh.vertices, float)
        corners = vertices[np.asarray(mesh.faces, np.int64)].reshape(-1, 3, 3)
    except Exception as error:  # The library reports a damaged file with whatever it runs into.
        if kind == "ply" and b"format binary" in contents.partition(b"end_header")[0]:
            raise FormatError(
                f"{path}: it cannot be read as binary PLY: it is damaged or cut short, or its faces "
                "differ in their number of corners. Export those as triangles, or as text."
            ) from None
        raise FormatError(f"{path}: it cannot be read as {kind.upper()} ({error!r})") from None
    if not len(corners):
        raise FormatError(f"{path}: it holds no faces: it is cut short, or is not a surface mesh")
    if not np.isfinite(corners).all():
        raise FormatError(f"{path}: a vertex is not finite")
    return corners


def _binary_stl(path: PathLike, contents: bytes, kind: str) -> bytes | None:
    """Give a binary STL without its header's text or any padding, or `None` for another file."""
    count = int.from_bytes(contents[80:84], "little")
    end = 84 + 50 * count
    if kind != "stl" or not count or len(contents) < end:
        return None
    if len(contents[end:].rstrip(b"\0")) >= 50:
        message = f"{path} has {len(contents) - end} bytes after its {count} triangles, which are not read"
        warnings.warn(message, stacklevel=2)
    return bytes(80) + contents[80:end]


def _with_plain_text(contents: bytes, kind: str) -> bytes:
    """Give a file with ASCII for its names and comments, which exporters write in any encoding.

    An OBJ file also loses its comments and its indents, and has single spaces between its words.
    """
    contents = contents.removeprefix(b"\xef\xbb\xbf")
    if kind == "obj":
        lines = re.sub(rb"#[^\r\n]*", b"", contents).splitlines()
        contents = b"".join(b" ".join(line.split()) + b"\n" for line in lines)
    end = max(contents.find(b"end_header"), 0) if kind == "ply" else len(contents)
    return contents[:end].translate(bytes(range(128)) + b"_" * 128) + contents[end:]


def consistently_wound(corners: np.ndarray) -> np.ndarray:
    """Drop repeated and collapsed triangles, and turn each to agree with most of its patch.

    A patch is a set of triangles that are joined by edges with exactly two triangles.
    """
    points = corners.reshape(-1, 3)
    low, size = points.min(0), np.ptp(points, axis=0).max() or 1.0
    cells = np.rint((points - low) / (WELDING_DISTANCE * size)).astype(np.int64)
    vertices = np.unique(cells @ [1 << 42, 1 << 21, 1], return_inverse=True)[1].reshape(-1, 3)
    kept = _distinct_triangles(vertices)
    corners, vertices, n = corners[kept], vertices[kept], len(kept)

    start, end = vertices.ravel(), np.roll(vertices, -1, 1).ravel()
    edges = np.minimum(start, end) * len(points) + np.maximum(start, end)
    order = np.argsort(edges)
    repeats = np.pad(np.diff(edges[order]) == 0, 1)
    pairs = np.flatnonzero(repeats[1:-1] & ~repeats[:-2] & ~repeats[2:])
    first, second = order[pairs], order[pairs + 1]
    # Node k is triangle k as it is, and node n + k is it reversed. Nodes that agree are joined.
    a, b = first // 3, second // 3 + n * (start[first] == start[second])
    links = np.concatenate([a, a + n]), np.concatenate([b, (b + n) % (2 * n)])
    graph = sparse.coo_array((np.ones(len(links[0]), bool), links), (2 * n, 2 * n))
    count, patch = sparse.csgraph.connected_components(graph, directed=False)
    sides = corners[:, 1:] - corners[:, :1]
    support = np.bincount(patch[:n], np.linalg.norm(np.cross(*sides.swapaxes(0, 1)), axis=1), count)
    rank = np.argsort(np.argsort(support))
    is_turned = rank[patch[n:]] > rank[patch[:n]]
    corners[is_turned] = corners[is_turned, ::-1]
    return np.asarray(corners)


def _distinct_triangles(vertices: np.ndarray) -> np.ndarray:
    """Give the number of one triangle for each set of three different vertices."""
    ascending = np.sort(vertices, axis=1)
    order = np.lexsort(ascending.T)
    is_new = np.diff(ascending[order], axis=0, prepend=-1).any(1)
    return np.asarray(order[is_new & np.diff(ascending[order], axis=1).all(1)])
