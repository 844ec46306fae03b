"""Later rows are read as a model's column was read, from a table and from strings alike."""

import math
import subprocess
import sys
from datetime import UTC, datetime

import msgspec
import pytest

from service.errors import Invalid
from service.limits import Limits
from service.tabular.formats.opening import open_source
from service.tabular.options import ReadOptions
from service.tabular.reading import expected as reading
from service.tabular.reading.expected import read_cells, read_texts
from service.tabular.reading.reader import read_table
from service.tabular.reading.scan import Scan
from service.tabular.schema import match_names
from service.tabular.spelling import ExpectedColumn, Spelling


def days(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp() / 86_400


def learn(read, cells, **options):
    column = read.column(*cells, **options).info.column("x")
    spelling = msgspec.json.decode(msgspec.json.encode(Spelling.of(column)), type=Spelling)
    return ExpectedColumn("x", column.type, spelling, tuple(column.levels or ()))


def shown(values):
    """A fault's code, a level, a number, or None."""
    if values.array.dtype.kind == "i":
        return [values.levels[index] if index >= 0 else None for index in values.array]
    cells = [None if math.isnan(value.real) else value for value in values.array.tolist()]
    return [values.faults[index].code if index in values.faults else cell for index, cell in enumerate(cells)]


def scanned(folder, text, expected, **options):
    (folder / "later").write_text(text)
    options = ReadOptions(**options)
    with open_source(folder / "later", folder, options, Limits()) as source:
        scan = Scan(source, options, Limits(), expected=expected)
        return scan.run(
            scan.plans,
            lambda plans, pieces: [
                cell for piece in pieces for cell in shown(read_cells(plans["X"], piece.column("X")))
            ],
        )


def sheet(cells):
    return "X\tn\n" + "".join(f"{cell}\t7\n" for cell in cells)


COMMAS, DMY = ["1.200,5", "850,0"], ["04/03/2024", "31/03/2024"]


@pytest.mark.parametrize(
    ("training", "options", "cells", "meant"),
    [
        (COMMAS, {}, ["1.500", "2,250", "1e3"], [1500, 2.25, 1000]),
        (["850,0", "900,0"], {}, ["1.500"], [1500]),
        (["1.234.567", "12"], {}, ["1.500"], [1500]),
        (COMMAS, {}, ["1.5", "1.125"], [1.5, 1.125]),
        (COMMAS, {}, ["850.0", "1.125"], [850, 1.125]),
        (COMMAS, {}, ["1,234.5", "1,500"], [1234.5, 1500]),
        (COMMAS, {}, ["1.5", "2,5", "1.500"], [1.5, 2.5, "ambiguous_number"]),
        (["1,234,567"], {}, ["1,500", "1.500"], [1500, 1.5]),
        (["1", "2"], {}, ["1,500", "3"], ["ambiguous_number", 3]),
        (["10 kg", "15 kg"], {}, ["5kg", "6", "50 lb", "$3"], [5, 6, "wrong_unit", "wrong_unit"]),
        (["1%", "2%"], {}, ["5%", "0.05"], [0.05, 0.05]),
        (["1.5"], {}, ["5%", "inf", "much", "NA", ""], ["wrong_unit", "stray_value", "stray_value", None, None]),
        (["1", "-999"], {"missing_values": ["-999,gone"]}, ["-999.0", "gone", "-998"], [None, None, -998]),
        (["1", "-999"], {"missing_values": ["-999"]}, ["-999"], [None]),
        (COMMAS, {"missing_values": ["-999"]}, ["-999,0", "1.200,5"], [None, 1200.5]),
        (DMY, {}, ["05/04/2024", "2024-04-05", "20240405", "2024-W14-5"], [days(2024, 4, 5)] * 4),
        (DMY, {}, ["05/04/2024", "12/31/2024"], [days(2024, 5, 4), days(2024, 12, 31)]),
        (DMY, {}, ["05/04/2024", "12/31/2024", "31/12/2024"], ["ambiguous_date", *[days(2024, 12, 31)] * 2]),
        (DMY, {"date_format": "%d/%m/%Y"}, ["05/04/2024", "12/31/2024"], [days(2024, 5, 4), days(2024, 12, 31)]),
        (["31012024"], {"date_format": "%d%m%Y"}, ["05042024", "2024-04-05", "2024-04-05"], [days(2024, 4, 5)] * 3),
        (["24/01/31"], {"date_format": "ymd"}, ["24/04/05"], [days(2024, 4, 5)]),
        (
            ["45322"],
            {"date_format": "serial", "types": ["x:datetime"]},
            ["45323", "2024-02-01"],
            [days(2024, 2, 1)] * 2,
        ),
        (["2024-01-31"], {}, ["05/04/2024"], ["ambiguous_date"]),
        (["1.1", "1.10", "beta"], {"types": ["x:category"]}, ["1.10", " 1.1", "NA"], ["1.10", "1.1", None]),
        (["EU", "NA"], {"missing_values": [""]}, ["NA", "", "null"], ["NA", None, "null"]),
        (["true"], {}, ["t", "F", "Yes", "no", "0", "1.0", "2"], [1, 0, 1, 0, 0, 1, "stray_value"]),
        (["1+2j"], {}, ["2 - 1.5i", "3"], [2 - 1.5j, 3]),
    ],
)
def test_later_cells_mean_what_the_training_cells_did(read, tmp_path, training, options, cells, meant):
    expected = learn(read, training, **options)
    assert shown(read_texts(expected, cells)) == meant
    assert scanned(tmp_path, sheet(cells), [expected]) == meant


def test_a_fault_names_both_units(read):
    message = read_texts(learn(read, ["10 kg"]), ["50 lb"]).faults[0].message
    assert "'50 lb'" in message
    assert "'kg'" in message


def test_without_a_spelling_the_rows_decide():
    assert shown(read_texts(ExpectedColumn("x", "number"), ["50 lb", "1.500"])) == [50, 1.5]
    assert shown(read_texts(ExpectedColumn("x", "category", levels=("NA",)), ["NA", "null"])) == ["NA", None]


def test_a_request_overrides_the_spelling(read, tmp_path):
    assert scanned(tmp_path, sheet(["1.500"]), [learn(read, COMMAS)], decimal=".") == [1.5]
    assert scanned(tmp_path, sheet(["05/04/2024"]), [learn(read, DMY)], date_format="mdy") == [days(2024, 5, 4)]


def test_another_column_can_prove_another_convention(read, tmp_path):
    expected = [learn(read, COMMAS), ExpectedColumn("z", "number", Spelling(","))]
    assert scanned(tmp_path, 'X,z\n1.125,"1,234.5"\n', expected) == ["ambiguous_number"]
    assert scanned(tmp_path, "X,z\n1.125,2.5\n", expected) == [1125]
    assert scanned(tmp_path, "X;z\n1.125;2,5\n", expected) == [1125]


def test_late_proof_counts_for_the_whole_table(read, tmp_path, small_chunks):
    assert scanned(tmp_path, sheet(["1.125"] * 300 + ["2.5"]), [learn(read, COMMAS)]) == [1.125] * 300 + [2.5]


@pytest.mark.parametrize(
    ("cells", "problem"), [(["5", "6"], "ambiguous_percentage"), (["0.05", "6%"], None), (["$5"], "wrong_unit")]
)
def test_a_stored_table_carries_the_fault_as_its_problem(read, tmp_path, cells, problem):
    expected = learn(read, ["1%", "12%"])
    (tmp_path / "later").write_text(sheet(cells))
    column = read_table(tmp_path / "later", tmp_path / "stored", ReadOptions(), Limits(), [expected]).find("x")
    assert (column.problem and column.problem.code) == problem


@pytest.mark.parametrize(
    ("expected", "texts"),
    [
        (ExpectedColumn("x", "number", Spelling(mark)), ["1.5", "-0", "+.5", "7.", "1e3", "007", "1234.567", "0.1e-5"])
        for mark in (None, ".", ",")
    ]
    + [
        (ExpectedColumn("x", "datetime"), ["2024-01-31", "1931-02-03T04:05", "2024-01-31 04:05:06-03:30"]),
        (ExpectedColumn("x", "boolean"), ["true", "0"]),
        (ExpectedColumn("x", "category", levels=("NA", "1.10")), ["1.10", "NA", "1.10"]),
    ],
)
def test_the_shortcut_agrees_with_the_grammar(expected, texts):
    for some in (texts, *([text] for text in texts)):
        assert shown(reading._read_plain(expected, some)) == shown(reading._read_written(expected, some))


def test_plain_text_needs_no_table_library():
    program = (
        "import sys; from service.tabular.reading.expected import *;"
        "read_texts(ExpectedColumn('x', 'number'), ['1.5']);"
        "assert not {'polars', 'pyarrow'} & sys.modules.keys();"
        "import service.tabular.reading.conform; assert 'polars' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_names_match_exactly_before_they_are_folded():
    assert match_names(["price", "Größe", "z"], ["Price", "price", "GRÖSSE"]) == ["price", "GRÖSSE", None]
    assert match_names(["x", "X"], ["x"]) == ["x", None]
    with pytest.raises(Invalid, match="'PRICE', 'Price'"):
        match_names(["price"], ["PRICE", "Price"])
