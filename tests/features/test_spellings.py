"""Text in a known spelling means what the grammar of uploads says it does."""

import random

import numpy as np
import pytest

from service.features.spellings import spelled_values
from service.tabular.reading.expected import read_texts
from service.tabular.spelling import ExpectedColumn, Spelling

DIGITS = ["0", "007", "5", "1.500", "1,500", "0.125", "0,125", "12,5", "1,234.56", "1.234,56", "1 234", "12,34,567"]
AROUND = ["#", " # ", "-#", "(#)", "#-", "$#", "-$ #", "#%", "# kg", "#kg", "# lb", "#k", "$#M", "#e", "PT#S", "# €"]
DATES = [
    *("{d}/{m}/{y}", "{m:02}/{d:02}/{y}", "{d}.{m}.{y} {h}:{n:02}", "{y}-{m:02}-{d:02}T{h:02}:{n:02}:07Z ", "{m}/{y}"),
    *("{d} Mar {y}", "Feb {d}, {y}", "{d}/{m}/{y} {h}:{n:02} am", "{d:02}/{m:02}/24", "{y}/{m}/{d} {h}:{n:02}+02"),
    *("{y}-Q{m}", "{y}M{m:02}", "Mon, {d:02}APR{y}", "{y}{m:02}{d:02}", "{d:02}|{m:02}|{y}"),
]


def check(column, texts):
    """Whether the quick way was taken."""
    if (quick := spelled_values(column, texts)) is None:
        return False
    read = read_texts(column, texts)
    assert quick == (np.array(read.levels)[read.array] if column.levels else read.array).tolist(), (column, texts)
    return True


@pytest.mark.parametrize(
    "spelling", [None, Spelling(".", "$"), Spelling(",", "kg"), Spelling(".", "%", missing_values=("5", "0.125%"))]
)
def test_numbers(spelling):
    rng, column = random.Random(0), ExpectedColumn("x", "number", spelling)
    columns = [[rng.choice(AROUND).replace("#", rng.choice(DIGITS)) for _ in "ab"] for _ in range(100)]
    assert sum(check(column, texts) for texts in columns) >= 10


@pytest.mark.parametrize("order", [None, "dmy", "mdy", "%d|%m|%Y"])
def test_dates(order):
    rng, column, taken = random.Random(0), ExpectedColumn("x", "datetime", Spelling(date_format=order)), 0

    def date(form):
        parts = {"y": [999, 1969, 2024], "m": [2, 12, 13], "d": [1, 12, 30], "h": [0, 12, 23, 24], "n": [0, 59]}
        return form.format(
            **{name: rng.choice(values[: rng.choice([2, 4])][name == "y" :]) for name, values in parts.items()}
        )

    for form in DATES * 2:
        taken += check(column, [date(form), date(rng.choice([form, form, DATES[0]]))])
    assert taken >= 4


@pytest.mark.parametrize(
    ("column", "texts"),
    [
        (ExpectedColumn("x", "number", Spelling(",", "€")), ["1.500 €", "-0,25€", "12"]),
        (
            ExpectedColumn("x", "datetime", Spelling(date_format="mdy")),
            ["03/04/2024", "12/31/1969 23:30", "1 May 2020"],
        ),
        (ExpectedColumn("x", "boolean"), ["True", " no", "Y"]),
        (ExpectedColumn("x", "category", levels=("No", "Yes")), ["yes", "FALSE "]),
        (ExpectedColumn("x", "category", levels=("NA", "é a")), [" NA", "e\u0301\xa0a"]),
    ],
)
def test_the_training_spelling_takes_the_quick_way(column, texts):
    assert check(column, texts)
