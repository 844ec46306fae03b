"""Runs each recipe's commands, and holds the figures that it quotes to the server's answers."""

import math
import os
import re
import shutil

import pandas as pd
import pytest

from tests.support.conditions import require
from tests.support.manual import ROOT, STEP, follow

RECIPES = sorted((ROOT / "docs" / "recipes").glob("*.md"))
PYTHON = ROOT / ".venv" / "recipes" / "bin" / "python"
DECIMAL = re.compile(r"\d+\.\d+")


def demand(answers, folder):
    _, forecast = answers
    real = pd.read_csv(folder / "power.csv", index_col="date").loc[forecast["times"]]
    assert list(real.Temperature) == [23.3, 28.9, 17.8, 23.5, 32.8]
    assert list(real.Demand < forecast["lower"]) == [True, True, True, False, False]
    return [f"real demand was {real.Demand.iloc[0]:.1f}"]


def elasticity(answers, folder):
    return [f"{answers[0]['groups']['fitted']} American states"]


def insurance(answers, folder):
    coefficients, *predicted = answers
    rate, mean, median = (answer["predictions"][0] for answer in predicted)
    return [
        f"{1 - math.exp(coefficients['items'][1]['estimate']):.0%} fewer admissions",
        f"{rate:.3f} × {mean:.0f}, or {rate * mean:.0f} dollars",
        f"{1 - median / mean:.0%} lower",
    ]


def experiment(answers, folder):
    model, *effects = answers
    lift, without, _ = (answer["items"][0] for answer in effects)
    blank = pd.read_csv(folder / "incentives.csv")[["any", "got"]].isna().all(axis=1)
    assert blank.sum() > model["rows_dropped"] / 2
    estimate, lower, upper = (round(100 * lift[name]) for name in ("estimate", "lower", "upper"))
    return [
        f"by {estimate} percentage points, with 95% bounds of {lower} and {upper}",
        f"the odds by {math.exp(model['coefficients'][1]['estimate']):.1f}",
        f"from {without['estimate']:.0%} to {without['estimate'] + lift['estimate']:.0%}",
    ]


def churn(answers, folder):
    calls, held_out = pd.read_csv(folder / "calls.csv"), answers[0]["metrics"]["test"]
    assert (calls.prediction == "Yes").equals(calls.probability_Yes > 0.25)
    assert calls.contribution_tenure[0] == pytest.approx(answers[1]["contributions"][0]["tenure"])
    return [
        f"{held_out['auc']:.0%} of such pairs",
        f"{held_out['precision']:.0%} of those flagged",
        f"{held_out['recall']:.0%} of the leavers",
    ]


# The phrases of each page whose figures are worked out from its answers or its data.
DERIVED = {phrases.__name__: phrases for phrases in (demand, elasticity, insurance, experiment, churn)}


@pytest.mark.parametrize("page", RECIPES, ids=lambda page: page.stem)
def test_a_recipe_gives_the_figures_that_it_quotes(page, sqlite_site, tmp_path):
    require(shutil.which("curl"), "curl")
    require(PYTHON.exists(), "the recipes' data, which `make test` installs")
    environment = os.environ | {"PATH": f"{PYTHON.parent}{os.pathsep}{os.environ['PATH']}"}
    text = page.read_text()
    steps = STEP.findall(text)
    answers = follow(steps, sqlite_site.processes[0].port, tmp_path, environment)
    shown_figures = {figure for _, shown in steps for figure in DECIMAL.findall(shown)}

    prose = " ".join(STEP.sub("", text).split())
    for phrase in DERIVED[page.stem](answers, tmp_path):
        assert phrase in prose
        prose = prose.replace(phrase, "")
    assert set(DECIMAL.findall(prose)) <= shown_figures
