"""The work of a cluster's tasks, run in this process."""

from contextlib import ExitStack

import pytest
from telemetry_inputs import stream

from texels.telemetry import Archive, DecodeJob, Framing


@pytest.mark.parametrize("moment", ["before the task", "as the task starts framing"])
def test_a_task_that_outlives_its_job_leaves_nothing(tmp_path, monkeypatch, moment):
    (tmp_path / "pass.bin").write_bytes(stream("01", "02"))
    output, job = tmp_path / "out", DecodeJob(None, False, None, None, None)
    archive = Archive([tmp_path / "pass.bin"], job, Framing(), output, "parquet", False)
    (start,), make_framer = archive.file_starts(), Framing.framer
    with ExitStack() as running_job:
        running_job.enter_context(archive.staged())
        if moment == "before the task":
            running_job.close()
        monkeypatch.setattr(Framing, "framer", lambda *a: running_job.close() or make_framer(*a))
        with pytest.raises(OSError, match="out"):
            archive.decode_file("cpu", start)
    assert not output.exists()
