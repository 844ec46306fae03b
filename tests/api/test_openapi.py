import json
import re
import subprocess
from pathlib import Path

from service.api.openapi_clients import objects
from tests.support.client import ok
from tests.support.site import FITLINE


def test_the_committed_description_is_the_generated_one():
    generated = subprocess.run([FITLINE, "openapi"], capture_output=True, check=True).stdout
    committed = (Path(__file__).parents[2] / "openapi.yaml").read_bytes()
    assert (committed == generated) is True, "openapi.yaml has drifted from the code: run `make openapi`"


def test_every_operation_is_fit_for_a_generated_client(api):
    spec = ok(api.get("/openapi.json"))
    operations = [operation for path in spec["paths"].values() for operation in path.values()]
    assert len({operation["operationId"] for operation in operations}) == len(operations)
    for operation in operations:
        assert len(operation["operationId"]) <= 32
        assert operation["tags"][0] in {tag["name"] for tag in spec["tags"]}
        assert {"4XX", "5XX"} < operation["responses"].keys()
        assert bool(operation["security"]) == (operation["x-scope"] != "public")
    referenced = set(re.findall(r"#/components/schemas/([^\"]+)", json.dumps(spec)))
    assert referenced <= spec["components"]["schemas"].keys()


def test_the_description_avoids_what_openapi_generator_gets_wrong_in_go_and_java(api):
    spec = ok(api.get("/openapi.json"))
    schemas = spec["components"]["schemas"]
    for part in objects(spec):
        if part.get("type") in ("number", "integer"):
            assert part.get("format") in ("double", "int64"), f"it would be cut to 32 bits: {part}"
        if "allOf" in part:
            assert part.get("additionalProperties", True) is True, f"Java imports a class that it lacks: {part}"
        choices = [choice for choice in part.get("anyOf", part.get("oneOf", ())) if choice != {"type": "null"}]
        if len(choices) > 1:
            resolved = [schemas.get(choice.get("$ref", "").rpartition("/")[2], choice) for choice in choices]
            lists = [choice for choice in resolved if choice.get("type") == "array"]
            maps = [it for it in resolved if it.get("type") == "object" and not it.keys() & {"properties", "allOf"}]
            assert "title" not in part, f"its class could take a name that Go has, such as Time: {part}"
            assert len(lists) <= 1, f"Java cannot tell the lists apart: {part}"
            assert all(choice["items"] for choice in lists), f"Java cannot write the list: {part}"
            assert not maps, f"Java does not compile a union with a map: {part}"
    for operation in (operation for path in spec["paths"].values() for operation in path.values()):
        takes = list(operation.get("requestBody", {}).get("content", ()))
        assert "multipart/form-data" not in takes[1:], "Java imports a class for the form, and never writes it"
        assert "application/json" not in takes[1:], "a client sends the first type alone"
