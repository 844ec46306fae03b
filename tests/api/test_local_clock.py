"""A formula's weekdays and hours are those of the local clock."""

import pandas as pd
import pytest

from tests.support.client import ok, problem


def fitted(api, start, stop, zone, layout="%Y-%m-%dT%H:%M%z", **query):
    """A model of the local hour, plus 100 on Saturdays."""
    times = pd.date_range(start, stop, freq="5h", tz=zone)
    table = {"t": times.strftime(layout), "y": times.hour + 100 * (times.day_of_week == 5)}
    return api.fit(api.upload(table, **query), None, formula="y ~ hour(t) + weekday(t)")


def predicted(api, model, *times):
    each = [api.predict(model, [{"t": time}])["predictions"][0] for time in times]
    assert api.predict(model, [{"t": time} for time in times])["predictions"] == pytest.approx(each)
    return pytest.approx(each, abs=1e-6)


def test_a_zone_holds_however_a_time_is_written(api):
    model = fitted(api, "2024-01-01", "2024-06-01", "America/New_York", "%m/%d/%Y %H:%M", timezone="America/New_York")
    midnight = ("2025-07-05", "2025-07-05T04:00:00Z", "2025-07-05 06:00+02:00", "07/05/2025", "07/05/2025 04:00 UTC")
    assert predicted(api, model, *midnight) == [100] * 5
    assert predicted(api, model, "2025-01-04T04:00:00Z", "01/04/2025 07:00") == [23, 107]
    exported = api.get(f"/models/{model['name']}/export", params={"format": "json"}).json()
    copy = ok(api.post("/models/import", json=exported | {"name": model["name"]}), 201)
    assert predicted(api, copy, midnight[1]) == [100]


def test_one_offset_does_not_put_summer_an_hour_off(api):
    model = fitted(api, "2024-01-01", "2024-03-01", "Europe/Berlin")
    assert predicted(api, model, "2024-07-06T00:00:00+02:00", "2024-03-01T23:00:00Z") == [100, 100]
    detail = problem(api.get(f"/models/{model['name']}/export", params={"format": "sql"}), 422, "not_exportable")
    assert "`timezone`" in detail


def test_times_of_several_zones_keep_their_own_hours_and_are_not_subtracted(api):
    rows = [(f"2024-01-05T{hour}:00{offset}", hour) for hour in (10, 11, 12) for offset in ("-05:00", "+09:00")]
    table = {"t": [t for t, _ in rows], "since": ["2024-01-01"] * 6, "y": [hour for _, hour in rows]}
    assert predicted(api, api.fit(table, None, formula="y ~ hour(t)"), "2024-03-01T11:00+01:00") == [11]
    assert "timezone=UTC" in problem(api.try_fit(table, None, formula="y ~ I(t - since)"), 422, "invalid_formula")
    api.fit(api.upload(table, timezone="UTC"), None, formula="y ~ I(t - since)")
