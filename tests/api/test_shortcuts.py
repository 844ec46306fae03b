"""The JSON shortcuts give what the general decoders give, and are really taken."""

import json
import random

import numpy as np
import pytest

from service.api.routes.inference_protocol import request as tensors
from service.api.routes.predict import reading, shortcuts
from service.errors import Invalid
from service.limits import Limits
from service.model.predictor import Predictor
from service.serving.answer import Serving
from service.serving.decoding import from_arrays
from tests.training.tables import fit, table

LIMITS = Limits()
ODD_CELLS = [None, True, "2.5", "x", 10**30, -0.0, 1e-320, [1], {}]


@pytest.fixture(scope="module")
def predictor():
    return Predictor(fit(dict(zip("aby", np.random.default_rng(0).normal(size=(3, 20)), strict=True))))


def random_rows(rng):
    rows = [
        [rng.choice([rng.randint(-9, 9), rng.uniform(-1e9, 1e9)]) for _ in "abc"]
        for _ in range(rng.choice([1, 5, 150]))
    ]
    if spoiled := rng.random() < 0.4:
        rng.choice(rows)[rng.randrange(3)] = rng.choice(ODD_CELLS)
    return rows, spoiled


def test_predict(predictor):
    rng, taken = random.Random(0), set()
    for _ in range(400):
        (rows, spoiled), names = random_rows(rng), rng.sample(["a", "b", "other"], 3)
        as_arrays = rng.random() < 0.5
        fields = (
            {"columns": names, "rows": rows}
            if as_arrays
            else {"rows": [dict(zip(names, r, strict=True)) for r in rows]}
        )
        items = [("model", "m"), *fields.items()]
        body = json.dumps(dict(rng.sample(items, len(items))), indent=rng.choice([None, 1])).encode()
        found = shortcuts.read_envelope(body)
        values = shortcuts.read_values(predictor, found, LIMITS.max_json_depth) if found else None
        if values is not None:
            taken.add((as_arrays, len(rows)))
            assert values.tolist() == reading.request_values(predictor, reading.read_request(body, LIMITS)).tolist()
        assert values is not None or spoiled or len(rows) > LIMITS.max_json_depth, body
    assert taken == {(as_arrays, rows) for as_arrays in (False, True) for rows in (1, 5, 150)}


@pytest.mark.parametrize("after", ['"rows": [[1, 2]]', '"rows": []', '"rows": 0', '"other": [1]', '"model": "]"', "]"])
def test_many_rows_are_not_cut_out_wrongly(predictor, after):
    body = f'{{"model": "m", "columns": ["a", "b"], "rows": {[[3, 4]] * 500}, {after}}}'.encode()
    found = shortcuts.read_envelope(body)
    assert found is None or shortcuts.read_values(predictor, found, LIMITS.max_json_depth) is None


def test_inference_protocol(predictor, monkeypatch):
    def decoded(body, shortcut_bytes):
        monkeypatch.setattr(tensors, "_SHORTCUT_BYTES", shortcut_bytes)
        request, binary = tensors.read_request(Serving(None, LIMITS, {}, on_loop=False), body, None)
        try:
            values = tensors.request_values(predictor, request, binary, None).tolist()
        except Invalid as error:
            values = error.detail
        return values, isinstance(request.inputs[0].data, np.ndarray)

    rng, taken = random.Random(0), 0
    for _ in range(300):
        rows = [row[:2] for row in random_rows(rng)[0]]
        data = rows if rng.random() < 0.5 else [cell for row in rows for cell in row]
        body = json.dumps(
            {
                "inputs": [
                    {
                        "name": "x",
                        "datatype": rng.choice(["FP64"] * 5 + ["INT64"]),
                        "shape": [len(rows), 2],
                        "data": data,
                    }
                ]
            }
        ).encode()
        (quick, was_taken), (general, _) = decoded(body, 0), decoded(body, len(body))
        assert quick == general
        taken += was_taken
    assert taken > 130


def test_levels_dates_and_booleans():
    rng, days = random.Random(0), np.arange(19_000.0, 19_040)
    data = table({"g": ["a", "1.10"] * 20, "k": [1, 2, 2.5, 4] * 10, "d": days, "f": days % 3 == 0, "y": np.sin(days)})
    data.info.find("d").type, data.info.find("f").type = "datetime", "boolean"
    predictor, taken = Predictor(fit(data, categorical=["k"])), 0
    usual = {"g": ["a", "1.10"], "k": [1, 2.0, 2.5], "d": ["2022-01-09", "1969-12-31T23:30Z"], "f": [True, False]}
    for _ in range(300):
        names, count = rng.sample(list(usual), 4), rng.choice([1, 12])
        rows = [[rng.choice(usual[name]) for name in names] for _ in range(count)]
        if spoiled := rng.random() < 0.5:
            rng.choice(rows)[rng.randrange(4)] = rng.choice([*ODD_CELLS, 1.1, 1, "4", " a", "2022-02-30", "yes"])
        fields = (
            {"columns": names, "rows": rows}
            if rng.random() < 0.5
            else {"rows": [dict(zip(names, row, strict=True)) for row in rows]}
        )
        body = json.dumps({"model": "m"} | fields).encode()
        values = shortcuts.read_values(predictor, shortcuts.read_envelope(body), LIMITS.max_json_depth)
        assert values is not None or spoiled, body
        if values is not None:
            taken += 1
            # A trailing line end means nothing, and sends each text the long way.
            padded = [[f"{cell}\n" if isinstance(cell, str) else cell for cell in row] for row in rows]
            assert values.tolist() == from_arrays(predictor.schema, names, padded).tolist()
    assert taken > 100
