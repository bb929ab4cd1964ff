import numpy as np
import pytest

from texels.modem import Recording

SAMPLES = np.array([0.5 - 0.25j, -1 + 0j, 0.125 + 0.75j, -0.5j, 0.25], np.complex64)
COMPONENTS = SAMPLES.view(np.float32)
RAW = {
    "cf32": COMPONENTS,
    "cf64": COMPONENTS.astype("<f8"),
    "ci16": (32768 * COMPONENTS).astype("<i2"),
    "ci8": (128 * COMPONENTS).astype("i1"),
    "cu8": (128 * COMPONENTS + 128).astype("u1"),
}


@pytest.mark.parametrize("format", RAW)
def test_raw_samples_by_suffix_or_by_format(tmp_path, format):
    for name, options in (f"a.{format}", {}), ("a.bin", {"format": format}):
        (tmp_path / name).write_bytes(RAW[format].tobytes())
        samples = Recording(tmp_path / name, **options).read()
        np.testing.assert_array_equal(samples, SAMPLES, strict=True)


def test_reading_part_of_a_recording(tmp_path):
    np.savez(tmp_path / "a.npz", noise=np.zeros(3), symbols=SAMPLES)
    recording = Recording(str(tmp_path / "a.npz"), key="symbols")
    assert len(recording) == 5
    assert recording.read(1, 2).tolist() == SAMPLES[1:3].tolist()
    assert recording.read(4, 9).tolist() == [0.25] and not recording.read(5).size
    assert [len(block) for block in recording.blocks(2)] == [2, 2, 1]
    with pytest.raises(ValueError, match="start must be from 0 to 5"):
        recording.read(-1)
    with pytest.raises(ValueError, match="noise, symbols"):
        Recording(tmp_path / "a.npz")
