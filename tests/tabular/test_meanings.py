"""Cells that mean more than they spell: periods, times, suffixes, answers, and numbers that are codes or dates."""

import io
from datetime import UTC, datetime, time, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from service.tabular.reading.expected import read_texts
from service.tabular.spelling import ExpectedColumn, Spelling


def days(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp() / 86_400


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def learn(result):
    column = result.info.column("x")
    return ExpectedColumn("x", column.type, Spelling.of(column), tuple(column.levels or ()))


@pytest.mark.parametrize(
    ("cells", "meant"),
    [
        (["2024M07", "2024-M7", "2024-Q3", "2024q3", "2024 Q3", "Q3 2024", "Q3-24", "3Q24", "2024-H2"], (2024, 7, 1)),
        (["Jul-24", "JUL2024", "2024 JUL", "July '24", "01JUL2024", "1jul24", "2024-W27"], (2024, 7, 1)),
        (["04MAR2024:10:30:00", "04Mar2024 10:30"], (2024, 3, 4, 10, 30)),
    ],
)
def test_periods_start_on_their_first_day(read, cells, meant):
    table = read("\t".join(f"c{n}" for n in range(len(cells))) + "\tn\n" + "\t".join(cells) + "\t7\n", header_row=1)
    assert [table.values[f"c{n}"] for n in range(len(cells))] == [[days(*meant)]] * len(cells)


def test_a_month_and_two_digits(read):
    assert read.column("Nov-23", "Dec-23", "Jan-24").values["x"] == [
        days(2023, 11, 1),
        days(2023, 12, 1),
        days(2024, 1, 1),
    ]
    running = ("Jan-21", "Jan-22", "Jan-23")
    assert read.column(*running).info.column("x").type == "category"
    assert read.column(*running, types=["x:datetime"]).values["x"][0] == days(2021, 1, 1)


@pytest.mark.parametrize(
    "labels", [["Q1", "Q2"], ["2024-Q5", "2024M13"], ["12A", "12B", "14B", "3K"], ["1:10", "1:20", "1:100"], ["m", "f"]]
)
def test_labels_stay_labels(read, labels):
    assert read.column(*labels).values["x"] == labels


@pytest.mark.parametrize(("cell", "options"), [("3/14/55", {}), ("Mar-55", {}), ("140355", {"date_format": "%d%m%y"})])
def test_a_two_digit_year_far_ahead_is_not_guessed(read, cell, options):
    assert "`first_year" in read.column(cell, **options).problem("x", "ambiguous_year")
    settled = read.column(cell, first_year=1930, **options)
    assert days(1955, 3, 1) <= settled.values["x"][0] <= days(1955, 3, 14)
    assert read_texts(learn(settled), [cell]).array.tolist() == settled.values["x"]


@pytest.mark.parametrize(
    ("cells", "meant"),
    [
        ([20231231, 20240101], [(2023, 12, 31), (2024, 1, 1)]),
        ([202312, 202401], [(2023, 12, 1), (2024, 1, 1)]),
        ([2023123123, 2024010100], [(2023, 12, 31, 23), (2024, 1, 1)]),
        ([20231231235958, 20240101000000], [(2023, 12, 31, 23, 59, 58), (2024, 1, 1)]),
        *(([1709510400 * unit, 1861920000 * unit], [(2024, 3, 4), (2029, 1, 1)]) for unit in (1, 10**3, 10**6, 10**9)),
    ],
)
def test_whole_numbers_that_may_be_dates(read, cells, meant):
    assert "`types`" in read.column(*cells).problem("x", "ambiguous_date")
    assert read.column(*cells, types=["x:number"]).info.column("x").type == "number"
    for data in (parquet(x=cells), "x\n" + "\n".join(map(str, cells))):
        assert read(data, types=["x:datetime"]).values["x"] == pytest.approx(
            [days(*parts) for parts in meant], abs=1e-11
        )


def test_unix_time_is_known_by_its_name_or_its_format(read):
    read("createdAt,y\n1709510411,1\n1709510999,2\n").problem("createdAt", "ambiguous_date")
    assert read("population,y\n1309510411,1\n1409510999,2\n").info.column("population").type == "number"
    assert read.column(-86_400_000, 0, types=["x:datetime"], date_format="unix_ms").values["x"] == [-1, 0]


@pytest.mark.parametrize(
    ("cells", "code"),
    [
        ([3, 1, -999, 9], -999),
        ([-20.5, 31, -99.9], -99.9),
        ([0, 4000, -9999], -9999),
        ([1, 5, 99], 99),
        ([18, 90, 999], 999),
    ],
)
def test_a_missing_code_is_not_taken_for_a_measurement(read, cells, code):
    assert f"`missing_values={code}`" in read.column(*cells).problem("x", "ambiguous_missing_code")
    read(parquet(x=cells)).problem("x", "ambiguous_missing_code")
    assert read.column(*cells, missing_values=[str(code)]).info.column("x").missing == 1
    assert read.column(*cells, types=["x:number"]).info.column("x").missing == 0


def test_plain_measurements_are_not_doubted(read):
    random = np.random.default_rng(0)
    draws = [random.lognormal(size, 1, 30).round() for size in range(1, 30) for _ in range(5)]
    draws += [random.normal(0, 10**size, 30).round() for size in range(1, 5) for _ in range(20)]
    draws += [
        np.resize(cells, 30) for cells in ([199, 499, 999], [19, 49, 99], [-999, -400, 700], [0, 99], [1990, 2024])
    ]
    draws += [random.integers(190_000, 210_000, 30), np.arange(200_001, 200_031), np.arange(70, 100)]
    info = read.info(parquet(**{f"c{n}": values for n, values in enumerate(draws)}))
    assert [column.problem for column in info.columns if column.problem] == []


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["08:30", "8:30 PM", "12:05 am", "24:00"], [30_600, 73_800, 300, 86_400]),
        (["0:18:51", "30:00:00", "-1:30:00", "0:00:01.25", "1:23.5"], [1131, 108_000, -5400, 1.25, 83.5]),
        (["2 days 01:00:00", "-1 day, 23:00:00", "PT1H30M", "P1DT0.5S"], [176_400, -3600, 5400, 86_400.5]),
    ],
)
def test_times_are_seconds(read, cells, seconds):
    result = read.column(*cells)
    assert (result.values["x"], result.info.column("x").unit) == (seconds, "s")
    assert "seconds" in result.warning("unit_removed")


