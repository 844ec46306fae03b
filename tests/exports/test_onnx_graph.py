"""The graph runs in onnxruntime, and /predict is the oracle."""

import sys
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest

from service.errors import Invalid
from service.exports.request import ExportRequest
from service.jobs.tasks.exports import write_export
from tests.support.client import unique


def run(exported, rows):
    onnx.checker.check_model(exported.content, full_check=True)
    session = onnxruntime.InferenceSession(exported.content)
    feed = {}
    for tensor in session.get_inputs():
        cells = [row[tensor.name] for row in rows]
        if tensor.name == "when":
            feed[tensor.name] = (np.array(cells, "datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "D")
        elif tensor.type == "tensor(string)":
            feed[tensor.name] = np.array([cell or "" for cell in cells], object)
        else:
            feed[tensor.name] = np.array(cells, bool if tensor.type == "tensor(bool)" else float)
    return session.run(None, feed)


def test_gives_what_predict_gives(api, fitted, model):
    rows = fitted.rows(model)
    expected, exported = api.predict(model, rows), fitted.export(model, "onnx")
    predictions, *probabilities = run(exported, rows)
    if classes := model["classes"]:
        assert predictions.tolist() == expected["predictions"]
        wanted = [[row[label] for label in classes] for row in expected["probabilities"]]
        np.testing.assert_allclose(probabilities[0], wanted, rtol=1e-12)
        named = {entry.key: entry.value for entry in onnx.load_from_string(exported.content).metadata_props}
        assert [named[f"class_{at}"] for at in range(len(classes))] == classes
    else:
        assert predictions.tolist() == pytest.approx(expected["predictions"], 1e-12)


@pytest.mark.parametrize("kind", ["every type", "two classes", "three classes", "only compared"])
def test_a_row_that_predict_refuses_is_nan(fitted, kind):
    model = fitted.model(kind)
    good = fitted.rows(model)[0]
    faults = [{"group": "Mars"}, {"group": None}, {"x": None}, {"x": np.inf}, {"code": 5}]
    rows = [good] + [good | fault for fault in faults if fault.keys() <= good.keys()]
    *labels, numbers = run(fitted.export(model, "onnx"), rows)
    assert np.isfinite(numbers[0]).all()
    assert np.isnan(numbers[1:]).all()
    for label in labels:
        assert set(label[1:]) == {""}


@pytest.mark.parametrize(("slope", "intercept"), [(1 + 1e-12, 0), (1e-60, 1e-59)])
def test_keeps_what_float32_would_lose(api, fitted, slope, intercept):
    model = api.import_line(unique(), slope, intercept)
    assert run(fitted.export(model, "onnx"), [{"x": 2.0}])[0].tolist() == [2 * slope + intercept]


def test_without_the_extra_the_refusal_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(Invalid, match=r"pip install .*\[onnx\]"):
        write_export(SimpleNamespace(model=lambda *_: None), "stock", 1, ExportRequest(format="onnx"), {})


def test_a_row_that_is_undefined_or_not_estimable_gives_nan(api, fitted, refusing):
    model, rows = refusing
    exported = fitted.export(model, "onnx")
    (scored,) = run(exported, rows)
    assert scored == pytest.approx(api.predict(model, rows[:1])["predictions"] + [np.nan] * 5, nan_ok=True)
    assert [opset.domain for opset in onnx.load_from_string(exported.content).opset_import] == [""]


def test_the_calendar_follows_the_local_clock(api, fitted, zoned):
    model, times = zoned
    (scored,) = run(fitted.export(model, "onnx"), [{"when": time} for time in times])
    assert scored == pytest.approx(api.predict(model, [{"when": f"{time}Z"} for time in times])["predictions"], 1e-10)


def test_an_additive_model_takes_gaps_and_unseen_levels_and_keeps_its_limits(api, fitted, gappy):
    model, rows = gappy
    (predictions,) = run(fitted.export(model, "onnx"), [*rows, rows[1] | {"a": np.inf}])
    np.testing.assert_allclose(predictions, [*api.predict(model, rows)["predictions"], np.nan], rtol=1e-12)
