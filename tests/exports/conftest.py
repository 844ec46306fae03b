"""Synthetic tables, and models of every shape that a formula can take."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

ODD_NAME = 'it\'s "odd" */ -- ; \\ %s :x'
ODD_LEVELS = ["a'); DROP TABLE rows; --", "b\\", '/* "c"', "é\n日本"]


def synthetic_rows(count, seed):
    rng = np.random.default_rng(seed)
    rows = []
    for _ in range(count):
        x, year, flag = float(rng.normal(5, 2)), int(rng.integers(1990, 2025)), bool(rng.integers(2))
        group, odd, seconds = int(rng.integers(3)), int(rng.integers(4)), int(rng.integers(0, 86_400 * 300))
        signal = x + 0.01 * (year - 2005) ** 2 + flag + group * x / 3 + odd + seconds / 1e7
        y = signal + float(rng.normal(0, 2))
        rows.append(
            {
                "x": x,
                "year": year,
                "stamp": 1_700_000_000 + seconds,
                "flag": flag,
                "when": (datetime(2024, 1, 1) + timedelta(seconds=seconds)).isoformat(),
                "group": ["EU", "APAC", "US"][group],
                "code": [4, 6.5, -8][odd % 3],
                "shop": f"shop {rng.integers(15)}",
                ODD_NAME: ODD_LEVELS[odd],
                "prediction": float(rng.normal()),
                "y": y,
                "share": 1 / (1 + 2 ** (12 - y)),
                "won": "won" if y > 12 else "can't",
                "size": ["small", "medium", "large"][(y > 10) + (y > 14)],
            }
        )
    return rows


MIXED = ["x", "flag", "when", "group", "code"]
FITS = {
    "line": {"features": ["x"]},
    "every type": {"features": [*MIXED, "shop"], "categorical": ["code"]},
    "powers of years and timestamps": {"features": ["year", "stamp"], "degree": 6},
    "interactions": {"features": [*MIXED, "year"], "categorical": ["code"], "degree": 2, "interactions": True},
    "no intercept": {"features": ["group", "x", "prediction"], "degree": 3, "interactions": True, "intercept": False},
    "categories alone": {"features": ["group", "shop"]},
    "odd names": {"features": [ODD_NAME, "prediction"], "interactions": True},
    "imputed": {"features": MIXED, "categorical": ["code"], "missing": "impute", "interactions": True},
    "lasso": {"features": ["x", "year", "group"], "degree": 3, "interactions": True, "solver": "lasso"},
    "arithmetic": {"formula": "log(year) ~ log(x + 9):group + I(-x^2/code) + sqrt(abs(x)) + exp(x/9) + offset(x/99)"},
    "splines and waves": {"formula": "sqrt(year) ~ ns(x, df=4)*flag + fourier(when, 30.5, 2) + log2(stamp)"},
    "holidays": {"formula": "y ~ x + holiday(when, 'IN')"},
    "conditions": {
        "formula": "y ~ I(group == 'EU' & x > 5) + I(!flag | shop != 'shop 3'):x + I(code <= 4) + I(code == 6.5)"
        " + I(when >= '2024-06-01' & year != 2000) + pmax(6 - x, 0) + pmin(x, code) + I(x < 4) + C((x > 3) + (x > 7))"
    },
    "only compared": {"formula": "y ~ I(group == 'EU' | year > 2000) + I(!pmin(x, 6) < 4)"},
    "odd levels": {"formula": f"y ~ x + I(`{ODD_NAME}` == 'a''); DROP TABLE rows; --') + I(`{ODD_NAME}` != 'b\\')"},
    "calendar": {"formula": "y ~ month(when) + weekday(when):x + hour(when) + quarter(when) + year(when)"},
    "offset odds": {"formula": "won ~ log10(year) + C(code) + log1p(abs(code)):x + offset(x/3)"},
    "chance": {"formula": "share ~ x + group", "solver": "binomial"},
    "smooths": {"formula": "sqrt(year) ~ s(x) + s(log(stamp), k=5) + group * flag + offset(x/9)"},
    "additive": {"features": [*MIXED, "year", ODD_NAME], "categorical": ["code"], "solver": "additive"},
    "additive classes": {"formula": "won ~ log(x + 9) + group + year + I(shop == 'shop 3')", "solver": "additive"},
    "counts": {"formula": "year ~ x * group + offset(log(stamp))", "solver": "poisson"},
    "two classes": {"target": "won", "features": ["x", "year", "group"], "degree": 2, "solver": "logistic"},
    "three classes": {"target": "size", "features": ["x", "flag", "group"], "solver": "logistic"},
}


class Fitted:
    """Models on one table, each fitted when it is first asked for."""

    def __init__(self, api):
        self.api = api
        rows = synthetic_rows(300, seed=1)
        self.dataset = api.upload({name: [row[name] for row in rows] for name in rows[0]})
        self._models = {}

    def fit(self, target="y", **fields):
        return self.api.fit(self.dataset, None if "formula" in fields else target, **fields)

    def model(self, kind):
        if kind not in self._models:
            self._models[kind] = self.fit(**FITS[kind])
        return self._models[kind]

    def rows(self, model):
        """New rows, with gaps where the model fills them in."""
        rows = [{name: row[name] for name in model["features"]} for row in synthetic_rows(40, seed=2)]
        for row, name in zip(rows, model["imputed"], strict=False):
            row[name] = None
        return rows

    def export(self, model, format, **query):
        path = f"/models/{model['name']}@{model['version']}/export"
        response = self.api.get(path, params={"format": format, **query})
        assert response.status_code == 200, response.text
        return response


@pytest.fixture(scope="session")
def fitted(api):
    return Fitted(api)


@pytest.fixture(params=FITS)
def model(request, fitted):
    return fitted.model(request.param)


@pytest.fixture(scope="session")
def refusing(api):
    """A model, and rows of which it can score only the first."""
    table = {"a": [1, 2, 3, 5, 8, 9], "b": [2, 4, 6, 10, 16, 18], "c": [1, 5, 2, 7, -999, 3], "y": [1, 3, 2, 5, 4, 7]}
    model = api.fit(api.upload(table, missing_values="-999"), None, formula="y ~ a + b + I(1/log(c + 1))")
    rows = [{"a": 2, "b": b, "c": c} for b, c in ((4, 2), (5, 2), (4, 0), (4, -1), (4, -5), (4, -999))]
    assert [api.try_predict(model, [row]).status_code for row in rows] == [200] + [422] * 5
    return model, rows


@pytest.fixture(scope="session", params=["gaussian", "gamma"])
def gappy(request, api):
    """An additive model with pairs and a limit, and rows with gaps, unseen levels and values far out."""
    rng = np.random.default_rng(0)
    (a, b), g, code = rng.uniform(-1, 1, (2, 600)), rng.choice(["p", "q", "r"], 600), rng.integers(3, size=600)
    kept = (a + b > -1) & (a + b < 1)
    y = 3 + 2 * (a + b) + a * b + (g == "q") * a**2 + (code == 1) * b / 3 + rng.uniform(0, 0.1, 600)
    gaps = rng.random((3, 600)) < 0.05
    table = {
        "a": np.where(gaps[0], None, a),
        "b": b,
        "g": np.where(gaps[1], None, g),
        "code": np.where(gaps[2], None, code),
    }
    table = {name: values[kept].tolist() for name, values in (table | {"y": y}).items()}
    model = api.fit(table, "y", solver="additive", categorical=["code"], options={"family": request.param})
    assert sum(smooth["kind"] == "pair" for smooth in model["smooths"]) >= 2
    changes = [{name: None} for name in ("a", "b", "g", "code")] + [
        {"g": "new"},
        {"g": "NA"},
        {"code": 7},
        {"a": 5e-324},
    ]
    changes += [{"a": -1e300, "b": -9}, {"a": 9, "b": 1e300}]
    return model, [{"a": 0.3, "b": -0.2, "g": "q", "code": 1} | change for change in changes]


@pytest.fixture(scope="session")
def zoned(api):
    """A model on New York's clock, and times around both of a year's changes."""
    times = pd.date_range("2023-01-01", "2024-01-01", freq="7h", tz="America/New_York")
    table = {"when": times.map(pd.Timestamp.isoformat), "y": times.hour + 30 * times.day_of_week + times.day_of_year}
    model = api.fit(table, None, formula="y ~ hour(when) + weekday(when) + month(when) + when + fourier(when, 3, 1)")
    days = ("2025-03-09", "2025-11-01", "2025-11-02")
    return model, [f"{day}T{hour:02}:00:00" for day in days for hour in range(9)]
