import pytest

from tests.support.client import ok, unique


def test_shows_the_figures_of_the_report(fitted):
    model = fitted.fit(features=["x", "group"], validation={"holdout": 0.2})
    lines = {line.split()[0]: line.split()[1:] for line in fitted.export(model, "text").text.splitlines() if line}
    for row in model["coefficients"]:
        estimate, error, statistic, p_value, lower, upper = map(float, lines[row["term"]])
        assert [estimate, error] == pytest.approx([row["estimate"], row["std_error"]], 1e-6)
        assert [lower, upper] == pytest.approx([row["lower"], row["upper"]], 1e-6)
        assert [statistic, p_value] == pytest.approx([row["statistic"], row["p_value"]], 1e-2)
    expected = [model["metrics"][part]["rmse"] for part in ("train", "test")]
    assert list(map(float, lines["rmse"])) == pytest.approx(expected, 1e-6)


def test_shows_a_classifiers_confusion_matrix(fitted):
    model = fitted.model("three classes")
    lines = [line.split() for line in fitted.export(model, "text").text.splitlines()]
    matrix = model["metrics"]["train"]["confusion_matrix"]
    for label, counts in zip(matrix["labels"], matrix["counts"], strict=True):
        assert [label, *map(str, counts)] in lines


def test_shows_dependent_terms_and_warnings(api, fitted):
    model = api.fit({"a": [1, 2, 3, 4], "b": [3, 4, 5, 6], "y": [1, 3, 2, 5]}, "y")
    text = fitted.export(model, "text").text
    assert ["b", *"------"] in [line.split() for line in text.splitlines()]
    assert model["warnings"][0]["message"] in " ".join(text.split())


def test_names_cannot_drive_the_terminal_and_columns_line_up(api, fitted):
    slopes = {"a\x1b[2J\nb\u202e": 1, "日本": 22}
    model = ok(api.post("/models/import", json={"name": unique(), "target": "y\r\x9b", "coefficients": slopes}), 201)
    assert fitted.export(model, "text").text.splitlines() == [
        f"{model['name']}@1: regression of y\\r\\x9b, solver imported",
        "",
        "term               estimate",
        "-----------------  --------",
        "a\\x1b[2J\\nb\\u202e         1",
        "日本                     22",
    ]
