"""The shapes that sheets are saved in."""

import gzip

import pytest

CLEAN = "region,x,y\nNorth,1.5,10\nSüd,2.25,21\nNorth,-3,29\nEast side,4,47\n"
VALUES = {"region": ["North", "Süd", "North", "East side"], "x": [1.5, 2.25, -3, 4], "y": [10, 21, 29, 47]}
HEADER, BODY = CLEAN.split("\n", 1)


def each_cell(template, separator=","):
    return "".join(separator.join(map(template.format, line.split(","))) + "\n" for line in CLEAN.splitlines())


SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": each_cell('"{}"').replace(".", ","),
    "sep line": "sep=:\r\n" + CLEAN.replace(",", ":"),
    "byte order mark": "\ufeff" + CLEAN,
    "byte order mark before a quote": "\ufeff" + each_cell('"{}"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr crlf": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "quotes": each_cell('"{}"'),
    "spaces": each_cell(" {} "),
    "no-break spaces": each_cell("{}\xa0"),
    "spaces around quotes": each_cell(' "{}" '),
    "space after separator": each_cell('"{}"', ", "),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n"),
    "rows of spaces": CLEAN.replace("\n", "\n   \n", 2),
    "rows of separators": CLEAN + ",,\n,,\n",
    "empty trailing columns": CLEAN.replace("\n", ",,\n"),
    "trailing separator in the header only": HEADER + ",\n" + BODY,
    "trailing separator in the rows only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "title": "Sales report\n" + CLEAN,
    "padded title": "Sales report,,\n,,\n" + CLEAN,
    "title with commas": "Sales, by region, 2024\n\n" + CLEAN,
    "title with a comma over semicolons": "Sales, 2024\n" + CLEAN.replace(",", ";"),
    "export details": "Exported:,2024-01-01\nSource:,till\n" + CLEAN,
    "export details without colons": "Exported,2024-01-01\nRows,4\n" + CLEAN,
    "comments": "# made by a logger\n# version 2, build 7, beta\n" + CLEAN + "# end\n",
    "header as a comment": "# " + CLEAN,
    "group names": "Place,Measures,\n" + CLEAN,
    "repeated group names": "Place,Measures,Measures\n" + CLEAN,
    "code fence": "```csv\n" + CLEAN + "```\n",
    "footnote": CLEAN + "\nFigures are provisional\n",
    "padded footnote": CLEAN + "Source: the till,,\n",
    "row count of psql": CLEAN + "(4 rows)\n",
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "padding of NUL": CLEAN.replace("Süd", "Süd\0"),
    "utf-16 with a byte order mark": CLEAN.replace(",", "\t").encode("utf-16"),
    "big-endian utf-16 with a byte order mark": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "a table of details": "lat,lon,height,zone\n52.5,13.4,38,GMT\n\n" + CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("name", SAME)
def test_reads_as_the_clean_file(read, name):
    result = read(SAME[name])
    assert result.values == VALUES
    assert not any(column.problem for column in result.info.columns)


def test_reports_how_it_was_read(read):
    text = "Umsatz\n\n" + CLEAN.replace(",", ";").replace(".", ",")
    info = read(gzip.compress(text.encode("cp1252")), charset="windows-1252").info
    assert info.reading.model_dump(exclude_none=True) == {
        "format": "csv", "gzip": True, "packing": ["gzip"], "charset": "cp1252", "delimiter": ";", "header_row": 3,
    }  # fmt: skip
    assert [column.decimal for column in info.columns] == [None, ",", None]


@pytest.mark.parametrize("charset", ["cp1252", "utf-16-be", "utf-16-le", "utf-32-le"])
def test_other_charsets_must_be_named(read, charset):
    assert "`charset`" in read.refusal(CLEAN.encode(charset), "wrong_charset")
    assert read(CLEAN.encode(charset), charset=charset).values == VALUES


def test_a_late_byte_in_another_charset_is_placed(read):
    assert "Row 502" in read.refusal(b"g,x\n" + b"a,1\n" * 500 + b"\xfc,2\n", "wrong_charset")


def test_quotes_inside_cells(read):
    result = read('name,x\n5" pipe,1\n"a, b",2\n"two\nlines",3\n"say ""hi""",4\n5" pipe,5\n7",6\n')
    assert result.values["name"] == ['5" pipe', "a, b", "two\nlines", 'say "hi"', '5" pipe', '7"']


def test_an_unclosed_quote_does_not_swallow_the_rows_below(read):
    assert "Row 3" in read.refusal('x,g\n1,a\n2,"b\n3,c\n4,d\n', "unclosed_quote")


def test_two_stray_quotes_do_not_swallow_the_rows_between(read):
    assert "Row 3" in read.refusal('x,g\n1,a\n2,"b\n3,c\n4,"d\n5,e\n', "unclosed_quote")


def test_one_column(read):
    assert read("x\n1,5\n2,25\n").values == {"x": [1.5, 2.25]}
    assert read("x\n1\n\n3\n\n\n").values == {"x": [1, None, 3]}
    assert read("full name\nAda L\nBo; K\nCy M\nDi N\n").values["full name"][1] == "Bo; K"


@pytest.mark.parametrize("row", ["Süd,2.25", "Süd,2,25,21", "Süd,2,25,", "Süd"])
def test_ragged_row(read, row):
    text = CLEAN.replace("Süd,2.25,21", row)
    detail = read.refusal(text, "ragged_row")
    assert "Row 3" in detail
    assert "skip_rows=3" in detail
    assert read(text, skip_rows="3").values["y"] == [10, 29, 47]


def test_a_carriage_return_in_an_unquoted_cell_is_named(read):
    assert "carriage return" in read.refusal("a,text,b\n3,four,5\n1,one\rtwo,2\n3,four,5\n", "ragged_row")
    assert "carriage return" not in read.refusal("a,text,b\r3,four,5\r1,one\r3,four,5\r3,four,5\r", "ragged_row")


def test_a_file_cut_short_is_ragged(read):
    assert "Row 5" in read.refusal(CLEAN[:-12], "ragged_row")


def test_a_header_with_too_few_names(read):
    assert "Row 2" in read.refusal("x,y\n" + BODY, "ragged_row")
    assert "Row 2" in read.refusal("x,y\n1,5,2,5\n2,5,3,5\n3,5,4,25\n", "ragged_row")


def test_a_value_under_no_name_is_ragged(read):
    assert "Row 202" in read.refusal("x,y,\n" + "1,2,\n" * 200 + "1,2,5\n", "ragged_row")


def test_duplicate_header(read):
    assert "Columns 2 and 3 are both named 'x'" in read.refusal("region,x, x\n" + BODY, "duplicate_column")


def test_names_that_differ_in_case_are_kept_apart(read):
    result = read("region,t,T\n" + BODY, types=["t:category"])
    assert [column.type for column in result.info.columns] == ["category", "category", "number"]
    assert "'t' and 'T'" in result.warning("similar_names")


@pytest.mark.parametrize("text", [BODY, "1,3\n2,5\n3,7\n", "a,1,3\nb,2,5\nc,3,7\n"])
def test_no_header(read, text):
    assert "header_row=0" in read.refusal(text, "no_header")
    result = read(text, header_row=0)
    assert result.info.rows == text.count("\n")
    assert result.info.columns[0].name == "column_1"


@pytest.mark.parametrize("header", ["region,2023,2024", "region,400.5,y", "0,1,2"])
def test_numbers_as_names(read, header):
    body = "7,8,9\n4,5,6\n" if header[0] == "0" else BODY
    assert list(read(f"{header}\n{body}").values) == header.split(",")


@pytest.mark.parametrize("header", ["#,y", "Day:,y", "# of rooms,y", "colour,y"])
@pytest.mark.parametrize("first", ["{}", "#{}", "#ff000{}"])
def test_a_header_may_look_like_a_remark(read, header, first):
    result = read(header + "\n" + "".join(f"{first.format(n)},{n}\n" for n in range(1, 9)))
    assert (list(result.values), result.info.rows) == (header.split(","), 8)


@pytest.mark.parametrize(
    "above", ["Source:,till\nExported:,2024-01-01\n", "Exported,2024-01-01\nRows,2\n\n", "A, B\n\n"]
)
def test_details_as_wide_as_the_table(read, above):
    assert read(above + "x,y\n1,2\n3,4\n5,6\n7,9\n").values == {"x": [1, 3, 5, 7], "y": [2, 4, 6, 9]}


def test_a_title_over_a_sparse_table(read):
    assert list(read("Report,,\nx,a,b\n1,,\n2,,5\n3,,\n4,,\n5,,\n").values) == ["x", "a", "b"]


def test_empty_lines_cannot_multiply_memory(read):
    header = ",".join(f"c{n}" for n in range(200))
    assert "empty lines" in read.refusal(f"{header}\n{'1,' * 199}1" + "\n" * 50_000, "ragged_row")


def test_an_unnamed_index_is_no_default_feature(read):
    for text in (",x\n0,5\n1,7\n2,8\n", '"","x"\n"1",5\n"2",7\n"3",8\n'):
        columns = read(text).info.columns
        assert [(column.name, column.identifier) for column in columns] == [("column_1", True), ("x", False)]


@pytest.mark.parametrize("units", [",m,kg", ",-,$", "text,[m],(kg)"])
def test_units_row(read, units):
    text = f"{HEADER}\n{units}\n{BODY}"
    assert "skip_rows=2" in read.refusal(text, "units_row")
    assert read(text, skip_rows="2").values == VALUES


@pytest.mark.parametrize(
    "totals",
    ["Total,4.75,107", "Grand Total,,99", "SUMME:,4.75,107", ",4.75,107", ",,107", "Average,1.1875,26.75"],
)
def test_totals_row(read, totals):
    text = CLEAN + totals + "\n"
    assert "skip_rows=6" in read.refusal(text, "totals_row")
    assert read(text, skip_rows="6-").values == VALUES
    assert read(text, check_totals=False).info.rows == 5


def test_totals_elsewhere(read):
    assert "Row 2" in read.refusal(f"{HEADER}\nTotal,4.75,107\n{BODY}", "totals_row")
    assert "Row 6" in read.refusal("x,y\n1,10\n2,21\n3,29\n4,47\n10,107\n", "totals_row")
    subtotals = "g,y\na,1\na,2\na Total,3\nb,4\nb,6\nb Total,10\nc,1\nc,9\n"
    assert "skip_rows=4,7" in read.refusal(subtotals, "totals_row")


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1,2\n2,4\n3,6\n",
        "x,y\n1,2\n2,4\n3,6\n6,12\n",
        "rating,y\nPoor,1\nGood,5\nGood,4\nAverage,2\n",
        "firm,y\nTotal,3\nShell,5\nShell,4\nTotal,2\n",
    ],
)
def test_ordinary_rows_are_not_totals(read, text):
    assert read(text).info.rows == text.count("\n") - 1


def test_overrides(read):
    assert read("a b\n1 2\n", delimiter="space").values == {"a": [1], "b": [2]}
    assert read("p,q\na,b\n1,2\n", header_row=2).values == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": "ab"},
        {"charset": "hex"},
        {"charset": "nonesuch"},
        {"types": ["x:float"]},
        {"skip_rows": "last"},
        {"header_row": 50},
        {"date_format": "DD/MM/YYYY"},
        {"date_format": "%Q"},
    ],
)
def test_bad_options_are_named(read, options):
    assert f"`{next(iter(options))}`" in read.refusal(CLEAN, "invalid_option", **options)


@pytest.mark.parametrize("data", ["", " \n\n", "x,y\n", "x,y\n,\n", "[]", '{"columns": ["x"], "rows": []}', "[{}]"])
def test_empty(read, data):
    read.refusal(data, "empty_table")
