"""Goes on from the manual's example, with the generated client."""

from io import BytesIO
from pathlib import Path

from example import checked, client, dataset
from fitline_client import AuthenticatedClient, models
from fitline_client.api.analysis import get_diagnostics, get_profile, plot_model
from fitline_client.api.datasets import list_datasets, upload_dataset
from fitline_client.api.inference import infer
from fitline_client.api.models import export_model, fit_model, get_model, import_model, list_solvers
from fitline_client.api.predictions import predict, predict_batch, predict_one
from fitline_client.types import File

table = Path("examples/prices.csv").read_bytes()
form = models.TableFile(File(BytesIO(table), file_name="form.csv"))
assert checked(upload_dataset.sync(client=client, body=form)).rows == dataset.rows
assert dataset.id in [item.id for item in list_datasets.sync(client=client).items]
assert [column.name for column in get_profile.sync(dataset.id, client=client).columns] == [
    column.name for column in dataset.columns
]

ridge = models.FitRequest(
    name="ridge",
    dataset=dataset.id,
    target="price",
    solver=models.Solver.RIDGE,
    options=models.SolverOptions(alpha=2.5),
    validation=models.Validation(holdout=0.2),
)
assert checked(fit_model.sync(client=client, body=ridge, wait=60)).status is models.JobStatus.SUCCEEDED
version = get_model.sync("ridge", client=client)
assert (version.options["alpha"], version.metrics.test.rows) == (2.5, dataset.rows // 5)
assert {solver.name for solver in list_solvers.sync(client=client)} == {solver.value for solver in models.Solver}
assert isinstance(get_diagnostics.sync("stock", client=client), models.ModelDiagnostics)

line = models.ImportRequest(name="line", target="y", intercept=1, coefficients=models.Slopes.from_dict({"x": 2}))
checked(import_model.sync(client=client, body=line))
features = models.PredictOneFeatures.from_dict({"x": "3"})
assert predict_one.sync(client=client, model="line", features=features).predictions == [7]
arrays = models.PredictRequest(model="line", columns=["x"], rows=[[3], [4]], explain=True)
assert [row["x"] for row in predict.sync(client=client, body=arrays).contributions] == [6, 8]
tensor = models.Tensor(name="x", datatype=models.Datatype.FP64, shape=[1], data=[3])
assert infer.sync("line", client=client, body=models.InferenceRequest([tensor])).outputs[0].data == [7]

scored = predict_batch.sync(client=client, model="line", body=File(BytesIO(b"x\n3\n")))
assert scored.payload.read().splitlines()[1].startswith(b"3,7")
assert b"CASE" in export_model.sync("line", client=client, format_=models.ExportModelFormat.SQL).payload.read()
picture = plot_model.sync("stock", models.PlotModelPlot.FIT, client=client, format_=models.PlotModelFormat.PNG)
assert picture.payload.read(4) == b"\x89PNG"

assert get_model.sync("nothing", client=client).code == "model_not_found"
stranger = AuthenticatedClient(str(client.get_httpx_client().base_url), token="wrong")
assert get_model.sync("stock", client=stranger).status == 401
