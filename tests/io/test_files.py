import bz2
import gzip
import os
import signal
import stat
import subprocess
import sys
import threading

import numpy as np
import pyarrow
import pytest

import texels as tx
from texels.io import atomic_output, outputs_together, read_bytes, read_npy, read_table, write_npy


def write(path, text):
    with atomic_output(path) as temporary:
        temporary.write_text(text)


def run(script, folder):
    return subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )


def test_no_file_is_replaced_until_all_are_whole(tmp_path):
    write(tmp_path / "a", "old")
    with pytest.raises(ZeroDivisionError), outputs_together():
        write(tmp_path / "a", "new")
        with atomic_output(tmp_path / "b"):
            raise ZeroDivisionError
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}
    with outputs_together():
        write(tmp_path / "a", "new")
        write(tmp_path / "b", "too")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "new", "b": "too"}


def test_a_link_is_followed_and_the_mode_is_kept(tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o640)
    (link := tmp_path / "link").symlink_to(real)
    write(link, "new")
    assert link.is_symlink()
    assert (real.read_text(), stat.S_IMODE(real.stat().st_mode)) == ("new", 0o640)


def test_a_pipe_is_written_and_read_through(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.npy")
    writer = threading.Thread(target=write_npy, args=(pipe, np.arange(10**5)))
    writer.start()
    assert read_npy(pipe).sum() == 4999950000
    writer.join()
    assert pipe.is_fifo()


FULL_DISK = """
import resource, numpy as np
from texels.io import *
def write(path):
    {call}
write("whole{suffix}")
import os
size = os.path.getsize("whole{suffix}")
os.remove("whole{suffix}")
for limit in (10, size // 2, size - 1):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, size))
    try:
        write("old{suffix}")
    except OSError as error:
        print(error.filename, error.strerror)
"""


@pytest.mark.parametrize(
    ("suffix", "call"),
    [
        (".npy", "write_npy(path, np.ones(1000))"),
        (".csv", "save_table(path, ['a'], [np.ones(1000)])"),
        (
            ".nc",
            "write_netcdf(path, NetcdfGroup({}, {'a': NetcdfVariable(('k',), np.ones(10**5))}))",
        ),
    ],
)
def test_a_full_disk_is_an_error_and_keeps_the_old_file(tmp_path, suffix, call):
    (old := tmp_path / f"old{suffix}").write_text("good")
    result = run(FULL_DISK.format(suffix=suffix, call=call), tmp_path)
    assert (result.returncode, result.stdout) == (0, f"old{suffix} File too large\n" * 3)
    assert (list(tmp_path.iterdir()), old.read_text()) == ([old], "good")


def test_sigterm_leaves_no_temporary_file(tmp_path):
    script = """
import signal, texels.io
with texels.io.atomic_output("a"):
    signal.raise_signal(signal.SIGTERM)
"""
    assert run(script, tmp_path).returncode == -signal.SIGTERM
    assert list(tmp_path.iterdir()) == []


CODECS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".zst": lambda data: pyarrow.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("suffix", CODECS)
def test_compressed_inputs(tmp_path, suffix):
    compress, path = CODECS[suffix], tmp_path / f"table.csv{suffix}"
    path.write_bytes(compress(b"x,y\n1,2\n") + compress(b"3,4\n"))
    assert read_table(path).values.tolist() == [[1, 2], [3, 4]]
    path.write_bytes(compress(os.urandom(1000))[:-20])
    with pytest.raises(tx.FormatError, match=rf"table\.csv{suffix}: not a whole"):
        read_bytes(path)
