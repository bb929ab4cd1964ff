"""Damaged tables, arrays, points and layouts give a result or our own error."""

import io

import numpy as np
import pytest
from signal_mutations import check_mutants, mutate_bytes, mutate_words

import texels as tx
from texels.io import read_npy
from texels.texture import parse_point, read_points

GRIDS = [
    b"Heights\n# in metres\nx,y,h\nm,m,m\n0,0,1\n1,0,3.5\n\n0,5,2e0\n1,5,4\n",
    b'"";"x";"y";"h"\r\n1;0;0;1,5\r\n2;1;0;3\r\n3;0;5;2\r\n4;1;5;4,25\r\n',
    b"0 0 1.0D0\n1 0 3\n0 5 2\n1 5 4 # the last\n",
]
DAYS = np.array(["2026-01-01", "2026-01-03"], "M8[D]")
SEA = tx.Texture(np.eye(2), axes=[DAYS, [0, 10]])


def reading(path, read):
    def write_and_read(contents):
        path.write_bytes(contents)
        return read(path)

    return write_and_read


@pytest.mark.parametrize("text", GRIDS)
def test_a_grid_table(tmp_path, text):
    read = reading(tmp_path / "grid.csv", lambda path: tx.Texture.from_table(path, 2))
    check_mutants(read, text, mutate_words, 400)


def test_a_table_of_points(tmp_path):
    text = b"name,depth [m],time\nA,1.5,2026-01-02T06:00:00\n# moved\nB,3,2026-01-02 07:30\n"
    read = reading(tmp_path / "p.csv", lambda path: read_points(path, SEA, ["time", "depth [m]"]))
    check_mutants(read, text, mutate_words, 400)
    check_mutants(read, text, mutate_bytes, 400)


def test_a_point():
    read = lambda text: parse_point(SEA, text.decode("latin-1"), "--at")  # noqa: E731
    check_mutants(read, b"2026-01-02T06:30,5.5", lambda rng, t: mutate_words(rng, t, rb"\d+"), 300)


def test_an_array(tmp_path):
    np.save(file := io.BytesIO(), np.arange(6.0).reshape(2, 3))
    for mutate in mutate_bytes, mutate_words:
        check_mutants(reading(tmp_path / "a.npy", read_npy), file.getvalue(), mutate, 300)


def test_a_layouts_fields():
    def read(text):
        return tx.Layout(dict(zip("abcde", text.decode("latin-1").split(), strict=False)))

    original = b"u5 pad3 <i24 f32[2,3] bcd12@300"
    check_mutants(read, original, lambda rng, t: mutate_words(rng, t, rb"\d+|[a-z]+"), 600)
