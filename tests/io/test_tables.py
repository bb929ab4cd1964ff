import numpy as np
import pytest

import texels as tx
from texels.io import read_table


@pytest.mark.parametrize(
    "text",
    [
        "R Z\n1.5 -2\n3 4e1\n",
        "\ufeffR,Z\r\n1.5,-2\r\n\r\n3,40\r\n,\r\n",
        "Field of shot 7\n\nR;Z\n1,5;-2\n3;40\n",
        "# made today\n# R\tZ\n1.5\t-2\n# a note\n3\t4.0D+01\n",
        '"R", "Z",\n"1.5", "−2",\n"3", "40",\n',
        "R,Z,note\n1.5,-2,\n3,40,\n",
        "R | Z\r1.5 | -2\r3 | 40",
    ],
)
def test_as_people_save_it(tmp_path, text):
    (tmp_path / "t").write_bytes(text.encode())
    table = read_table(tmp_path / "t")
    assert (table.values.tolist(), table.names) == ([[1.5, -2], [3, 40]], ("R", "Z"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1 2\n3 x\n", "line 2, column 2: 'x' is not a number"),
        (b"1 2x\n3 4\n", "line 1, column 2"),
        (b"1,2,3\n4,,6\n", "line 2, column 2: the cell is empty"),
        (b"1 2\n\n3\n", "line 3: 1 columns"),
        (b"1,234;5\n6;7\n", "ambiguous"),
        (b"R,Z\n1,2\n#N/A,4\n5,6\n", "line 3, column 1: '#N/A' is not a number"),
        (b"R,Z\n1,#DIV/0!\n5,6\n", "line 2, column 2"),
        (b"R,Z,note\n1,2,checked\n3,4,\n", "line 2, column 3"),
        (b"R,Z,flag\n1,2,\n3,4,5\n", "line 2, column 3: the cell is empty"),
        (b"y,x\nNA,NA\n0,1\n", "line 2, column 1: 'NA' is not a number"),
        (b"y x z\nnull n/a 1\n0 1 2\n", "line 2, column 1: 'null' is not a number"),
        (b"y,x,z\n#N/A,,\n0,1,2\n", "line 2, column 1: '#N/A' is not a number"),
        (b"R Z\n", "no rows"),
        ("1 2".encode("utf-16"), "UTF-8"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    (tmp_path / "t").write_bytes(content)
    with pytest.raises(tx.FormatError, match=message):
        read_table(tmp_path / "t")


def read(tmp_path, text, **options):
    (tmp_path / "t").write_text(text, "utf-8")
    table = read_table(tmp_path / "t", **options)
    return table.values.tolist(), table.names


def is_axis(head):
    return head[:1] in ("R", "Z")


@pytest.mark.parametrize("keep", [None, is_axis])
@pytest.mark.parametrize("units", ["[cm],[m]", "cm,m", "(cm),(m)", "# cm,m"])
def test_a_row_of_units_joins_the_names(tmp_path, units, keep):
    assert read(tmp_path, f"R,Z\n{units}\n1,2\n", keep=keep) == ([[1, 2]], ("R [cm]", "Z [m]"))


@pytest.mark.parametrize("text", ["Z,R\nbad,row\n0,1\n", "Z,R,id\nNA,NA,a\n0,1,b\n"])
def test_a_row_of_words_does_not_displace_the_header(tmp_path, text):
    with pytest.raises(tx.FormatError, match="line 2, column 1"):
        read(tmp_path, text, keep=is_axis)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("keep", [None, is_axis])
@pytest.mark.parametrize(
    "text",
    [
        ",R,Z\n0,0,5\n1,10,7\n",
        "\tR\tZ\n0\t0\t5\n1\t10\t7\n",
        '"","R","Z"\n"1",0,5\n"2",10,7\n',
        ",Unnamed: 0,R,Z\n0,0,0,5\n1,1,10,7\n",
    ],
)
def test_row_numbers_are_not_data(tmp_path, text, keep):
    assert read(tmp_path, text, keep=keep) == ([[0, 5], [10, 7]], ("R", "Z"))


def test_columns_that_are_left_out_are_named(tmp_path):
    with pytest.warns(UserWarning, match="row labels"):
        assert read(tmp_path, ",level\n4,-1\n2,1\n") == ([[-1], [1]], ("level",))
    with pytest.warns(UserWarning, match="not used: Er$"):
        assert read(tmp_path, "R Er Z\n1 9 2\n", keep=is_axis) == ([[1, 2]], ("R", "Z"))


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_very_long_row(tmp_path, quote):
    row = ",".join(f"{quote}{k}.5{quote}" for k in range(30000))
    assert read(tmp_path, f"{row}\n{row}\n")[0] == [(np.arange(30000) + 0.5).tolist()] * 2


def test_whole_numbers_before_a_comma_and_a_blank(tmp_path):
    (path := tmp_path / "t.csv").write_text("x, y, h\n0, 0, 1.5\n1, 0, 3.25\n")
    table = read_table(path)
    assert (table.names, table.values.tolist()) == (("x", "y", "h"), [[0, 0, 1.5], [1, 0, 3.25]])
