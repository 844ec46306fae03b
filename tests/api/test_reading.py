"""From an awkward file to its model, through HTTP."""

import pytest

from tests.support.client import ok, problem


def estimates(model):
    return {coefficient["term"]: coefficient["estimate"] for coefficient in model["coefficients"]}


def test_a_file_from_a_german_excel_gives_the_model_of_the_clean_one(api):
    clean = "tag,größe,preis\n2024-01-31,1200,10.5\n2024-02-01,950,8.25\n2024-02-05,1830,17\n2024-02-06,700,6.5\n"
    saved = (
        "Preise;;\r\n;;\r\ntag;größe;preis;\r\n31.01.2024;1.200;10,5 €;\r\n01.02.2024;950;8,25 €;\r\n"
        "05.02.2024;1.830;17 €;\r\n06.02.2024;700;6,5 €;\r\n;;;\r\n"
    ).encode("cp1252")
    assert "`charset`" in problem(api.try_upload(saved), 422, "wrong_charset")
    dataset = api.upload(saved, charset="windows-1252")
    assert (dataset["reading"]["delimiter"], dataset["reading"]["header_row"]) == (";", 3)
    assert estimates(api.fit(dataset, "preis")) == estimates(api.fit(clean, "preis"))


def test_a_fraction_after_30000_whole_numbers(api):
    model = api.fit("x,y\n" + "1,2\n" * 30_000 + "2.5,5\n", "y")
    assert estimates(model)["x"] == pytest.approx(2, rel=1e-12)


def test_a_stray_word_blocks_only_the_fits_that_use_its_column(api):
    dataset = api.upload("x,z,y\n1,5,2\n2,approx 12,4\n3,6,6\n4,9,8\n")
    assert [warning["code"] for warning in dataset["warnings"]] == ["stray_value"]
    assert "Row 3, column 'z': 'approx 12'" in problem(api.try_fit(dataset, "y", features=["z"]), 422, "stray_value")
    assert estimates(api.fit(dataset, "y", features=["x"]))["x"] == pytest.approx(2)


def test_a_count_with_leading_zeros_is_a_code_until_types_says_otherwise(api):
    text = "day,visits\n" + "".join(f"{day:04},{3 + 2 * day}\n" for day in range(12))
    assert "upload with `types`" in problem(api.try_fit(text, "visits"), 422, "no_features")
    assert estimates(api.fit(api.upload(text, types="day:number"), "visits"))["day"] == pytest.approx(2)


def test_na_as_a_name(api):
    text = "region,y\nEU,1\nNA,5\nAPAC,3\nEU,1\nNA,5\nAPAC,3\n"
    dataset = api.upload(text)
    assert "'NA'" in dataset["warnings"][0]["message"]
    assert api.fit(dataset, "y")["rows_dropped"] == 2
    assert estimates(api.fit(api.upload(text, missing_values=""), "y"))["region=NA"] == pytest.approx(2)


def test_ids_indexes_and_empty_columns_are_no_default_features(api):
    rows = "".join(f"{n},id{n},,{n * n},{2 * n * n}\n" for n in range(2_500))
    model = api.fit(",id,empty,x,y\n" + rows, "y")
    assert model["features"] == ["x"]
    assert any("'id'" in warning["message"] for warning in model["warnings"])


def test_overrides_as_people_type_them(api):
    query = "types=zip:category,day:datetime&missing_values=-999&missing_values=x&date_format=dmy&skip_rows=2"
    text = "zip;day;v\n-;-;m\n10001;01/02/2024;-999\n10002;02/02/2024;x\n"
    dataset = ok(api.post(f"/datasets?{query}&delimiter=;&decimal=,", content=text), 201)
    assert [(c["type"], c["missing"]) for c in dataset["columns"]] == [("category", 0), ("datetime", 0), ("number", 2)]
