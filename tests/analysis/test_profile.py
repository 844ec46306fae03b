import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from service.analysis import profile as profiling
from service.rows.passes import LocalPasses
from tests.training.tables import table


def profile(columns):
    return profiling.profile(table(columns, partition_rows=64), LocalPasses())


def figures(column):
    return [column.minimum, column.maximum, column.mean, column.std]


def test_it_agrees_with_pandas_around_missing_values():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 4)) @ rng.normal(size=(4, 4)), columns=list("abcd"))
    frame.loc[:99, "b"] = frame.loc[::3, "d"] = np.nan
    frame["constant"], frame["early"] = 0.1, frame["a"].where(frame.index < 50)
    found = profile({name: values.to_numpy() for name, values in frame.items()})
    assert_allclose([figures(c) for c in found.columns], frame.agg(["min", "max", "mean", "std"]).T, atol=1e-12)
    assert found.columns[4].std == 0
    assert found.correlation.columns == list(frame)
    assert_allclose(np.array(found.correlation.matrix, float), frame.corr(), atol=1e-12)


def test_offsets_and_extreme_units_cost_no_digits():
    steps = np.arange(5.0)
    found = profile({"late": 1.7e15 + steps, "huge": -4e307 * steps, "tiny": 1e-250 * steps})
    assert_allclose([column.std for column in found.columns], steps.std(ddof=1) * np.array([1, 4e307, 1e-250]))
    assert_allclose(found.correlation.matrix[0], [1, -1, 1])


def test_levels_complex_numbers_and_empty_columns():
    found = profile({"g": ["b", None, "a", "b"], "z": [1, 1j, -1, 2 + 1j], "none": [np.nan] * 4})
    groups, z, none = found.columns
    assert [(entry.level, entry.count) for entry in groups.levels] == [("a", 1), ("b", 2)]
    assert figures(z) == [None, None, "0.5+0.5j", pytest.approx(np.std([1, 1j, -1, 2 + 1j], ddof=1))]
    assert figures(none) == [None] * 4
    assert found.correlation.matrix == []


def test_one_row_has_no_spread():
    found = profile({"x": [3]})
    assert figures(found.columns[0]) == [3, 3, 3, None]
    assert found.correlation.matrix == [[None]]


def test_too_many_columns_cut_only_the_matrix(monkeypatch):
    monkeypatch.setattr(profiling, "MOST_CORRELATED", 2)
    found = profile({"a": [1, 2, 4], "b": [2, 1, 0], "c": [1, np.nan, 5]})
    assert found.correlation.columns == ["a", "b"]
    assert [notice.code for notice in found.warnings] == ["correlation_cut_short"]
    assert figures(found.columns[2]) == pytest.approx([1, 5, 3, 8**0.5])
