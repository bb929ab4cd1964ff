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
        '"R", "Z",\n[m], [m],\n"1.5", "−2",\n"3", "40",\n',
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
        (b"R Z\n", "no rows"),
        ("1 2".encode("utf-16"), "UTF-8"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    (tmp_path / "t").write_bytes(content)
    with pytest.raises(tx.FormatError, match=message):
        read_table(tmp_path / "t")
