"""Generated tables come back the same through every dialect and format."""

import csv
import gzip
import io
import json
import random
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from service.errors import FitlineError
from service.tabular.formats import delimited

EPOCH = date(1970, 1, 1)
WORDS = ["North", "Süd", "a, b", "x;y", 'say "hi"', "two\nlines", "tab\there", "東京", "}]", "back\\", "p|q"]
MAKERS = {
    "real": lambda rng: float(f"{rng.gauss(0, 1) * 10 ** rng.randint(-8, 9):.15g}"),
    "money": lambda rng: rng.randint(-(10**8), 10**8) / 100,
    "count": lambda rng: rng.randint(-50, 30_000),
    "word": lambda rng: rng.choice(WORDS),
    "flag": lambda rng: rng.random() < 0.5,
    "day": lambda rng: EPOCH + timedelta(rng.randint(0, 25_000)),
}


@pytest.fixture(autouse=True)
def several_chunks(small_chunks, monkeypatch):
    """These rows are long, and each block of written numbers takes milliseconds however short it is."""
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1500)


def generate(rng):
    rows = rng.randint(30, 120)
    table = {"money": [MAKERS["money"](rng) for _ in range(rows)]}
    for number in range(rng.randint(1, 5)):
        kind, gaps = rng.choice(list(MAKERS)), rng.choice([0, 0.1])
        table[f"{kind} {number}"] = [None if rng.random() < gaps else MAKERS[kind](rng) for _ in range(rows)]
    return dict(rng.sample(list(table.items()), len(table)))


def expected(table):
    return {name: [(v - EPOCH).days if isinstance(v, date) else v for v in cells] for name, cells in table.items()}


def rows_of(table):
    return list(zip(*table.values(), strict=True))


def as_delimited(table, rng):
    decimal, group = rng.choice([(".", ""), (".", ""), (".", ","), (",", ""), (",", "."), (",", "\xa0")])
    day_format = rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"])
    missing, pad = rng.choice(["", "NA", "null", "n/a"]), rng.choice(["", "", " "])
    delimiter = rng.choice(",;\t|" if group != "." else ";\t")

    def spell(value):
        if isinstance(value, date):
            return value.strftime(day_format)
        if isinstance(value, bool | str | None):
            return missing if value is None else str(value)
        return f"{value:_}".replace(".", decimal).replace("_", group)

    text = io.StringIO()
    line_end = rng.choice(["\n", "\n", "\r\n", "\r"])
    quoting = csv.QUOTE_ALL if line_end == "\r" or rng.random() < 0.2 else csv.QUOTE_MINIMAL
    writer = csv.writer(text, delimiter=delimiter, lineterminator=line_end, quoting=quoting)
    extra = [""] * rng.choice([0, 0, 2])
    writer.writerows(rng.choice([[], [["Report"], []]]))
    for row in [list(table), *rows_of(table)]:
        writer.writerow([pad + spell(value) for value in row] + extra)
        if rng.random() < 0.02:
            writer.writerow([])
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig"]))


def as_json(table, rng):
    objects = [dict(zip(table, row, strict=True)) for row in rows_of(table)]
    style = {"default": str, "ensure_ascii": rng.random() < 0.5}
    if rng.random() < 0.3:
        return "".join(json.dumps(row, **style) + "\n" for row in objects).encode()
    document = rng.choice([objects, {"columns": list(table), "rows": rows_of(table)}])
    return json.dumps(document, indent=rng.choice([None, 2]), **style).encode()


def as_columnar(table, rng):
    file, arrow = io.BytesIO(), pa.table(table)
    opener = rng.choice([pq.ParquetWriter, pa.ipc.new_file, pa.ipc.new_stream])
    with opener(file, arrow.schema) as writer:
        writer.write_table(arrow, 25)
    return file.getvalue()


def as_workbook(table, rng):
    file, top, left = io.BytesIO(), rng.randint(0, 3), rng.randint(0, 3)
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yy", "in_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([list(table), *rows_of(table)]):
            sheet.write_row(top + number, left, row)
    return file.getvalue()


WRITERS = {as_delimited: 40, as_json: 20, as_columnar: 10, as_workbook: 10}


@pytest.mark.parametrize("write", WRITERS)
def test_round_trip(read, write):
    for seed in range(WRITERS[write]):
        rng = random.Random(seed)
        table = generate(rng)
        data = write(table, rng)
        result = read(gzip.compress(data) if rng.random() < 0.2 else data)
        assert result.values == expected(table), f"seed {seed}"
        assert not any(column.problem for column in result.info.columns), f"seed {seed}"


@pytest.mark.parametrize("write", WRITERS)
def test_damage_is_refused_and_never_crashes(read, write):
    refused = 0
    for seed in range(WRITERS[write]):
        rng = random.Random(seed)
        data = bytearray(write(generate(rng), rng))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.choice([0, 1, 1, 20])] = rng.choice([b'"', b"\n", b",", b"\xff", b"[", b"}", b"\0", b""])
        try:
            read.info(bytes(data))
        except FitlineError:
            refused += 1
    assert refused
