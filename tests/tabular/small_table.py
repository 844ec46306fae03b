"""A small synthetic table, and ways to pack one."""

import io
import zipfile

import pandas as pd
import xlsxwriter

FRAME = pd.DataFrame({"x": [3, -1, 40, 6], "g": ["a", "b", "a", "c"], "y": [7.1, 2.85, -9.0, 113.2]})
VALUES = FRAME.to_dict("list")
CSV = FRAME.to_csv(index=False).encode()
X = [3, 1, 4, 6, 5, 9, 2, 7, 8, 12, 10, 11]
Y = [7.1, 2.8, 9.0, 13.2, 10.9, 19.1, 4.9, 15.0, 17.2, 24.8, 21.1, 22.9]


def zipped(members, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def excel(fill):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        fill(book, book.add_worksheet())
    return file.getvalue()
