import subprocess
import sys
from xml.etree import ElementTree

import numpy as np

from tests.support.client import ok, problem, unique

LINE = {"x": [1, 2, 3, 4], "y": [3, 5, 8, 9]}


def texts(response):
    assert (response.status_code, response.headers["content-type"]) == (200, "image/svg+xml"), response.text
    assert "default-src 'none'" in response.headers["content-security-policy"]
    return [text.text for text in ElementTree.fromstring(response.content).iter("{http://www.w3.org/2000/svg}text")]


def test_a_plot_is_svg_or_png(api):
    path = f"/models/{api.fit(LINE, 'y', solver='gradient_descent')['name']}/plots"
    assert "iteration" in texts(api.get(f"{path}/convergence"))
    png = api.get(f"{path}/cost?format=png")
    assert (png.headers["content-type"], png.content[:4]) == ("image/png", b"\x89PNG")
    assert "'svg' or 'png'" in problem(api.get(f"{path}/fit?format=pdf"), 422)
    assert "'residuals'" in problem(api.get(f"{path}/pie"), 422)
    problem(api.get("/models/nothing/plots/fit"), 404, "model_not_found")


def test_a_plot_that_does_not_apply_names_those_that_do(api):
    detail = problem(api.get(f"/models/{api.fit(LINE, 'y')['name']}/plots/path"), 422, "plot_not_applicable")
    assert "lasso" in detail
    assert detail.endswith("fit, effect, residuals, qq, coefficients, cost.")


def test_dates_are_drawn_as_dates_up_to_the_calendars_end(api):
    for days, tick in ((["2024-01-15", "2024-03-01", "2024-06-20"], "Mar"), (["1900-01-01", "9999-12-31"] * 2, "4001")):
        model = api.fit({"day": days, "y": [1, 4, 2, 8][: len(days)]}, "y")
        assert tick in texts(api.get(f"/models/{model['name']}/plots/fit"))


def test_without_its_rows_a_model_is_drawn_on_a_named_dataset(api):
    fitted, imported, other = api.fit(LINE, "y"), api.import_line(unique(), 2), api.upload(LINE)
    ok(api.delete(f"/datasets/{fitted['dataset']}"), 204)
    for model, cause in ((fitted, "deleted"), (imported, "imported")):
        path = f"/models/{model['name']}/plots"
        detail = problem(api.get(f"{path}/fit"), 404, "training_data_gone")
        assert cause in detail
        assert "`dataset`" in detail
        assert "x" in texts(api.get(f"{path}/coefficients"))
        assert "y by x" in texts(api.get(f"{path}/fit", params={"dataset": other["name"]}))
    unfit = api.upload({"x": [1, 2], "z": [3, 4]})
    assert "'y'" in problem(api.get(f"{path}/qq", params={"dataset": unfit["id"]}), 422, "unknown_column")
    huge = api.upload({"x": [1, 1.7e308], "y": [3, 4]})
    for plot in ("fit", "residuals", "cost"):
        problem(api.get(f"{path}/{plot}", params={"dataset": huge["id"]}), 422, "out_of_range")


def test_the_correlation_map_shows_each_correlation(api):
    columns = LINE | {"$z$": [4, 1, 2, 0], "kind": list("abab")}
    found = texts(api.get(f"/datasets/{api.upload(columns)['id']}/plots/correlation"))
    expected = np.corrcoef([columns[name] for name in ("x", "y", "$z$")])
    assert found[:3] == ["x", "y", "$z$"]
    assert found[6:15] == [f"{value:.2f}".replace("-", "−") for value in expected.ravel()]
    lonely = api.upload({"x": [1, 2], "kind": ["a", "a"]})
    problem(api.get(f"/datasets/{lonely['id']}/plots/correlation"), 422, "plot_not_applicable")


def test_the_api_process_does_not_import_matplotlib():
    check = "import sys, service.api.app; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
