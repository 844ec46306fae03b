"""Public holidays as a term of a formula."""

from datetime import date, timedelta

import numpy as np
import pytest

from service.features.functions.holidays import holidays_of
from tests.support.client import ok, problem

DAYS = [date(2023, 1, 1) + timedelta(day) for day in range(150)]
# New Year, Epiphany, Good Friday, Easter Monday, Labour Day, Ascension and Whit Monday.
BAVARIAN = {date(2023, *day) for day in [(1, 1), (1, 6), (4, 7), (4, 10), (5, 1), (5, 18), (5, 29)]}
TABLE = {"day": [str(day) for day in DAYS], "y": [10 - 4 * (day in BAVARIAN) for day in DAYS]}


def test_a_holiday_is_a_term_whose_days_the_model_keeps(api):
    model = api.fit(api.upload(TABLE), None, formula="y ~ holiday(day, 'de-by')")
    assert model["coefficients"][1]["term"] == "holiday(day, 'DE-BY')"
    rows = [{"day": day} for day in ("2031-01-06", "2031-01-07", "2031-04-11T23:00:00")]
    np.testing.assert_allclose(api.predict(model["name"], rows)["predictions"], [6, 10, 6])
    exported = ok(api.get(f"/models/{model['name']}/export", params={"format": "json"}))
    assert f" {(date(2031, 1, 6) - date(1970, 1, 1)).days} " in str(exported)


@pytest.mark.parametrize(("region", "advice"), [("'XX'", "DE-BY"), ("'DE-XX'", "BW"), ("US", "in quotes")])
def test_an_unknown_region_is_named(api, region, advice):
    answer = api.try_fit(api.upload(TABLE), None, formula=f"y ~ holiday(day, {region})")
    assert advice in problem(answer, 422, "invalid_formula")


def test_holidays_are_counted_by_step_and_unseen_ones_share_a_name():
    day = (date(2023, 12, 1) - date(1970, 1, 1)).days
    found = holidays_of("US").since(day, day + 30)
    assert found.names == ("Christmas Day", "other", "any, on a weekend")
    # December, January, and the Saturday on which Independence Day falls in 2026.
    starts = np.array([day, day + 31, saturday := (date(2026, 7, 4) - date(1970, 1, 1)).days])
    counts = found.counts(starts, np.array([day + 31, day + 62, saturday + 1]))
    assert counts.tolist() == [[1, 0, 0], [0, 2, 0], [0, 1, 1]]
