"""A series near the limit on its values is warned of, is still scored, and runs on with a window."""

import re

import numpy as np
import pytest

from service.errors import Invalid
from service.evaluation.evaluate import evaluate
from service.limits import Limits
from service.rows.passes import LocalPasses
from service.rows.series.tables import Cells, table_of
from service.training.fit import fit
from service.training.request import FitRequest
from service.training.update import update

ON = LocalPasses(), Limits(max_series_cells=400)


def days(start, stop):
    times = np.arange(start, stop, dtype=float)
    return table_of({"date": Cells("datetime", 19_000 + times), "y": Cells("number", times % 7 + np.sin(times))})


def fitted(steps, **fields):
    model = fit(FitRequest(name="m", dataset="d", target="y", time="date", **fields), days(0, steps), *ON)
    return model, [notice.message for notice in model.report.warnings if notice.code == "series_near_limit"]


def test_the_limit_is_warned_of_and_never_stops_scoring():
    assert not fitted(140)[1]
    model, (warning,) = fitted(195)
    assert evaluate(model, days(195, 295), *ON).rows == 100
    with pytest.raises(Invalid, match="`window`"):
        update(model, days(195, 205), *ON)
    model, warnings = fitted(195, window=int(re.search(r"such as (\d+)", warning)[1]))
    assert not warnings
    assert update(model, days(195, 295), *ON).estimator.timeline.columns.shape == (2, 100)
