import gzip
import os

import numpy as np
import pytest
from signal_mutations import check_mutants, mutate_words
from signal_pipes import piped

from texels import FormatError
from texels.modem import load_constellation


@pytest.fixture
def load(tmp_path):
    def points_of(text):
        (tmp_path / "c.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_constellation(str(tmp_path / "c.csv")).points

    return points_of


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("text", "points"),
    [
        (",level\n0,-3\n1,-1\n2,3\n3,1", [-3, -1, 3, 1]),
        (",I,Q\n0,1,2\n1,3,4", [1 + 2j, 3 + 4j]),
        ("label,amplitude\n0,-3\n1,-1\n3,1\n2,3", [-3, -1, 3, 1]),
        ("magnitude,phase [deg]\n1,0\n2,90\n1,180\n2,-90", [1, 2j, -1, -2j]),
        ("Phase_deg;Amplitude\n0;1\n90;2", [1, 2j]),
        ("r,theta\n1,0\n2,3.141592653589793", [1, -2]),
        ("bits,Q,I\n00,1,1\n11,-1,-1\n01,-1,1\n10,1,-1", [1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j]),
        ("imag part,real part\n1,2\n3,4", [2 + 1j, 4 + 3j]),
        ("1 2\n3 4", [1 + 2j, 3 + 4j]),
        ("-1\n1", [-1, 1]),
    ],
)
def test_columns_are_read_by_name(load, text, points):
    np.testing.assert_allclose(load(text), points, atol=1e-15)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("magnitude,phase\n1,0\n1,180", r"phase \[deg\]"),
        ("magnitude [dB],phase\n0,0\n3,1", "the unit of 'magnitude"),
        ("label,level\n1,-1\n2,1", "each number from 0 to 1 once"),
        ("label,bits,level\n0,1,-1\n1,0,1", "do not agree"),
        ("label,gain\n0,-1\n1,1", "'gain' is not a known column"),
        ("I,phase\n0,1\n1,2", "must be I and Q"),
        ("I,Q\n1,1\n1,nan", "line 3"),
        ("I,Q\n1,1\n1,1", "line 3: the point is that of line 2"),
    ],
)
def test_columns_in_doubt_are_refused(load, text, cause):
    with pytest.raises(FormatError, match=f"c.csv.*{cause}"):
        load(text)


@pytest.mark.parametrize("text", ["gain,turn\n0,-3\n1,-1\n2,3\n3,1", "0,-3\n1,-1\n2,3\n3,1"])
def test_other_columns_are_i_and_q_with_a_warning(load, text):
    with pytest.warns(UserWarning, match="read as I"):
        assert load(text)[1] == 1 - 1j


def test_a_pipe_and_a_compressed_file_whose_name_is_not_utf8(tmp_path, command):
    path = tmp_path / os.fsdecode(b"caf\xe9.csv.gz")
    path.write_bytes(gzip.compress(b"-1\n3\n"))
    with piped(b"-1\n3\n") as (pipe,):
        for source in pipe, str(path):
            assert load_constellation(source).points.tolist() == [-1, 3]
    run = command(
        "modem",
        "map",
        path,
        "-c",
        path,
        "-o",
        tmp_path / "s.sigmf-meta",
        "--plot",
        tmp_path / "p.png",
    )
    assert run.status == 0 and "caf\\xe9.csv.gz" in run.out


@pytest.mark.parametrize(
    "text",
    [
        b"label,magnitude,phase [deg]\n0,1,45\n1,1.5,135\n3,1,225\n2,2,315\n",
        b"I;Q\n-1,5;1\n2;0,5\n",
    ],
    ids=["polar", "decimal commas"],
)
def test_mutants_give_points_or_our_own_error(load, text):
    check_mutants(load, text, mutate_words, 300)
