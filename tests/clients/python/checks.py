"""A call of every operation through the generated client, which goes on from the manual's example.

Its arguments are a folder in which Parquet may be registered, and a file for the answers as they were sent.
"""

import json
import sys
from importlib import import_module
from io import BytesIO
from pathlib import Path

from example import checked, client, dataset
from fitline_client import AuthenticatedClient, api, models
from fitline_client.types import File

warehouse, record = map(Path, sys.argv[1:])
answers = []


def attempt(operation, *path, client=client, **arguments):
    (source,) = Path(api.__file__).parent.glob(f"*/{operation}.py")
    module = import_module(f"{api.__name__}.{source.parent.name}.{operation}")
    response = module.sync_detailed(*path, client=client, **arguments)
    media_type = response.headers["content-type"].partition(";")[0] if response.content else ""
    body = json.loads(response.content) if media_type.endswith("json") else None
    answers.append([operation, response.status_code, media_type, body])
    return response.parsed


def call(operation, *path, **arguments):
    return checked(attempt(operation, *path, **arguments))


def table(*lines):
    return File(BytesIO("\n".join(lines).encode()))


def fit(name, data, target, **fields):
    job = call("fit_model", body=models.FitRequest(name=name, dataset=data.id, target=target, **fields), wait=60)
    assert job.status is models.JobStatus.SUCCEEDED
    return job


def values(**given):
    return models.Scenario.from_dict(given)


def rows(*values):
    return [models.Row.from_dict(row) for row in values]


# Datasets. The synthetic sales have a gap in `note`, which no model reads.
days = [line.split(",") for line in Path("examples/daily.csv").read_text().splitlines()[1:61]]
lines = [
    f"{day},{store},{heat},{float(price) * size},{float(price) > 65},{'' if size == 1 else 'x'}"
    for day, heat, price in days
    for store, size in (("north", 1), ("south", 2))
]
sales = call("upload_dataset", name="sales", body=table("date,store,temperature,sold,busy,note", *lines))
assert call("get_dataset", "sales").rows == 120
assert dataset.id in [item.id for item in call("list_datasets").items]
assert call("get_first_rows", "sales").rows[0][-1] is None
assert call("get_default_features", "prices", target="price").features == ["temperature"]
assert [column.name for column in call("get_profile", "sales").columns] == [column.name for column in sales.columns]
assert b"<svg" in call("plot_dataset", "prices", "correlation").payload.read()

