"""kserve needs older libraries than Fitline does, so the two stock clients have an environment of their own."""

import json
import shutil
from pathlib import Path

from tests.support.client import ok
from tests.support.conditions import require

HERE = Path(__file__).parent
PYTHON = HERE.parents[1] / ".venv" / "inference" / "bin" / "python"
TABLE = {
    "b": [1, 2, 3, 4, 5, 6, 7, 8],
    "a": [2, 7, 1, 8, 2, 8, 1, 6],
    "shop": list("xéxéxééx"),
    "y": [3, 1, 4, 1, 5, 9, 2, 6],
    "sold": ["all", "some", "some", "all", "all", "some", "all", "some"],
}


def test_tritonclient_and_kserve(user, tmp_path):
    require(PYTHON.exists(), "the inference clients that `make test` installs")
    api = user.api
    line = {"name": "stock", "target": "price", "intercept": -2, "coefficients": {"temperature": 2}}
    ok(api.post("/models/import", json=line), 201)
    api.fit(TABLE, "y", name="plane", features=["b", "a"])
    api.fit(TABLE, "sold", name="classifier", features=["a", "shop"], solver="logistic")
    plane = api.predict("plane", [[2, 5], [3.5, 4]], columns=["b", "a"], interval="prediction")
    classes = api.predict("classifier", [{"a": 5, "shop": "é"}, {"a": 4, "shop": "x"}])

    (tmp_path / "example.py").write_text(user.example("KServe"))
    printed = user.run(PYTHON, shutil.copy(HERE / "inference" / "calls.py", tmp_path), user.url).splitlines()

    assert printed[0] == "60.0 23.0"
    answers = json.loads(printed[1])
    for client in ("tritonclient", "kserve"):
        assert "the feature 'b' has no value" in answers[client].pop("refusal")
        assert answers[client] == {
            "health": [True, True],
            "ready": [True, False],
            "plane": [plane["predictions"], plane["lower"], plane["upper"]],
            "labels": classes["predictions"],
            "probabilities": [list(row.values()) for row in classes["probabilities"]],
        }
