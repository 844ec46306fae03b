"""The wire format, with /predict as the oracle. tests/clients runs the stock clients."""

import json
import struct

import numpy as np
import pytest

from tests.support.client import ok, unique

LENGTH = "Inference-Header-Content-Length"
TABLE = {
    "b": [1, 2, 3, 4, 5, 6, 7, 8, 9, None],
    "a": [2, 7, 1, 8, 2, 8, 1, 8, 3, 5],
    "shop": list("xyxyxyyxxy"),
    "open": ["true", "false"] * 3 + ["false", "true"] * 2,
    "day": [f"2024-01-{day:02}" for day in (1, 9, 3, 20, 5, 6, 28, 8, 13, 15)],
    "y": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3],
}
MATRIX = [[2, 5], [3, 4], [7, 1]]
# A long body goes through another decoder.
IDS = ["7", "7" * 5_000]


@pytest.fixture(scope="module")
def plane(api):
    return api.fit(TABLE, "y", features=["b", "a"])["name"]


@pytest.fixture(scope="module")
def mixed(api):
    return api.fit(TABLE, "y", missing="impute")["name"]


def tensor(data, name="input-0", datatype="FP64", shape=None):
    return {"name": name, "datatype": datatype, "shape": shape or list(np.shape(data)), "data": data}


def packed(data, shape, name="input-0", datatype="FP64"):
    return {"name": name, "datatype": datatype, "shape": shape, "parameters": {"binary_data_size": len(data)}}, data


def texts(*values):
    return b"".join(struct.pack("<I", len(value)) + value for value in values)


def infer(api, model, *inputs, **fields):
    """An input is a JSON tensor, or what `packed` gave."""
    binary = [item[1] for item in inputs if isinstance(item, tuple)]
    head = json.dumps({"inputs": [item[0] if isinstance(item, tuple) else item for item in inputs], **fields}).encode()
    headers = {LENGTH: str(len(head))} if binary else {}
    return api.post(f"/v2/models/{model}/infer", content=b"".join([head, *binary]), headers=headers)


def outputs(response):
    return {output["name"]: output["data"] for output in ok(response)["outputs"]}


def error(response, status=422):
    body = ok(response, status)
    assert list(body) == ["error"]
    return body["error"]


@pytest.mark.parametrize(
    "inputs",
    [
        [tensor(MATRIX)],
        [tensor([2, 5, 3, 4, 7, 1], shape=[3, 2])],
        [tensor(MATRIX, datatype="INT64")],
        [tensor([5.0, 4, 1], "a"), tensor([[2], [3], [7]], "b", "FP32")],
        [tensor([["2", "5"], ["3", "4"], ["7", "1"]], datatype="BYTES")],
        [tensor([5, 4, 1], "A"), tensor([[2], [3], [7]], "b"), tensor(list("pqr"), "other", "BYTES")],
        [packed(np.float32([5, 4, 1]).tobytes(), [3], "a", "FP32"), tensor([2, 3, 7], "b")],
        *(
            [packed(np.array(MATRIX, dtype).tobytes(), [3, 2], datatype=datatype)]
            for datatype, dtype in {"FP64": "<f8", "FP32": "<f4", "FP16": "<f2", "INT16": "<i2", "UINT8": "u1"}.items()
        ),
    ],
)
def test_every_encoding_gives_what_predict_gives(api, plane, inputs):
    expected = api.predict(plane, MATRIX, columns=["b", "a"])["predictions"]
    for request_id in IDS:
        assert ok(infer(api, plane, *inputs, id=request_id)) == {
            "model_name": plane,
            "model_version": "1",
            "id": request_id,
            "outputs": [{"name": "predict", "datatype": "FP64", "shape": [3, 1], "data": expected}],
        }


def test_metadata_gives_the_order_and_the_types(api, mixed):
    metadata = ok(api.get(f"/v2/models/{mixed}"))
    assert [(item["name"], item["datatype"]) for item in metadata["inputs"]] == [
        ("b", "FP64"),
        ("a", "FP64"),
        ("shop", "BYTES"),
        ("open", "BOOL"),
        ("day", "BYTES"),
    ]
    assert [item["name"] for item in metadata["outputs"]] == ["predict", "lower", "upper"]


