"""Calls the server with both stock clients on their default encodings, and prints what they got as JSON."""

import asyncio
import json
import sys

import kserve
import numpy as np
import tritonclient.http as triton
from example import client, headers

MATRIX = np.array([[2, 5], [3.5, 4]])
NAMED = {"shop": ("BYTES", np.array(["é", "x"], object)), "a": ("FP32", np.float32([5, 4]))}


def tensors(kind, named):
    inputs = [kind(name, list(data.shape), datatype) for name, (datatype, data) in named.items()]
    for tensor, (_, data) in zip(inputs, named.values(), strict=True):
        tensor.set_data_from_numpy(data)
    return inputs


def with_triton():
    def infer(model, named, **options):
        return client.infer(model, tensors(triton.InferInput, named), headers=dict(headers), **options)

    plane = infer("plane", {"input-0": ("FP64", MATRIX)}, model_version="1", parameters={"interval": "prediction"})
    classifier = infer("classifier", NAMED)
    try:
        infer("plane", NAMED)
    except triton.InferenceServerException as error:
        refusal = error.message()
    assert client.get_server_metadata(headers)["name"] == "fitline"
    assert [tensor["name"] for tensor in client.get_model_metadata("plane", "1", headers)["inputs"]] == ["b", "a"]
    return {
        "health": [client.is_server_live(), client.is_server_ready()],
        "ready": [client.is_model_ready(model, headers=headers) for model in ("plane", "nothing")],
        "plane": [plane.as_numpy(name)[:, 0].tolist() for name in ("predict", "lower", "upper")],
        "labels": [label.decode() for label in classifier.as_numpy("predict")[:, 0]],
        "probabilities": classifier.as_numpy("predict_proba").tolist(),
        "refusal": refusal,
    }


async def with_kserve(url):
    rest = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))

    async def infer(model, named, **options):
        request = kserve.InferRequest(model, tensors(kserve.InferInput, named), **options)
        response = await rest.infer(url, request, model, dict(headers))
        return {output.name: output.as_numpy() for output in response.outputs}

    plane = await infer("plane", {"input-0": ("FP64", MATRIX)}, parameters={"interval": "prediction"})
    classifier = await infer("classifier", NAMED)
    try:
        await infer("plane", NAMED)
    except Exception as error:
        refusal = str(error)
    return {
        "health": [await rest.is_server_live(url), await rest.is_server_ready(url)],
        "ready": [await rest.is_model_ready(url, model, headers) for model in ("plane", "nothing")],
        "plane": [plane[name][:, 0].tolist() for name in ("predict", "lower", "upper")],
        "labels": classifier["predict"][:, 0].tolist(),
        "probabilities": classifier["predict_proba"].tolist(),
        "refusal": refusal,
    }


print(json.dumps({"tritonclient": with_triton(), "kserve": asyncio.run(with_kserve(sys.argv[1]))}))
