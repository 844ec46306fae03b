import json
import re
import subprocess
from pathlib import Path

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
