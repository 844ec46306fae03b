"""Fits and backtests a formula with `time`: its lags become columns, and the rest is an ordinary regression."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.copying import copied
from service.errors import Invalid
from service.features import lags
from service.features.encoder import Encoder
from service.features.faults import refuse_first
from service.features.schema import Feature, InputSchema
from service.features.transforms import Expression, no_finite_value
from service.limits import Limits
from service.model.estimators.series.backtest import Backtest, Folds
from service.model.estimators.series.lagged import LaggedRegression, levels_in
from service.model.estimators.series.timeline import Steps, Timeline
from service.model.groups import GroupKeys, Groups
from service.model.results import GroupWarning
from service.numerics.arrays import Array
from service.numerics.runs import places_in_runs, ranges
from service.numerics.timeseries.errors import Errors
from service.rows.grouping import GroupFinder, Grouping, KeyReader
from service.rows.passes import LocalPasses, Passes
from service.rows.series.limit import check_cells
from service.rows.series.ordering import Ordered
from service.rows.series.tables import Cells, table_of
from service.training.methods.base import Fit
from service.training.methods.by_group.fitting import Learning
from service.training.methods.regression.method import Regression
from service.training.methods.series.equations import SeriesFit, folds_for, horizons_for, too_few_rows
from service.training.report import assemble
from service.training.resolve import Plan

_SERIES = "(series)"
_NOT_STATIONARY = (
    "The equation is not stationary: a shock never dies away, so forecasts far ahead drift or explode. Put the target "
    "under diff(), or leave the formula out."
)


@dataclass(frozen=True)
class LaggedColumns:
    """A regression's columns at every step of a timeline, the target's last."""

    features: tuple[Feature, ...]
    made: tuple[Expression, ...]
    steps: Steps
    values: Array

    @staticmethod
    def of(made: dict[str, Expression], schema: InputSchema, ordered: Ordered, limits: Limits) -> "LaggedColumns":
        expressions, timeline = tuple(made.values()), ordered.timeline
        reach = max(map(lags.reach, expressions))
        check_cells(timeline.count_steps(reach), max(len(made), len(timeline.names)), limits)
        steps = timeline.steps(max(reach, 1))
        count = len(steps.ticks)
        padded = np.pad(steps.columns, [(0, 0), (reach, 0)], constant_values=np.nan)
        columns = dict(zip(timeline.names, padded, strict=True))
        values = np.array([lags.evaluate(e, columns, count, partial(_undefined, ordered, steps)) for e in expressions])
        # The first steps of a series would reach back into the one before.
        values[:, ranges(steps.starts, np.minimum(steps.starts + reach, steps.stops))[0]] = np.nan
        pairs = zip(made, levels_in(schema, expressions), strict=True)
        features = tuple(Feature(name, "category" if levels else "number", levels) for name, levels in pairs)
        return LaggedColumns(features, expressions, steps, values)

    @property
    def complete(self) -> Array:
        return np.asarray(~np.isnan(self.values).any(axis=0))

    def cells(self, positions: Array) -> dict[str, Cells]:
        return {f.name: Cells.of(f, values) for f, values in zip(self.features, self.values[:, positions], strict=True)}


def _undefined(ordered: Ordered, steps: Steps, expression: Expression, bad: Array) -> None:
    """Refuses a step at which an expression has no value. Across the start of a series that is no row's fault."""
    positions = np.flatnonzero(bad) + len(steps.ticks) - len(bad)
    series = np.searchsorted(steps.stops, positions, "right")
    for position in positions[positions - steps.starts[series] >= lags.reach(expression)][:1]:
        row = min(int(np.searchsorted(steps.positions, position)), len(ordered.rows) - 1)
        names, values = ordered.timeline.names, steps.columns[:, position]
        detail = no_finite_value(
            expression, {name: values[names.index(name)] for name in lags.current_columns(expression)}
        )
        raise Invalid("invalid_value", f"{ordered.place(row)}: {detail}")


