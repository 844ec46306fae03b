"""The verdict on a version, as callers read it. Its reason says only what its figures bear out."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

from pydantic import BaseModel, Field

from service.monitoring.figures import Figures
from service.monitoring.monitor import DriftMonitor, Expected
from service.numerics.drift import CALM_ROWS

_NAMED_GROUPS = 10
# An error has grown, in words, only if its figure is larger by this factor.
_CLEARLY = 1.1
_CAUSES = {
    "unknown_category": "have a level that the model lacks",
    "unknown_group": "are of a group that the model lacks",
    "missing_value": "lack a value that the model needs, or are of a group that it lacks",
    "not_estimable": "are not estimable",
}
_PASSING = f"The alarm ends after {CALM_ROWS} to {3 * CALM_ROWS} rows that look as expected."


class WorstGroup(BaseModel):
    group: dict[str, Any] = Field(examples=[{"store": "a"}])
    rows: int
    rmse: float | None
    bias: float | None
    log_loss: float | None
    ratio: float = Field(description="The group's error over what its own fit led one to expect.")


class Verdict(BaseModel):
    """Recent error beside what the fit led one to expect."""

    recent: Figures | None = Field(description="The latest records since the fit, as far back as makes 100 rows.")
    expected_rmse: float | None
    expected_log_loss: float | None
    expected_accuracy: float | None
    stale: bool
    reason: str = Field(description="The verdict in words.")
    worst_groups: list[WorstGroup] = Field(description="The groups that do clearly worse than expected, worst first.")


def verdict(monitor: DriftMonitor, fewest_rows: int = 1) -> Verdict:
    """Figures of fewer than `fewest_rows` rows are left out."""
    sums, expected = reduce(add, monitor.blocks) if monitor.blocks else None, monitor.expected
    if sums and expected.rmse is None:
        expected = replace(expected, rmse=sums.root_mean(sums.expected_squares))
    recent = sums.figures().of_at_least(fewest_rows) if sums else None
    # Among many groups, some always look bad by chance.
    worst = [group for group in monitor.groups if monitor.surprise(group) > 3.5 and group.sums.rows >= fewest_rows]
    return Verdict(
        recent=recent,
        expected_rmse=expected.rmse,
        expected_log_loss=expected.log_loss,
        expected_accuracy=expected.accuracy,
        stale=monitor.stale,
        reason=" ".join(_reason(monitor, recent, expected)),
        worst_groups=[
            WorstGroup(group=group.key, ratio=monitor.ratio(group), **dict(group.sums.figures()))
            for group in worst[:_NAMED_GROUPS]
        ],
    )


def _reason(monitor: DriftMonitor, recent: Figures | None, expected: Expected) -> Iterator[str]:
    if recent is None:
        yield "No new rows have been scored since the fit. Send some to /actuals or /observations."
        return
    growth, comparison = _compared(recent, expected)
    if monitor.misses_rows:
        unscored = monitor.unscored
        cause = max(unscored.causes, key=unscored.causes.__getitem__)
        why = _CAUSES.get(cause, "have no finite prediction")
        yield f"{unscored.count:,.0f} of the last {unscored.rows:,.0f} rows could not be scored: most {why}."
    elif not monitor.stale:
        if monitor.loss_test.baseline is None:
            yield "The fit does not say what error to expect, so its first new rows are setting that."
        elif growth and growth > 1.5:
            yield f"{comparison} That rests on too few rows, or too few large errors, to show a change."
        else:
            yield "Errors are not clearly larger than the fit led one to expect."
        return
    if signs := list(_signs(monitor, recent, growth)):
        yield from [*signs, *[comparison] * (growth is None or growth > _CLEARLY), *_symptoms(recent)]
    elif monitor.stale and not monitor.misses_rows:
        yield f"A run of recent rows did not look as the fit led one to expect of such rows. {_PASSING}"
    yield "Refit it on recent data."


def _signs(monitor: DriftMonitor, recent: Figures, growth: float | None) -> Iterator[str]:
    """What the alarms say, as far as the recent figures show it too: an alarm outlasts its cause."""
    grown, test = monitor.loss_test.alarmed and (growth is None or growth > _CLEARLY), monitor.calibration_test
    if grown:
        yield "Errors have grown beyond what the fit led one to expect."
    elif test.alarmed:
        happened, chance = (f"{some[-recent.rows :].mean():.0%}" for some in (test.events, test.chances))
        if happened != chance:
            yield f"{happened} of the latest rows {monitor.event}, where the model expected {chance}."
    if recent.bias and recent.rmse:
        leans = (lean := monitor.bias_test) and lean.alarmed and lean.is_above == (recent.bias > 0)
        leans = leans and abs(recent.bias) > 2 * recent.rmse / recent.rows**0.5
        if leans or ((grown or test.alarmed) and abs(recent.bias) > recent.rmse / 3):
            yield f"Predictions are too {'low' if recent.bias > 0 else 'high'}, by {abs(recent.bias):.3g} on average."


def _compared(recent: Figures, expected: Expected) -> tuple[float | None, str]:
    """The recent error over the expected one, if both are known, and the two in words."""
    figures = [
        ("RMSE", recent.rmse, expected.rmse),
        ("log loss", recent.log_loss, expected.log_loss),
        ("accuracy", recent.accuracy, expected.accuracy),
    ]
    name, found, usual = next((figure for figure in figures if figure[1] is not None), figures[0])
    if found is None:
        return None, f"The figures of the last {recent.rows:,} rows are not given."
    sentence = f"Over the last {recent.rows:,} rows the {name} is {found:.3g}"
    if usual is None:
        return None, f"{sentence}."
    errors = (1 - found, 1 - usual) if name == "accuracy" else (found, usual)
    return errors[0] / max(errors[1], 1e-300), f"{sentence}, against {usual:.3g}."


def _symptoms(recent: Figures) -> Iterator[str]:
    if recent.coverage is not None and recent.coverage < 0.9:
        yield f"The 95% intervals held {recent.coverage:.0%} of the rows."
    if (recent.out_of_range or 0) > 0.25:
        yield f"{recent.out_of_range:.0%} of the rows lie outside the training range."
