"""Nothing from the future reaches a backtest."""

import numpy as np
import pytest

from service.limits import Limits
from service.rows.passes import LocalPasses
from service.rows.series.tables import Cells, table_of
from service.training.fit import fit
from service.training.request import FitRequest


def backtest(y, x, **fields):
    columns = {"t": np.arange(len(y), dtype=float), "x": x, "y": y}
    table = table_of({name: Cells("number", values) for name, values in columns.items()})
    request = FitRequest(name="m", dataset="d", time="t", season=12, **fields)
    series = fit(request, table, LocalPasses(), Limits()).estimator
    return series.tested


@pytest.mark.parametrize(
    "fields",
    [
        {"target": "y"},
        {"target": "y", "features": ["x"], "degree": 2},
        {"formula": "y ~ lag(y, 1) + rolling_mean(y, 3) + ns(x, df=3)"},
        {"formula": "diff(y) ~ lag(diff(y), 12) + x", "solver": "ridge"},
    ],
)
@pytest.mark.parametrize("changed", [1, 20])
def test_later_rows_change_no_earlier_forecast(fields, changed):
    rng, steps = np.random.default_rng(0), np.arange(150)
    x = rng.normal(size=150)
    y = (20 + steps) * (2 + np.sin(steps * np.pi / 6) + 0.1 * rng.normal(size=150)) + x
    rows, before = backtest(y, x, **fields)
    # Enough to overturn the square root, the floor at zero, the knots and the scaling.
    y[-changed:], x[151 - changed :] = -1e4 * rng.random(changed), 50 * rng.random(changed - 1)
    same_rows, after = backtest(y, x, **fields)
    np.testing.assert_array_equal(same_rows, rows)
    earlier = rows <= 150 - changed
    assert earlier.sum() >= 8
    # Origins are fitted in one batch, whose shape decides the order of sums and so the last bit.
    np.testing.assert_allclose(after[earlier], before[earlier], rtol=1e-13)
    assert (after[~earlier] != before[~earlier]).all()
