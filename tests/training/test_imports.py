import copy
import json

import numpy as np
import pytest

from service.errors import Invalid
from service.limits import Limits
from service.model.storage import codec
from service.training.imports import ImportRequest, import_model
from tests.training.tables import fit, predict

DATA = {"x": [1, 2, 3, 5, 8, 9], "g": list("ababab"), "y": [1, 3, 2, 5, 7, 9]}


def imported(document):
    return import_model(ImportRequest.model_validate({"name": "m"} | document), Limits())


@pytest.fixture(scope="module")
def export():
    return json.loads(json.dumps(codec.to_document(fit(DATA, solver="gradient_descent", missing="impute"))))


def test_an_export_predicts_bit_for_bit(export):
    first, second = (
        predict(model, DATA, interval="prediction")
        for model in (fit(DATA, solver="gradient_descent", missing="impute"), imported(export))
    )
    assert (first.values.tolist(), first.upper.tolist()) == (second.values.tolist(), second.upper.tolist())


def test_a_later_format_is_refused(export):
    with pytest.raises(Invalid, match="format 4"):
        imported(export | {"format_version": 4})


def places(node, path=()):
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


def test_a_damaged_export_is_refused_or_still_works(export):
    refused = 0
    for path in places(export["model"]):
        for junk in (None, -1, 10**9, "x", []):
            damaged = copy.deepcopy(export)
            node = damaged["model"]
            for key in path[:-1]:
                node = node[key]
            node[path[-1]] = junk
            try:
                model = imported(damaged)
                codec.decode(codec.encode(model))
                rows = {
                    feature.name: [feature.levels[0] if feature.levels else -5] for feature in model.schema.features
                }
                assert np.isfinite(predict(model, rows, interval="prediction", explain=True).upper).all(), path
            except Invalid:
                refused += 1
    assert refused > 500
