"""A column of dates remembers its clock. The oracle is pandas."""

import io

import numpy as np
import pandas as pd
import pytest

from service.clocks import clock_named
from service.limits import Limits
from service.tabular.reading.conform import conform
from service.tabular.spelling import ExpectedColumn, Spelling
from service.tabular.stored import open_table
from service.tabular.table import Table


def days(times):
    return (pd.DatetimeIndex(times).as_unit("us").asi8 / 86_400e6).tolist()


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Australia/Lord_Howe", "Africa/Casablanca", "America/Sao_Paulo"])
def test_a_clock_shows_what_pandas_shows(zone):
    instants, clock = pd.date_range("2017-01-01", "2021-01-01", freq="30min", tz="UTC"), clock_named(zone)
    local = instants.tz_convert(zone).tz_localize(None)
    np.testing.assert_array_equal(clock.local(np.array(days(instants))), days(local))
    for second_time, kept in ((False, ~local.duplicated("first")), (True, ~local.duplicated("last"))):
        np.testing.assert_array_equal(clock.instants(np.array(days(local[kept])), second_time), days(instants[kept]))


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        ("%Y-%m-%dT%H:%M:%S%z", {}),
        ("%d %b %Y %H:%M %z", {}),
        ("%m/%d/%Y %H:%M%z", {}),
        ("%Y%m%dT%H%M%z", {"types": ["x:datetime"]}),
        ("%Y|%m|%d %H.%M %z", {"date_format": "%Y|%m|%d %H.%M %z"}),
    ],
)
@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Adelaide"])
def test_offsets_that_change_name_their_zone(read, small_chunks, layout, options, zone):
    times = pd.date_range("2024-01-20", periods=50, freq="61h", tz=zone)
    result = read.column(*times.strftime(layout), **options)
    assert (result.info.column("x").timezone, result.values["x"]) == (zone, days(times))


@pytest.mark.parametrize(
    ("cells", "timezone", "hours"),
    [
        (["2024-01-05T10:00:00", "2024-01-05T11:00:00"], None, [10, 11]),
        (["2024-01-05T10:00:00Z", "2024-01-05T11:00:00Z"], "UTC", [10, 11]),
        (["2024-01-05T10:00-03", "2024-01-05T11:00:00-03:00"], "-03:00", [13, 14]),
        (["2024-01-05T10:00:00+02:00", "2024-01-05T11:00:00", "2024-01-05T12:00:00Z"], "+02:00", [8, 9, 12]),
        (["2024-01-05T10:00:00-05:00", "2024-01-05T11:00:00-08:00"], "local", [10, 11]),
    ],
)
def test_the_clock_of_a_column(read, cells, timezone, hours):
    result = read.column(*cells)
    assert result.info.column("x").timezone == timezone
    assert np.array(result.values["x"]) % 1 * 24 == pytest.approx(hours)
    assert [notice.code for notice in result.info.warnings] == ["mixed_offsets"] * (timezone == "local")


def test_the_option_places_times_without_an_offset_and_no_others(read):
    result = read.column("2024-07-01", "2024-01-01 12:00", "2024-01-01 12:00-05:00", timezone="europe/berlin")
    assert result.info.column("x").timezone == "Europe/Berlin"
    assert result.values["x"] == days(["2024-06-30 22:00", "2024-01-01 11:00", "2024-01-01 17:00"])
    unix = read.column(1_700_000_000, 1_700_000_060, types=["x:datetime"], timezone="Asia/Tokyo")
    assert unix.values["x"] == [1_700_000_000 / 86_400, 1_700_000_060 / 86_400]


@pytest.mark.parametrize("name", ["Mars/Olympus", "../../etc/passwd", "localtime", ""])
def test_an_unknown_zone_is_refused(read, name):
    assert "Europe/Berlin" in read.refusal("x,y\n2024-01-01,1\n", "invalid_option", timezone=name)


def test_parquet_brings_its_zone(read):
    times, file = pd.date_range("2024-01-01", periods=3, tz="Europe/Paris"), io.BytesIO()
    pd.DataFrame({"x": times}).to_parquet(file)
    result = read(file.getvalue())
    assert (result.info.column("x").timezone, result.values["x"]) == ("Europe/Paris", days(times))


@pytest.mark.parametrize("clock", [None, "UTC", "+01:00", "Europe/Berlin", "local"])
@pytest.mark.parametrize("option", [None, "Asia/Tokyo", "local"])
@pytest.mark.parametrize("offsets", [("", ""), ("Z", "Z"), ("+01:00", "+02:00"), ("-05:00", "+09:00")])
def test_a_stored_table_is_converted_as_its_text_would_be_read_or_refused(read, clock, option, offsets):
    info = read.column(f"2024-01-05T10:00{offsets[0]}", f"2024-07-05T10:00{offsets[1]}", timezone=option).info
    table, expected = (
        open_table(read.folder / "table", info),
        [ExpectedColumn("x", "datetime", Spelling(timezone=clock))],
    )
    from_text, converted = (conform(one, expected, Limits()) for one in (table, Table(info, table.partitions)))
    if problem := converted.info.find("x").problem:
        assert f"`timezone={clock or 'UTC'}`" in problem.message
    else:
        assert converted.partitions[0].read(["x"])[0].tolist() == from_text.partitions[0].read(["x"])[0].tolist()


@pytest.mark.parametrize(("layout", "order"), [("%d.%m.%Y", "dmy"), ("%m/%d/%Y", "mdy")])
@pytest.mark.parametrize(("frequency", "count"), [("MS", 13), ("MS", 40), ("QS", 6)])
def test_the_order_that_gives_even_steps_is_taken(read, small_chunks, layout, order, frequency, count):
    times = pd.date_range("2021-01-01", periods=count, freq=frequency)
    result = read.column(*times.strftime(layout))
    assert (result.info.column("x").date_format, result.values["x"]) == (order, days(times))


@pytest.mark.parametrize(("frequency", "count"), [("MS", 12), ("YS-JUL", 8)])
def test_dates_that_are_even_either_way_stay_ambiguous(read, frequency, count):
    times = pd.date_range("2021-01-01", periods=count, freq=frequency)
    read.column(*times.strftime("%d.%m.%Y")).problem("x", "ambiguous_date")