# Fits and jobs
job = fit(
    "ridge",
    dataset,
    "price",
    solver=models.Solver.RIDGE,
    options=models.SolverOptions(alpha=2.5),
    validation=models.Validation(holdout=0.2),
)
version = call("get_model", "ridge")
assert (version.options["alpha"], version.metrics.test.rows) == (2.5, dataset.rows // 5)
assert {solver.name for solver in call("list_solvers")} == {solver.value for solver in models.Solver}
assert call("get_job", job.id).version == 1
assert job.id in [item.id for item in call("list_jobs", status=models.JobStatus.SUCCEEDED).items]
crawling = models.SolverOptions(learning_rate=1e-9, max_iterations=10**7)
endless = models.FitRequest("slow", "prices", "price", solver=models.Solver.GRADIENT_DESCENT, options=crawling)
assert call("cancel_job", call("fit_model", body=endless).id).status is models.JobStatus.CANCELLED
assert call("refit_model", "ridge", wait=60).version == 2
assert call("refit_model", "ridge", body=models.RefitRequest(promote=False), wait=60).promoted is False
assert call("evaluate_model", "ridge", body=models.EvaluationRequest("prices")).rows == dataset.rows
fit("stores", sales, "sold", features=["temperature"], group_by=["store"])
fit("busy", sales, "busy", features=["temperature"])
fit("daily", sales, "sold", features=["temperature"], time="date", group_by=["store"])
fit(
    "alone",
    call("upload_dataset", body=table("date,heat,price", *map(",".join, days))),
    "price",
    time="date",
    features=[],
)
fit("pooled", sales, "sold", features=["temperature"], group_by=["store"], pool=True)
fit("curves", dataset, "price", solver=models.Solver.ADDITIVE)
for name in ("stores", "busy", "daily", "alone", "pooled", "curves"):
    assert call("get_model", name).name == name

# Versions
line = models.ImportRequest(name="line", target="y", intercept=1, coefficients=models.Slopes.from_dict({"x": 2}))
assert [call("import_model", body=line).version for _ in range(3)] == [1, 2, 3]
assert "line" in [item.name for item in call("list_models").items]
assert call("set_alias", "line", "staging", body=models.AliasTarget(1)).version == 1
assert call("list_alias_changes", "line").items[0].alias == "staging"
call("delete_alias", "line", "staging")
call("delete_model", "line@1")
assert call("delete_old_versions", "line", keep=1).deleted == 1
assert [item.version for item in call("list_versions", "line").items] == [3]
call("import_model", body=models.ImportRequest.from_dict(line.to_dict() | {"name": "spare"}))
news = ("temperature,price", "20,30.5", "21,33")
assert call("add_actuals", "ridge", body=table(*news)).rows == 2
assert call("get_performance", "ridge").recent.rows == 2
assert call("add_observations", "stock", body=table(*news), promote=False, force=True, wait=60).promoted is False

# What a model learned
assert [item.term for item in call("list_coefficients", "stock").items][1:] == ["temperature"]
south = models.ListCoefficientsGroup.from_dict({"store": "south"})
assert {item.group["store"] for item in call("list_coefficients", "stores", group=south).items} == {"south"}
assert call("list_groups", "stores").total == 2
assert call("get_diagnostics", "stock").rows == dataset.rows
assert call("get_anova", "stock").items[0].p_value < 1e-40
(slope,) = call("get_effects", "stock").items
warmer = models.ScenarioRequest(set_=values(temperature=31), versus=values(temperature=30))
assert abs(call("compare_scenarios", "stock", body=warmer).items[0].estimate - slope.estimate) < 1e-9
assert call("compare_scenarios", "stores", body=models.ScenarioRequest(versus="actual", by=["store"])).items[0].group
assert call("solve_for", "line", body=models.SolveRequest(for_="x", target=7)).estimate == 3
assert call("list_backtest", "daily").items[0].group["store"] == "north"
assert call("list_backtest", "alone").items[0].step == 1
assert b"CASE" in call("export_model", "line", format_=models.ExportModelFormat.SQL).payload.read()
assert json.load(call("export_model", "stock", format_=models.ExportModelFormat.JSON).payload)["name"] == "stock"
picture = call("plot_model", "stock", models.PlotModelPlot.FIT, format_=models.PlotModelFormat.PNG)
assert picture.payload.read(4) == b"\x89PNG"
assert b"<svg" in call("plot_performance", "ridge").payload.read()

# Predictions, with and without each field that an answer may leave out
assert call("predict_one", model="line", features=models.PredictOneFeatures.from_dict({"x": "3"})).predictions == [7]
arrays = models.PredictRequest(model="line", columns=["x"], rows=[[3], [4]], explain=True)
assert [row["x"] for row in call("predict", body=arrays).contributions] == [6, 8]
hot = rows({"temperature": 31, "store": "north"})
assert call("predict", body=models.PredictRequest(model="busy", rows=hot)).probabilities[0]["true"] > 0.5
assert len(call("predict", body=models.PredictRequest(model="daily", rows=hot)).times) == 1
assert call("predict_batch", model="line", body=table("x", "3")).payload.read().splitlines()[1].startswith(b"3,7")
assert len(call("forecast_by_query", model="alone", horizon=3).predictions) == 3
assert call("forecast_by_query", model="alone", horizon=3, total=True, explain=True).totals[0].lower > 0
assert len(call("forecast", model="daily", body=table("temperature,store", "31,north", "28,north")).times) == 2
bounded = call("forecast", body=models.ForecastRequest(model="daily", rows=hot, interval=models.Interval.PREDICTION))
assert bounded.groups[0]["store"] == "north"
assert bounded.lower[0] < bounded.predictions[0] < bounded.upper[0]

# The inference protocol
inputs = models.InferenceRequest([models.Tensor(name="x", datatype=models.Datatype.FP64, shape=[1], data=[3])])
assert call("infer", "line", body=inputs).outputs[0].data == [7]
assert call("infer_version", "line", "3", body=inputs).model_version == "3"
assert call("model_metadata", "busy").classes == ["false", "true"]
assert call("version_metadata", "line", "3").inputs[0].name == "x"
assert call("model_ready", "line").ready
assert call("version_ready", "line", "3").ready
assert call("server_metadata").name == "fitline"
assert call("server_live").live
assert call("server_ready").ready

# Operations and refusals
assert call("get_liveness").status == call("get_readiness").status
assert "fitline_" in call("get_metrics")
assert attempt("get_model", "nothing").code == "model_not_found"
assert "nothing" in attempt("model_metadata", "nothing").error
stranger = AuthenticatedClient(str(client.get_httpx_client().base_url), token="wrong")
assert attempt("get_model", "stock", client=stranger).status == 401

parquet = call("predict_batch", model="line", body=table("x", "3"), output=models.PredictBatchOutput.PARQUET)
(warehouse / "scored.parquet").write_bytes(parquet.payload.read())
registered = call("register_dataset", body=models.RegistrationRequest(str(warehouse / "scored.parquet")))
assert registered.rows == 1
call("delete_dataset", registered.id)

record.write_text(json.dumps(answers))
