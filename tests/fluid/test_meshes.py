"""Meshes as people really have them, against the exact distance to a box or a ball."""

import gzip
import re
import subprocess
import sys

import bodies
import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose

import texels as tx
from texels.fluid import Body, Solver
from texels.fluid._setup import Domain
from texels.fluid.bodies._shapes import sample_mesh
from texels.runtime import Call

CORNERS = 0.3 + 0.41 * np.indices((2, 2, 2)).reshape(3, -1).T
QUADS = np.array(
    [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
)
CUBE = trimesh.Trimesh(CORNERS, trimesh.geometry.triangulate_quads(QUADS))


def to_cube(*xs):
    beyond = np.abs(np.stack(np.broadcast_arrays(*xs)) - 0.505) - 0.205
    return np.linalg.norm(np.maximum(beyond, 0), axis=0) + np.minimum(beyond.max(0), 0)


def error_in_cells(path, exact, device="cpu", ndim=3):
    """Give the largest error within a cell of the surface, and check the sign everywhere else."""
    with Call(device=device) as call:
        domain = Domain.checked((16,) * ndim, 1)
        found, origin, spacing = sample_mesh(path, 1, domain, [True] * ndim, call.device)
    expected = exact(*(origin[k] + spacing[k] * i for k, i in enumerate(np.indices(found.shape))))
    is_near = np.abs(expected) < 1 / 16
    assert (found / expected)[~is_near].min() > 0 and np.abs(found[~is_near]).min() > 0.5 / 16
    return 16 * np.abs(found - expected)[is_near].max()


def lines(prefix, rows, form="{}"):
    return "".join(prefix + " ".join(form.format(x) for x in row) + "\n" for row in rows)


PLY = (
    "ply\nformat {} 1.0\ncomment caf\xe9\nelement vertex 8\nproperty float x\nproperty float y\n"
    "property float z\nelement face 6\nproperty list uchar int vertex_indices\nend_header\n"
)
FILES = {
    "binary.STL": b"solid \xe9".ljust(80) + CUBE.export(file_type="stl")[80:],
    "text.stl": b"\xef\xbb\xbf" + CUBE.export(file_type="stl_ascii").replace("\n", "\r\n").encode(),
    "packed.stl.gz": gzip.compress(CUBE.export(file_type="stl")),
    "quads.obj": ("# caf\xe9\n" + lines("v ", CORNERS) + lines("f ", QUADS + 1)).encode("latin-1"),
    "padded.stl": CUBE.export(file_type="stl") + b"\0\r\n",
    "tabs.obj": (lines("v ", CORNERS) + lines("f ", QUADS + 1)).replace(" ", "\t").encode(),
    "indented.obj": (lines("  v  ", CORNERS) + lines("\tf ", QUADS + 1))
    .replace("\n", " # a note\r\n")
    .encode(),
    "parts.obj": (
        "mtllib lost.mtl\n"
        + lines("v ", CORNERS)
        + "vt 0 0\nvn 0 0 1\no a\nusemtl red\n"
        + lines("f ", QUADS[:3] + 1, "{}/1/1")
        + "o b\nusemtl blue\n"
        + lines("f ", QUADS[3:] - 8)
    ).encode(),
    "quads.ply": (PLY.format("ascii") + lines("", CORNERS) + lines("4 ", QUADS)).encode("latin-1"),
    "big-endian.ply": PLY.format("binary_big_endian").encode()
    + CORNERS.astype(">f4").tobytes()
    + b"".join(b"\4" + quad.astype(">i4").tobytes() for quad in QUADS),
    "mixed.ply": PLY.format("binary_little_endian").replace("face 6", "face 7").encode()
    + CORNERS.astype("<f4").tobytes()
    + b"".join(
        bytes([len(face)]) + face.astype("<i4").tobytes()
        for face in (*QUADS[1:], QUADS[0, :3], QUADS[0, [0, 2, 3]])
    ),
    "relative.obj": "".join(
        f"o side{k}\n" + lines("v ", CORNERS[quad]) + "f -4 -3 \\\n -2 -1\n"
        for k, quad in enumerate(QUADS)
    ).encode(),
    "old.stl": CUBE.export(file_type="stl_ascii")
    .replace("\n", "\r")
    .replace("endsolid", "end solid")
    .encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_exact_distance(device, tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert error_in_cells(tmp_path / name, to_cube, device) < 1e-4


def test_a_2d_flow_takes_the_middle_section(device, tmp_path):
    CUBE.copy().apply_scale((1, 1, 0.001)).export(tmp_path / "thin.stl")
    assert error_in_cells(tmp_path / "thin.stl", to_cube, device, ndim=2) < 1e-4


@pytest.mark.parametrize(
    "fault", ["holes", "winding", "inside out", "repeats", "holes and winding"]
)
def test_a_faulty_mesh_is_tolerated(device, tmp_path, fault):
    ball, random = (
        trimesh.creation.icosphere(4, 0.3).apply_translation([0.5] * 3),
        np.random.default_rng(0),
    )
    faces = np.array(ball.faces)
    if "holes" in fault:
        faces = faces[random.random(len(faces)) > 0.02]
    if "winding" in fault:
        faces = np.where(random.random((len(faces), 1)) < 0.5, faces[:, ::-1], faces)
    if fault == "repeats":
        faces = np.concatenate([faces, faces[::3], faces[::5, [0, 0, 1]]])
    faces = faces[:, ::-1] if fault == "inside out" else faces
    trimesh.Trimesh(ball.vertices, faces, process=False).export(tmp_path / "ball.stl")
    bound = 0.2 if "holes" in fault else 0.01
    assert error_in_cells(tmp_path / "ball.stl", bodies.ball([0.5] * 3, 0.3), device) < bound


def test_parts_may_overlap_and_a_shell_stays_hollow(device, tmp_path):
    def solid(*parts):
        trimesh.util.concatenate(parts).export(tmp_path / "parts.stl")
        return Solver((16, 16, 16), device=device, obstacles=tmp_path / "parts.stl").solid

    expected = np.zeros((16, 16, 16), bool)
    expected[5:14, 5:11, 5:11] = True
    other = CUBE.copy().apply_translation([0.17, 0, 0])
    np.testing.assert_array_equal(solid(CUBE, other), expected)
    other.invert()  # as a mirrored part is exported
    np.testing.assert_array_equal(solid(CUBE, other), expected)
    cavity = trimesh.creation.box([0.2] * 3).apply_translation([0.5] * 3)
    cavity.invert()
    expected[11:] = expected[6:10, 6:10, 6:10] = False
    np.testing.assert_array_equal(solid(CUBE, cavity), expected)
    halves = [
        trimesh.creation.box(bounds=[[x, 0.3, 0.3], [x + 0.22, 0.71, 0.71]]) for x in (0.3, 0.49)
    ]
    assert not solid(*halves, cavity)[6:10, 6:10, 6:10].all()
    assert not solid(*halves, cavity)[6, 6:10, 6:10].any()


def test_a_sphere_from_a_file_has_the_drag_of_a_function(device):
    assert_allclose(bodies.sphere_from_stl(6, device, 0.5), 1, atol=0.01)


def test_a_text_ply_that_is_cut_short_is_refused(tmp_path):
    text = trimesh.creation.icosphere(2, 0.3).export(file_type="ply", encoding="ascii")
    (path := tmp_path / "cut.ply").write_bytes(b"\n".join(text.splitlines()[:-40]))
    with pytest.raises(tx.FormatError, match="cut short, after 442 of its 482 rows"):
        Solver((16, 16, 16), obstacles=Body(path))


def test_a_mesh_with_a_large_hole_is_warned_of(tmp_path):
    trimesh.Trimesh(CORNERS, trimesh.geometry.triangulate_quads(QUADS[[1, 3, 4, 5]])).export(
        tmp_path / "open.stl"
    )
    with pytest.warns(UserWarning, match="large holes"):
        Solver((16, 16, 16), obstacles=Body(tmp_path / "open.stl"))


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("cut.stl", FILES["binary.STL"][:-30], "cut short"),
        ("cut.ply", FILES["big-endian.ply"][:-30], "cannot be read"),
        ("cut-mixed.ply", FILES["mixed.ply"][:-20], "cut short"),
        ("second.stl", FILES["text.stl"] + FILES["text.stl"][3:-300], "cut short, after 12"),
        ("zero.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 1\nf 0 1 2\n", "numbered from 1"),
        ("cut-text.stl", FILES["text.stl"][:-300], "cut short"),
        ("empty.obj", b"", "no faces"),
        ("points.obj", lines("v ", CORNERS).encode(), "no faces"),
        ("index.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 1\nf 1 2 9\n", "cannot be read"),
        ("flat.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n", "is flat"),
        ("nan.obj", b"v 0 0 0\nv 1 0 nan\nv 0 1 0\nf 1 2 3\n", "not finite"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, contents, message):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(tx.FormatError, match=f"{name}.*{message}"):
        Solver((16, 16, 16), obstacles=Body(tmp_path / name))


def test_a_mesh_in_the_wrong_unit_is_refused_with_its_size(tmp_path):
    CUBE.copy().apply_scale(1000).export(path := tmp_path / "mm.stl")
    with pytest.raises(ValueError, match=r"spans \(300, 300, 300\) to .* scale"):
        Solver((16, 16, 16), obstacles=Body(path))
    with pytest.raises(ValueError, match=r"spans \(300, 300, 300\).* far larger than the box"):
        Solver((16, 16, 16), obstacles=Body(path, angle=(0, 0, 1)))
    with pytest.raises(ValueError, match="cover every cell centre"):
        Solver((16, 16), obstacles=Body(path, scale=0.01, position=(-4.5, -4.5)))
    assert Solver((16, 16, 16), obstacles=Body(path, scale=0.001)).solid.sum() == 6**3


def test_triangles_beyond_the_count_of_an_stl_are_warned_of(tmp_path):
    (tmp_path / "more.stl").write_bytes(FILES["binary.STL"] + FILES["binary.STL"][84:])
    with pytest.warns(UserWarning, match="600 bytes after its 12 triangles"):
        Solver((16, 16, 16), obstacles=Body(tmp_path / "more.stl"))


def test_normals_that_are_not_numbers_print_nothing(tmp_path):
    text = re.sub(
        r"facet normal .*", "facet normal -1.#IND00 0 0", CUBE.export(file_type="stl_ascii")
    )
    (path := tmp_path / "windows.stl").write_text(text)
    program = (
        f"import texels; print(texels.fluid.Solver((16, 16), obstacles={str(path)!r}).solid.sum())"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("36\n", "")
