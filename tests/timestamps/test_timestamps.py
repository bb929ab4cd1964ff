import numpy as np
import pytest

import texels as tx
from texels.demos._timestamps import run as demo
from texels.timestamps import CDS, CUC, DATE_HOUR, Calendar, from_counts, from_fields, to_counts

CLOCK = {"hour": "u5", "minute": "u6", "second": "u6"}
TIMES = np.random.default_rng(0).integers(0, 2 * 10**18, 5001).view("M8[ns]")


def test_date_hour(device, tmp_path):
    assert "33051296" in demo(tmp_path, device)
    assert DATE_HOUR.encode("2017-04-21T02:59+02:00") == np.uint32(33051296)
    assert DATE_HOUR.decode(33051296) == np.datetime64("2017-04-21")


def test_every_date_hour_word_of_some_years_against_numpy(device):
    years = np.array([0, 1, 1900, 1970, 2000, 2023, 2024, 2100, 262143])
    words = (years[:, None] << 14 | np.arange(1 << 14)).astype(np.uint32)
    hour, day, month = (words >> shift & mask for shift, mask in [(0, 31), (5, 31), (10, 15)])
    first = ((years[:, None] - 1970) * 12 + month - 1).astype("M8[M]")
    expected = first.astype("M8[h]") + (day.astype(int) - 1) * 24 + hour
    valid = (hour < 24) & (month >= 1) & (month <= 12) & (expected.astype("M8[M]") == first)
    found = DATE_HOUR.decode(words, errors="nat", device=device)
    assert np.array_equal(np.isnat(found), ~valid) and np.array_equal(found[valid], expected[valid])
    assert np.array_equal(DATE_HOUR.encode(found[valid], device=device), words[valid])


def test_impossible_dates_name_their_row(device):
    with pytest.raises(ValueError, match="row 1: year 2023, month 2, day 30"):
        DATE_HOUR.decode(
            DATE_HOUR.layout.pack(year=2023, month=2, day=[1, 30], hour=0), device=device
        )
    with pytest.raises(ValueError, match=r"row 2.*day_of_year 366"):
        from_fields(year=[2024, 2000, 2100], day_of_year=366, device=device)
    wrong = from_fields(
        year=[-1, 2**32 + 2000, 2300], month=1, day=1, ns=0, errors="nat", device=device
    )
    assert np.isnat(wrong).all()
    with pytest.raises(ValueError, match="row 1: NaT"):
        DATE_HOUR.encode(np.array(["2020", "NaT"], "M8[s]"))
    with pytest.raises(ValueError, match="'minute'"):
        Calendar({"year": "u12", "doy": "u9", "mintue": "u6"})


@pytest.mark.parametrize(
    ("code", "unit"),
    [
        (Calendar({"year": "u12", "day_of_year": "u9", **CLOCK, "microsecond": "u20"}), "us"),
        (
            Calendar(
                {
                    "year": "u8",
                    "month": "u4",
                    "day": "u5",
                    **CLOCK,
                    "ms": "u10",
                    "ns": "u20",
                    "_": "pad9",
                },
                first_year=1970,
            ),
            "ns",
        ),
        (CDS(), "us"),
        (CDS(3, 4, epoch="1960-01-01T12:00", scale="tai"), "ns"),
        (CUC(4, 4), "ns"),
        (CUC(5, 10, epoch="1969-01-01", scale="gps"), "ns"),
    ],
)
def test_round_trips(device, code, unit):
    found = code.decode(code.encode(TIMES, device=device), device=device)
    assert np.array_equal(found, TIMES.astype(f"M8[{unit}]"))


def test_leap_seconds_against_erfa(device):
    erfa = pytest.importorskip("erfa")
    days = np.arange("1972-01-01", "2026-01-01", dtype="M8[D]")
    year, month, day, _ = erfa.jd2cal(2440587.5, days.astype(float))
    tai = (days - np.datetime64("1958-01-01")).astype(int) * 86400 + erfa.dat(
        year, month, day, 0.0
    ).astype(int)
    assert np.array_equal(from_counts(tai, epoch="ccsds", device=device), days)
    assert np.array_equal(to_counts(days, epoch="ccsds", device=device), tai * 10**9)


def test_a_leap_second_is_the_last_tick_of_its_day(device):
    found = from_counts(
        [1167264016.5, 1167264017, 1167264017.5, 1167264018], epoch="gps", device=device
    )
    ends = ["2016-12-31T23:59:59.5", *["2016-12-31T23:59:59.999999999"] * 2, "2017"]
    assert np.array_equal(found, np.array(ends, "M8[ns]"))
    fields = {"year": 2016, "month": 12, "day": [31, 30, 31], "hour": [23, 23, 22], "minute": 59}
    found = from_fields(fields, second=60, ms=5, errors="nat", device=device)
    assert found.astype(str).tolist() == ["2016-12-31T23:59:59.999", "NaT", "NaT"]
    assert DATE_HOUR.encode("2016-12-31T23:59:60") == DATE_HOUR.encode("2016-12-31T23")
    assert str(CDS().from_fields(21549, 86_400_500, 1)) == "2016-12-31T23:59:59.999999"


def test_counts_out_of_range(device):
    assert np.isnat(
        from_counts([np.nan, 1e30, -1e10], epoch="unix", errors="nat", device=device)
    ).all()
    with pytest.raises(ValueError, match="row 1"):
        from_counts(np.array([0, 2**64 - 1], np.uint64), epoch="unix", device=device)


def test_gpu_times_are_int64(cupy):
    times = DATE_HOUR.decode(cupy.asarray([33051296], np.uint32))
    assert (times.dtype, times.tolist()) == (np.int64, [1492732800])
    assert DATE_HOUR.encode(times).tolist() == [33051296]


def test_commands(command):
    assert (
        command("time", "pack", "2017-04-21T00:00", "2017-04-21 01:30Z").out
        == "33051296\n33051297\n"
    )
    assert command("time", "unpack", 33051296, 0, "--nat").out == "2017-04-21T00:00:00\nNaT\n"
    assert "row 0" in command("time", "pack", "2017-02-30").err
    code = "--code", "cuc5.4", "--epoch", "2000-01-01"
    assert command("time", "pack", "2000-01-01T00:00:01.5", *code).out == "0x000000000180000000\n"
    assert "00:00:01.5" in command("time", "unpack", "0x180000000", *code).out


def test_kernels_compile_for_the_gpu(ptx):
    with ptx("timestamps") as code:
        tx.timestamps.DATE_HOUR.decode(DATE_HOUR.encode(TIMES))
        CDS().from_fields([1], [2])
        assert not any(".f64" in text for text in code)
        from_counts([1.5], epoch="gps")
