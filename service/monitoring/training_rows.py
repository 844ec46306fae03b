"""Starts a monitor from the rows that its version was fitted on: which they are, and what their errors are like."""

import math
from dataclasses import replace

import numpy as np

from service.limits import Limits
from service.model.fitted import FittedModel
from service.monitoring.expectation import start_monitor
from service.monitoring.monitor import DriftMonitor
from service.monitoring.scoring import Tested, tally
from service.monitoring.sources import RowSource
from service.numerics.drift import LONGEST_WINDOW, Baseline, BiasTest
from service.numerics.error_pattern import FEWEST_ERRORS, ErrorPattern, variance_inflation
from service.rows.passes import Passes
from service.tabular.schema import TableInfo
from service.tabular.table import Table

# The loss test's thresholds allow for this much more scatter than errors have.
_CAUTION = 1.25
_MOST_OPTIMISM = 3


def first_monitor(
    model: FittedModel, first_rows: TableInfo, training: Table | None, passes: Passes, limits: Limits
) -> DriftMonitor:
    """The monitor of a version that gets its first new rows. A time series needs no `training` table."""
    monitor, source = start_monitor(model, first_rows), RowSource.of(model, passes, limits)
    if (own := source.own(training)) is None:
        return monitor
    monitor = replace(monitor, seen=own.seen)
    if (found := tally(source, monitor, own.predictions, 1)) is None:
        return monitor
    orders = [tested := found.tested]
    if own.times:  # They may be the rows' times, or birthdays.
        orders.append(tested.take(np.lexsort((tested.positions, own.times(tested.positions)))))
    assumed_normal = source.in_time or bool(model.estimator.family and not monitor.by_group_spread)
    # Errors may follow each other within groups whose rows take turns, as far as a window holds several of each.
    in_turn = orders[-1].take(orders[-1].groups.argsort(stable=True))
    limited = [*((rows, math.inf) for rows in orders), (in_turn, max(LONGEST_WINDOW / len(model.groups), 1))]
    informed = (_informed(model, monitor, rows, assumed_normal, most) for rows, most in limited)
    return max(informed, key=lambda each: each.inflation)


def _informed(
    model: FittedModel, monitor: DriftMonitor, tested: Tested, assumed_normal: bool, most_inflation: float
) -> DriftMonitor:
    errors = tested.events - tested.chances if model.classes else tested.losses
    errors, baseline = errors[np.abs(errors) < 1e150], monitor.loss_test.baseline
    if len(errors) < FEWEST_ERRORS or not errors.any():
        return monitor
    monitor = replace(monitor, inflation=min(variance_inflation(errors), most_inflation))
    if model.classes or baseline is None or model.report.metrics.train is None:
        return monitor
    sizes = np.abs(errors)
    if assumed_normal:  # Which the errors of counts are not.
        rows, terms = (
            model.report.metrics.train.rows,
            int(np.count_nonzero(np.nan_to_num(model.results.coefficients.figures[0]))),
        )
        grown = math.sqrt((rows + terms) / max(rows - terms, rows / 2))
        baseline = Baseline.of_sample(sizes * grown)
        # The size of skewed errors rests on the few that are large.
        caution = _CAUTION + ErrorPattern.of(errors, 1).skew ** 2 / 3
        baseline = replace(baseline, rows=baseline.rows / grown**2, dispersion=caution * baseline.dispersion)
    # Errors that follow each other show less of their spread in a fit, and leave its level in more doubt.
    share = min((monitor.inflation - 1) / len(errors), 0.5)
    wider = math.sqrt((1 + 2 * share) / (1 - share))
    baseline = replace(baseline, mean=baseline.mean * wider, cap=baseline.cap * wider)
    optimism = max(baseline.mean / np.minimum(sizes, baseline.cap).mean(), 1)
    return replace(
        monitor,
        loss_test=replace(monitor.loss_test, baseline=baseline),
        # A fit that all but repeats its rows, as knn can, says nothing of the errors' shape.
        bias_test=BiasTest(ErrorPattern.of(errors, float(optimism))) if optimism < _MOST_OPTIMISM else None,
    )