def test_mixed_types_gaps_intervals_and_warnings(api, mixed):
    rows = [[None, 5, "y", True, "2024-01-10"], [2, 50, "x", False, "2024-01-11T12:00"]]
    expected = api.predict(mixed, rows, columns=list(TABLE)[:5], interval="confidence", level=0.8)
    binary = [
        packed(np.array([np.nan, 2]).tobytes(), [2], "b"),
        packed(np.array([5.0, 50]).tobytes(), [2], "a"),
        packed(texts(b"y", b"x"), [2], "shop", "BYTES"),
        packed(b"\1\0", [2], "open", "BOOL"),
        packed(texts(b"2024-01-10", b"2024-01-11T12:00"), [2], "day", "BYTES"),
    ]
    for inputs in (binary, [tensor(rows, datatype="BYTES")]):
        response = infer(api, mixed, *inputs, parameters={"interval": "confidence", "level": 0.8, "priority": 1})
        assert outputs(response) == {"predict": expected["predictions"]} | {k: expected[k] for k in ("lower", "upper")}
        warnings = response.json()["parameters"]["warnings"].splitlines()
        assert [line.partition(":")[0] for line in warnings] == ["imputed", "extrapolation"]


def test_outputs_are_chosen_and_may_be_binary(api, plane):
    expected = api.predict(plane, MATRIX, columns=["b", "a"], interval="prediction")
    wanted = [{"name": "upper"}, {"name": "output-0", "parameters": {"binary_data": False}}]
    response = infer(api, plane, tensor(MATRIX), outputs=wanted, parameters={"binary_data_output": True})
    length = int(response.headers[LENGTH])
    assert json.loads(response.content[:length])["outputs"] == [
        {"name": "upper", "datatype": "FP64", "shape": [3, 1], "parameters": {"binary_data_size": 24}},
        {"name": "output-0", "datatype": "FP64", "shape": [3], "data": expected["predictions"]},
    ]
    assert list(struct.unpack("<3d", response.content[length:])) == expected["upper"]
    assert "'predict'" in error(infer(api, plane, tensor(MATRIX), outputs=[{"name": "predict_proba"}]))


@pytest.mark.parametrize(
    ("labels", "datatype"), [(["no way", "sí"], "BYTES"), ([-1, 7], "INT64"), ([False, True], "BOOL")]
)
def test_labels_keep_the_type_of_their_column(api, labels, datatype):
    table = {"x": [1, 2, 3, 4, 5, 6], "y": [labels[at] for at in (0, 0, 1, 0, 1, 1)]}
    name = api.fit(table, "y", solver="logistic")["name"]
    predict, probabilities = ok(infer(api, name, tensor([1, 6])))["outputs"]
    metadata = ok(api.get(f"/v2/models/{name}"))
    assert (predict["data"], predict["datatype"], metadata["outputs"][0]["datatype"]) == (labels, datatype, datatype)
    expected = api.predict(name, [{"x": 1}, {"x": 6}])["probabilities"]
    assert probabilities["data"] == [row[label] for row in expected for label in metadata["classes"]]


def test_complex_numbers_are_text(api):
    name = api.import_line(unique(), "1+2j")["name"]
    assert outputs(infer(api, name, tensor(["1j"], datatype="BYTES"))) == {"predict": ["-2+1j"]}


def test_no_rows(api, plane):
    assert outputs(infer(api, plane, tensor([], shape=[0, 2]))) == {"predict": []}


def test_versions_and_aliases(api):
    name = unique()
    for slope in (1, 2):
        api.import_line(name, slope)
    for path, slope in [(name, 2), (f"{name}/versions/1", 1), (f"{name}/versions/live", 2), (f"{name}@1", 1)]:
        assert outputs(infer(api, path, tensor([10]))) == {"predict": [10 * slope]}
        assert ok(api.get(f"/v2/models/{path}/ready")) == {"name": name, "ready": True}
        assert ok(api.get(f"/v2/models/{path}"))["versions"] == ["2", "1"]
    assert "no version 3" in error(infer(api, f"{name}/versions/3", tensor([10])), 404)
    assert "no model" in error(api.get("/v2/models/nothing/ready"), 404)


