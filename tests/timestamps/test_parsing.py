from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from signal_mutations import check_mutants, mutate_words

from texels.timestamps import CDS, DATE_HOUR, from_counts, to_counts


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("2020-01-01+02:00", "2019-12-31T22:00"),
        ("2020-01-01-02:00", "2020-01-01T02:00"),
        ("2020-01-01Z", "2020-01-01"),
        ("2020-01-01 05+0530", "2019-12-31T23:30"),
        ("20200101T053000+0100", "2020-01-01T04:30"),
        ("2020-W01-3T00:00+01", "2019-12-31T23:00"),
        ("2020-01-01T00:00:00.123456789+01:00", "2019-12-31T23:00:00.123456789"),
        ("2020-01-01T00:00:00.1234567891234", "2020-01-01T00:00:00.123456789"),
        ("2017-01-01T01:59:60.5+02:00", "2016-12-31T23:59:59.999999999"),
        ("2020-02", "2020-02-01"),
    ],
)
def test_a_time_as_an_epoch_and_as_a_value(text, utc):
    assert from_counts(0, epoch=text) == np.datetime64(utc)
    assert to_counts(text, epoch=utc) == 0


def test_zones_against_the_standard_library():
    rng = np.random.default_rng(0)
    zones = (timezone(timedelta(minutes=int(m))) for m in rng.integers(-1439, 1440, 200))
    times = [datetime.fromtimestamp(rng.uniform(-1e9, 4e9), zone) for zone in zones]
    since = [(t - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1) for t in times]
    assert (to_counts([t.isoformat() for t in times], epoch="unix") // 1000).tolist() == since


def test_a_precise_time_does_not_wrap_a_distant_one_beside_it():
    words = DATE_HOUR.encode(["2020-01-01T05:00:00.123456789", "3000-01-01"])
    assert (words >> 14).tolist() == [2020, 3000]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2020-01-02:00", "not an ISO 8601 time"),
        ("2020-01-01T24:00", "not a time that exists"),
        ("2020-01-01+25:00", "not a time that exists"),
        ("2016-12-31T23:59:60+02:00", "leap second"),
        ("3000-01-01T00:00:00.123456789", "beyond"),
        ("NaT", "NaT"),
    ],
)
def test_a_bad_time_is_named_with_its_row(text, cause):
    with pytest.raises(ValueError, match=f"row 1: .*{cause}"):
        DATE_HOUR.encode(["2020-01-01", text])


def test_a_fine_field_that_the_code_lacks_is_refused():
    with pytest.raises(ValueError, match="no fine field"):
        CDS(2, 0).from_fields(23109, 7, 137)


@pytest.mark.parametrize(
    "read",
    [DATE_HOUR.encode, CDS(3, 4).encode, lambda text: from_counts(5, epoch=text)],
    ids=["calendar", "CDS", "epoch"],
)
def test_mutants_give_a_time_or_our_own_error(read):
    def mutate(rng, text):
        return mutate_words(rng, text, rb"\d+|\D")

    original = b"2016-12-31T23:59:59.25+02:00"
    check_mutants(lambda text: read(text.decode("latin-1")), original, mutate, 400)
