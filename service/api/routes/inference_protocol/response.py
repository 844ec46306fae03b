"""A prediction as output tensors. Their names and shapes are those of MLServer's scikit-learn runtime."""

from typing import Any, NamedTuple

import numpy as np
import orjson

from service.api.http.routing import Answer
from service.api.routes.inference_protocol.request import NO_PARAMETERS, Request
from service.api.routes.inference_protocol.schemas import Datatype
from service.errors import Invalid, listed, quoted
from service.features.schema import Feature, complex_text
from service.model.decisions import Estimate
from service.model.prediction import Interval, Prediction
from service.numerics.arrays import Array
from service.serving.cache import Loaded

BOUNDS = ("lower", "upper")
_KSERVE_OUTPUT = "output-0"
_DATATYPES: dict[str, Datatype] = {"f": "FP64", "i": "INT64", "b": "BOOL", "O": "BYTES"}
_BINARY = (b"content-type", b"application/octet-stream")


class Wanted(NamedTuple):
    """What a request asks for beside the predictions."""

    interval: Interval | None
    level: float
    explain: bool = False
    estimate: Estimate = "median"
    threshold: float | None = None

    @staticmethod
    def by(request: Request) -> "Wanted":
        parameters = request.parameters or NO_PARAMETERS
        bounded = request.outputs and any(output.name in BOUNDS for output in request.outputs)
        return Wanted(parameters.interval or ("prediction" if bounded else None), parameters.level)


def prediction_datatype(target: Feature) -> Datatype:
    return _DATATYPES[_labels(target).dtype.kind] if target.levels else "BYTES" if target.type == "complex" else "FP64"


def write_response(request: Request, loaded: Loaded, result: Prediction) -> Answer:
    tensors = _tensors(loaded.predictor.model.target, result)
    all_binary = (request.parameters or NO_PARAMETERS).binary_data_output
    wanted = {output.name: (output.parameters or NO_PARAMETERS).binary_data for output in request.outputs or ()}
    outputs, blocks = [], []
    for name, binary in (wanted or dict.fromkeys(tensors)).items():
        tensor = tensors["predict"][:, 0] if name == _KSERVE_OUTPUT else tensors.get(name)
        if tensor is None:
            raise Invalid("unknown_output", f"The model has no output {quoted(name)}. It has {listed(tensors)}.")
        output: dict[str, Any] = {"name": name, "datatype": _DATATYPES[tensor.dtype.kind], "shape": tensor.shape}
        if all_binary if binary is None else binary:
            blocks.append(_packed(tensor.ravel()))
            output["parameters"] = {"binary_data_size": len(blocks[-1])}
        else:
            output["data"] = tensor.ravel().tolist() if tensor.dtype.kind == "O" else tensor.ravel()
        outputs.append(output)
    answer: dict[str, Any] = {"model_name": loaded.name, "model_version": str(loaded.version), "outputs": outputs}
    if request.id is not None:
        answer["id"] = request.id
    if result.warnings:
        answer["parameters"] = {"warnings": "\n".join(f"{note.code}: {note.message}" for note in result.warnings)}
    head = orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY)
    if not blocks:
        return head
    return b"".join([head, *blocks]), [_BINARY, (b"inference-header-content-length", b"%d" % len(head))]


def _tensors(target: Feature, result: Prediction) -> dict[str, Array]:
    if result.probabilities is not None:
        tensors = {"predict": _labels(target)[result.values, None], "predict_proba": result.probabilities}
    elif result.values.dtype.kind == "c":
        tensors = {"predict": np.array(list(map(complex_text, result.values.tolist())), object)[:, None]}
    else:
        tensors = {"predict": result.values[:, None]}
    if result.lower is not None and result.upper is not None:
        tensors |= {"lower": result.lower[:, None], "upper": result.upper[:, None]}
    return tensors


def _labels(target: Feature) -> Array:
    """The classes, in the type of the column that they came from."""
    if target.level_type == "boolean":
        return np.array([level == "true" for level in target.levels])
    if target.level_type != "number":
        return np.array(target.levels, object)
    whole = all(level.lstrip("-").isdigit() for level in target.levels)
    return np.array(target.levels, np.int64 if whole else np.float64)


def _packed(values: Array) -> bytes:
    if values.dtype.kind != "O":
        return values.tobytes()
    return b"".join(len(text).to_bytes(4, "little") + text for text in map(str.encode, values.tolist()))