def test_a_time_in_two_parts_beside_one_in_three(read):
    assert "time_format" in read.column("58:30", "1:02:10").problem("x", "ambiguous_time")
    settled = read.column("58:30", "1:02:10", time_format="m:ss")
    assert settled.values["x"] == [3510, 3730]
    assert read_texts(learn(settled), ["59:00", "90"]).array.tolist() == [3540, 90]
    assert read_texts(learn(read.column("1.5")), ["08:30"]).faults[0].code == "wrong_unit"


def test_stored_times_are_seconds_in_any_unit(read):
    spans = {unit: pa.array([timedelta(seconds=90), None], pa.duration(unit)) for unit in ("s", "ms", "us", "ns")}
    clocks = {str(kind): pa.array([time(0, 1, 30), None], kind) for kind in (pa.time32("ms"), pa.time64("ns"))}
    assert list(read(parquet(**spans, **clocks)).values.values()) == [[90, None]] * 6


def test_suffixes(read):
    result = read.column("850.5K", "1.1M", "-2B", "3 bn", "1.5T", "7k", "12")
    assert result.values["x"] == [850_500, 1_100_000, -2e9, 3e9, 1.5e12, 7000, 12]
    assert "'850.5K'" in result.warning("suffix_expanded")
    assert read.column("$1.5M", "($20K)").values["x"] == [1.5e6, -2e4]
    assert read.column("1,5M €", "2 €").values["x"] == [1.5e6, 2]
    for cells in (["300 K"], ["300kg"], ["300 kWh"], ["300Kč"], ["300 kr"], ["300km/h"]):
        assert read.column(*cells).values["x"] == [300]
    read.column("850 K", "1.2 M").problem("x", "mixed_units")


def test_answers(read):
    for cells in (["Yes", "no", "YES", "NA"], ["t", "f", "t", ""], ["y", "No", "true", ""]):
        result = read.column(*cells)
        assert (result.info.column("x").type, result.values["x"]) == ("boolean", [1, 0, 1, None])
    labels = learn(read.column("yes", "no"))
    assert labels.levels == ("no", "yes")
    values = read_texts(labels, ["YES", "false", "maybe"])
    assert [values.levels[index] for index in values.array] == ["yes", "no", "maybe"]


def test_a_late_word_makes_answers_a_category(read, small_chunks):
    assert read.column(*["t", "f"] * 200, "x").info.column("x").levels == ["f", "t", "x"]


def test_full_width_letters_are_pointed_out(read):
    assert "'ｎｏｒｔｈ'" in read.column("north", "ｎｏｒｔｈ", "north").warning("similar_levels")


def test_only_what_is_like_a_date_is_told_of_date_format(read):
    for cells in (["18-24", "25-34", "65+"], ["2 pints", "3 pints"], ["1990-1999"], ["1,000-2,000"]):
        assert "date_format" not in read.column(*cells).warning("numbers_as_text")
    assert "date_format" in read.column("2024_01_31").warning("numbers_as_text")