@pytest.mark.parametrize(
    ("inputs", "mention"),
    [
        ([tensor([[1, 2, 3]])], "[rows, 2]"),
        ([tensor([1, 2])], "'b', 'a'"),
        ([tensor([1, 2], "b")], "Row 1: the feature 'a' has no value"),
        ([tensor([1, 2], "b"), tensor([1], "a")], "Input 'a' has shape [1]"),
        ([tensor([1], "a"), tensor([1], "a")], "more than once"),
        ([tensor([1, 2, 3], shape=[2, 2])], "3 values"),
        ([tensor([[1, 2, 3], [4]], shape=[2, 2])], "nested"),
        ([tensor([[1, 2, 3], [4, 5, 6]], shape=[3, 2])], "nested"),
        ([tensor([1, [2]], shape=[1, 2])], "not an array of values"),
        ([tensor([[1, [2]]], shape=[1, 2])], "not an array of values"),
        ([tensor([[1, 2], "ab"], shape=[2, 2])], "not an array of values"),
        ([tensor([10**400, 2], shape=[1, 2])], "Row 1: 'b'"),
        ([tensor(7, shape=[1, 2])], "not an array of values"),
        ([tensor([[1, 2], [True, 3]])], "Row 2: 'b': 'true'"),
        ([tensor([[1, 2]], datatype="FLOAT")], "datatype"),
        ([tensor([[[1, 2]]])], "shape"),
        ([{"name": "x", "datatype": "FP64", "shape": [1, 2]}], "either `data`"),
        ([packed(np.array([1, 2, 3, np.nan]).tobytes(), [2, 2])], "Row 2: the feature 'a' has no value"),
        ([packed(np.array([np.inf, 2]).tobytes(), [1, 2])], "Row 1: 'b': 'inf'"),
        ([packed(bytes(15), [1, 2])], "whole number of FP64"),
        ([(packed(bytes(16), [1, 2])[0], bytes(8))], "8 are left"),
        ([(packed(bytes(16), [1, 2])[0], bytes(20))], "belong to no input"),
        ([packed(texts(b"1", b"22")[:-1], [1, 2], datatype="BYTES")], "middle of value 2"),
        ([packed(texts(b"1", b"\xff"), [1, 2], datatype="BYTES")], "not UTF-8 in value 2"),
        ([], "inputs"),
    ],
)
def test_a_bad_tensor_is_named(api, plane, inputs, mention):
    for request_id in IDS:
        assert mention in error(infer(api, plane, *inputs, id=request_id))


def test_an_overflow_is_refused(api):
    assert "overflows" in error(infer(api, api.import_line(unique(), 10)["name"], tensor([1e308])))


@pytest.mark.parametrize(
    ("body", "headers", "status", "mention"),
    [
        (b"", {}, 400, "JSON"),
        (b'{"x": ' + b"[" * 100_000, {}, 400, "JSON"),
        (b"{}", {LENGTH: "3"}, 400, LENGTH),
        (b"{}", {LENGTH: "-1"}, 400, LENGTH),
        (json.dumps({"inputs": [tensor([], shape=[2**40, 0])]}), {}, 413, "too many"),
    ],
    ids=["empty", "deep", "long header", "negative header", "huge shape"],
)
def test_a_bad_body_is_refused(api, plane, body, headers, status, mention):
    assert mention in error(api.post(f"/v2/models/{plane}/infer", content=body, headers=headers), status)


def test_a_series_without_features_takes_no_inputs_and_other_models_say_what_they_lack(api):
    days = np.datetime64("2024-01-01") + np.arange(40)
    name = api.fit({"day": days, "y": np.random.default_rng(0).normal(9, 1, 40)}, "y", time="day")["name"]
    inputs = ok(api.get(f"/v2/models/{name}"))["inputs"]
    answer = ok(api.post(f"/v2/models/{name}/infer", json={"inputs": inputs}))
    assert (inputs, answer["outputs"][0]["data"]) == ([], api.predict(name, [{}])["predictions"])
    line = api.import_line(unique(), 2)["name"]
    assert "'x'" in ok(api.post(f"/v2/models/{line}/infer", json={"inputs": []}), 422)["error"]
