"""A stored table gives a model the values that reading the file for that model would, or is refused."""

import pickle

import numpy as np
import pytest

from service.limits import Limits
from service.tabular.reading import reader
from service.tabular.reading.conform import conform
from service.tabular.spelling import ExpectedColumn, Spelling
from service.tabular.stored import open_table

COMMA = ExpectedColumn("X", "number", Spelling(","))
DMY = ExpectedColumn("X", "datetime", Spelling(date_format="dmy"))
KG = ExpectedColumn("X", "number", Spelling(unit="kg"))
CODED = ExpectedColumn("X", "number", Spelling(missing_values=("-999",)))
SHARES = ExpectedColumn("X", "number", Spelling(unit="%", largest_share=0.12))
VERSIONS = ExpectedColumn("X", "category", Spelling(), ("1.1", "1.10", "2"))


def outcome(read, expected, cells):
    info = read.column(*cells).info
    table = conform(open_table(read.folder / "table", info), [expected], Limits())
    column = table.info.find("x")
    if column.problem:
        return column.problem.code
    stored, other = pickle.loads(pickle.dumps(table.partitions[0])).read(["x", "n"])
    assert (column.type, other.tolist()) == (expected.type, [7] * len(cells))
    if column.type == "category":
        values = [table.levels("x")[code] if code >= 0 else None for code in stored]
    else:
        values = [None if np.isnan(value) else value for value in stored]
    assert column.missing == values.count(None)
    return values


@pytest.mark.parametrize(
    ("expected", "cells", "meant", "without_source"),
    [
        (COMMA, ["1.500", "2.250"], [1500, 2250], "read_differently"),
        (COMMA, ["1.500", "2.25"], [1.5, 2.25], None),
        (DMY, ["05/01/1970"], [4], "ambiguous_date"),
        (DMY, ["19700105", "19700106"], [4, 5], None),
        (KG, ["50 lb"], "wrong_unit", None),
        (KG, ["50", "60"], [50, 60], None),
        (CODED, ["-999", "1.5", "2"], [None, 1.5, 2], None),
        (SHARES, ["5", "6"], "ambiguous_percentage", None),
        (VERSIONS, ["1.10", "1.10"], ["1.10", "1.10"], "read_differently"),
        (VERSIONS, ["10", "", "2"], ["10", None, "2"], None),
        (ExpectedColumn("X", "category", levels=("EU", "NA")), ["NA", "EU"], ["NA", "EU"], "read_differently"),
        (ExpectedColumn("X", "category", levels=("no", "yes")), ["Yes", "NO", "yes"], ["yes", "no", "yes"], None),
        (ExpectedColumn("X", "category", levels=("no", "yes")), ["Yes", "No"], ["yes", "no"], None),
        (ExpectedColumn("X", "boolean"), ["1", "0", ""], [1, 0, None], None),
        (ExpectedColumn("X", "boolean"), ["yes", "no", ""], [1, 0, None], None),
        (ExpectedColumn("X", "boolean"), ["2"], "stray_value", None),
        (ExpectedColumn("X", "number"), ["02134", "10001"], [2134, 10001], None),
        (ExpectedColumn("X", "complex"), ["1.5"], [1.5], None),
        (ExpectedColumn("X", "category", levels=("a",)), ["", ""], [None, None], None),
        (DMY, ["", ""], [None, None], None),
    ],
)
def test_conform(read, monkeypatch, expected, cells, meant, without_source):
    assert outcome(read, expected, cells) == meant
    monkeypatch.setattr(reader, "_MOST_SOURCE_BYTES", 0)
    assert outcome(read, expected, cells) == (without_source or meant)


def test_a_table_that_agrees_is_used_as_it_is(read):
    info = read.info("a;b;c;d\n1,5 kg;31/01/2024;NA;t\n1.200 kg;01/02/2024;x;f\n")
    table = open_table(read.folder / "table", info)
    expected = [ExpectedColumn(c.name, c.type, Spelling.of(c), tuple(c.levels or ())) for c in info.columns]
    assert conform(table, expected, Limits()) is table