@dataclass(frozen=True)
class _Regression:
    """A formula's plain plan and its columns, to be fitted on any of the steps."""

    plan: Plan
    columns: LaggedColumns
    timeline: Timeline
    series: Array
    """Of each step."""

    def fit(self, positions: Array) -> tuple[Fit, LaggedRegression]:
        series, passes = Cells("number", self.series[positions].astype(np.float64)), LocalPasses()
        table = table_of(self.columns.cells(positions) | {_SERIES: series})
        count, method = len(self.timeline.stops), Regression(self.plan, table, passes)
        if self.plan.request.group_by:
            # Every series is a group, with or without rows, so that both have the same numbers.
            groups = Groups((Feature(_SERIES, "number", is_key=True),), GroupKeys(np.arange(count, dtype=float)[None]))
            grouping = Grouping(groups, GroupFinder(KeyReader((_SERIES,), (None,)), groups.keys), np.zeros(0), ())
            fit = Learning(self.plan, grouping, method.selection(), table, passes).run()
        else:
            fit = method.fit()
            too_few_rows(np.array([len(positions)]), fit.encoder.width + fit.encoder.spec.intercept)
        model = assemble(replace(fit, update_state=None, history=None, path=None))
        levels = tuple(feature.levels for feature in self.columns.features[:-1])
        sigma = model.results.metrics["train"]["rmse"]
        found = LaggedRegression(model, self.columns.made, self.timeline.names, levels, sigma)
        return fit, replace(found, errors=self._errors(found, positions))

    def _errors(self, found: LaggedRegression, positions: Array) -> Errors:
        values, series, steps = self.columns.values[:, positions], self.series[positions], self.columns.steps
        table = found.regression.results.coefficients
        parameters = np.bincount(table.groups[np.nan_to_num(table.figures[0]) != 0], minlength=len(found.sigma))
        with np.errstate(all="ignore"):
            residuals = values[-1] - found.fitted(values[:-1], series)[0]
            levels = found.levels_fitted({self.timeline.names[-1]: steps.columns[-1, positions]}, len(positions))
            known = np.isfinite(residuals)
            return Errors.of(residuals[known], (levels - residuals)[known], series[known], parameters)


def fit_formula(plan: Plan, schema: InputSchema, ordered: Ordered, passes: Passes) -> SeriesFit:
    timeline, (spec, made) = ordered.timeline, lags.without_time(plan.spec)
    columns = LaggedColumns.of(made, schema, ordered, plan.limits)
    steps, complete = columns.steps, columns.complete
    series = ranges(steps.starts, steps.stops)[1]
    needed = spec.count_terms() + spec.intercept + 1
    failures = too_few_rows(np.bincount(series[complete], minlength=len(steps.starts)), needed)
    complete &= ~np.isin(series, list(failures))
    plain = replace(plan, schema=InputSchema(columns.features[:-1], columns.features[-1]), spec=spec)
    rows = np.searchsorted(steps.positions, np.flatnonzero(complete))
    faults = Encoder(plain.schema, spec).variables(columns.values[:-1, complete], len(rows)).faults
    refuse_first(faults, lambda row: ordered.place(rows[row]))
    regression = _Regression(plain, columns, timeline, series)

    folds = folds_for(plan.request, complete, steps, needed)
    turns = places_in_runs(folds.series)
    tried, count = [], int(turns.max(initial=-1)) + 1
    for turn in range(count):
        passes.stage(f"backtest {turn + 1} of {count}", turn / (count + 1))
        own, origins, stops = (part[turns == turn] for part in folds)
        training = ranges(steps.starts[own], origins)[0]
        # The first rows alone may be too few for the terms. Their fold then goes unscored.
        with suppress(Invalid):
            recurrence = regression.fit(training[complete[training]])[1]
            tried.append(Folds(recurrence, own, *np.searchsorted(steps.positions, [origins, stops])))
    passes.stage("fitting all rows", count / (count + 1))
    fit, recurrence = regression.fit(np.flatnonzero(complete))
    with np.errstate(all="ignore"):
        explosive = np.flatnonzero(recurrence.explodes(steps))
    fit = fit.warned([GroupWarning("not_stationary", _NOT_STATIONARY, explosive)] if len(explosive) else [])
    return copied(
        fit,
        SeriesFit,
        recurrence=recurrence,
        backtest=Backtest(tuple(tried), horizons_for(plan.request, timeline)),
        failures=fit.groups.failures | failures,
    )
