"""Reading a surface mesh, and making its triangles face the same way as their neighbours."""

import io
import logging
import re
import warnings
from collections.abc import Iterable, Iterator

import numpy as np
from scipy import sparse

from texels.io import FormatError, PathLike, read_bytes, uncompressed_name
from texels.runtime import one_of

# Vertices that are nearer together than about this fraction of the mesh's size are the same one.
WELDING_DISTANCE = 1e-6
# Parts that are inside out are tested against every triangle, in about 2 µs each. If that would take
# more tests than this, as in a foam, they are all taken to be cavities.
MAX_CAVITY_WORK = 10**7
_NO_LOG = logging.NullHandler()


def read_triangles(path: PathLike) -> np.ndarray:
    """Give the corners (n, 3, 3) of the triangles in an STL, OBJ or PLY file."""
    suffix = uncompressed_name(path).suffix.lower()
    kind = one_of(f"the suffix of the mesh {path}", suffix, (".stl", ".obj", ".ply"))[1:]
    contents = read_bytes(path)
    binary = _binary_stl(path, contents, kind)
    try:
        corners = _parse(binary or _with_plain_text(contents, kind), kind)
    except Exception as error:  # The libraries report a damaged file with whatever they run into.
        advice = ". If it is whole, export it with only triangles, or as text" * (kind == "ply")
        raise FormatError(
            f"{path}: it cannot be read as {kind.upper()}, and may be cut short ({error!r}){advice}"
        ) from None
    if not len(corners):
        raise FormatError(f"{path}: it holds no faces: it is cut short, or is not a surface mesh")
    if kind == "stl" and not binary:
        listed = len(re.findall(rb"(?i)\bouter\s+loop\b", contents))
        if listed > len(corners):
            raise FormatError(f"{path}: it is cut short, after {len(corners):,} whole triangles")
    if kind == "ply":
        _check_text_ply_is_whole(path, contents)
    if not np.isfinite(corners).all():
        raise FormatError(f"{path}: a vertex is not finite")
    return corners


def _check_text_ply_is_whole(path: PathLike, contents: bytes) -> None:
    header, _, body = contents.partition(b"end_header")
    if re.search(rb"format\s+ascii", header):
        declared = sum(map(int, re.findall(rb"(?m)^\s*element\s+\w+\s+(\d+)", header)))
        if (rows := sum(bool(line.strip()) for line in body.splitlines())) < declared:
            raise FormatError(f"{path}: it is cut short, after {rows:,} of its {declared:,} rows")


def _parse(contents: bytes, kind: str) -> np.ndarray:
    import trimesh

    # It logs a traceback for each oddity that it passes over, such as a normal that is not a number.
    logging.getLogger("trimesh").addHandler(_NO_LOG)
    try:
        mesh = trimesh.load_mesh(io.BytesIO(contents), kind, process=False, skip_materials=True)
    except ValueError:
        if kind != "ply" or b"format binary" not in contents.partition(b"end_header")[0]:
            raise
        return _parse_mixed_polygons(contents)
    vertices = np.asarray(mesh.vertices, float)
    return np.asarray(vertices[np.asarray(mesh.faces, np.int64)].reshape(-1, 3, 3))


def _parse_mixed_polygons(contents: bytes) -> np.ndarray:
    """Read binary PLY whose faces differ in their number of corners, which trimesh cannot."""
    import meshio

    mesh = meshio.ply.read(io.BytesIO(contents))
    fans = [c.data[:, [0, k - 1, k]] for c in mesh.cells for k in range(2, c.data.shape[1])]
    return np.asarray(mesh.points[np.concatenate(fans)], float)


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
        lines = re.sub(rb"#[^\r\n]*|\\[ \t]*\r?\n", b" ", contents).splitlines()
        rows = _with_absolute_indices(line.split() for line in lines)
        contents = b"".join(b" ".join(words) + b"\n" for words in rows)
    elif kind == "stl":
        contents = re.sub(rb"(?i)\bend +solid", b"endsolid", b"\n".join(contents.splitlines()))
    end = max(contents.find(b"end_header"), 0) if kind == "ply" else len(contents)
    return contents[:end].translate(bytes(range(128)) + b"_" * 128) + contents[end:]


def _with_absolute_indices(rows: Iterable[list[bytes]]) -> Iterator[list[bytes]]:
    """Keep only the vertex of each corner of an OBJ face. A negative one counts back from there."""
    vertices = 0
    for words in rows:
        if words[:1] == [b"v"]:
            vertices += 1
        elif words[:1] == [b"f"]:
            indices = [int(word.partition(b"/")[0]) for word in words[1:]]
            if 0 in indices or min(indices, default=0) < -vertices:
                raise ValueError(f"the face {indices} has no vertex: they are numbered from 1")
            words = [b"f", *(b"%d" % (k if k > 0 else vertices + 1 + k) for k in indices)]
        yield words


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
    part = np.unique(np.minimum(patch[:n], patch[n:]), return_inverse=True)[1]
    joined_edges = np.bincount(part[np.concatenate([first, second]) // 3], minlength=part.max() + 1)
    is_turned = _inside_out(corners, part, joined_edges == 3 * np.bincount(part))[part]
    corners[is_turned] = corners[is_turned, ::-1]
    return np.asarray(corners)


def _inside_out(corners: np.ndarray, part: np.ndarray, is_closed: np.ndarray) -> np.ndarray:
    """Say which closed patches face the other way from the whole, and are not cavities.

    A mirrored part is exported so, and would be hollow where it overlaps another. A cavity has its
    furthest points along each axis inside the patches that face outwards.
    """
    volume = np.bincount(part, np.linalg.det(corners - corners.mean((0, 1))))
    is_reversed = is_closed & (volume * np.sign(volume[abs(volume).argmax()]) < 0)
    if is_reversed.sum() * len(corners) > MAX_CAVITY_WORK:
        return np.zeros(len(volume), bool)
    outward = corners[~is_reversed[part]]
    for k in np.flatnonzero(is_reversed):
        points = corners[part == k].reshape(-1, 3)
        furthest = points[[*points.argmin(0), *points.argmax(0)]]
        furthest += 1e-3 * (points.mean(0) - furthest)
        is_reversed[k] = any(abs(_winding_number(outward - point)) < 0.5 for point in furthest)
    return np.asarray(is_reversed)


def _winding_number(corners: np.ndarray) -> float:
    """Give the solid angle of triangles at the origin over 4π, by Van Oosterom and Strackee's formula."""
    lengths = np.linalg.norm(corners, axis=2)
    cosines = (corners * np.roll(corners, 1, axis=1)).sum(2) * np.roll(lengths, -1, axis=1)
    halves = np.arctan2(np.linalg.det(corners), lengths.prod(1) + cosines.sum(1))
    return float(halves.sum() / (2 * np.pi))


def _distinct_triangles(vertices: np.ndarray) -> np.ndarray:
    """Give the number of one triangle for each set of three different vertices."""
    ascending = np.sort(vertices, axis=1)
    order = np.lexsort(ascending.T)
    is_new = np.diff(ascending[order], axis=0, prepend=-1).any(1)
    return np.asarray(order[is_new & np.diff(ascending[order], axis=1).all(1)])
