"""Fits and backtests a formula with `time`: its lags become columns, and the rest is an ordinary regression."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.errors import Invalid, Notice, quoted
from service.features import lags
from service.features.encoder import Encoder
from service.features.faults import refuse_first
from service.features.schema import Feature, InputSchema
from service.features.transforms import Expression
from service.model.fitted import FittedModel
from service.model.groups.results import Groups
from service.model.groups.stack import with_every_level
from service.model.linear import Linear
from service.model.series.regression import LaggedRegression, levels_in
from service.model.series.timeline import Steps, Timeline
from service.numerics.arrays import Array
from service.numerics.timeseries.panel import ranges
from service.training.assembly import finish
from service.training.groups.keys import find_groups
from service.training.groups.learn import GroupedFit
from service.training.passes import LocalPasses, Passes
from service.training.resolve import Plan
from service.training.rows import BLOCK_CELLS
from service.training.series.backtest import LEVEL, OneStep, folds_for
from service.training.series.ordering import Ordered, check_cells
from service.training.series.result import SeriesFit, too_few_rows
from service.training.series.tables import Cells, table_of
from service.training.solved import solve

_SERIES = "(series)"


@dataclass(frozen=True)
class LaggedColumns:
    """A regression's columns at every step of a timeline, the target's last."""

    features: tuple[Feature, ...]
    made: tuple[Expression, ...]
    steps: Steps
    values: Array

    @staticmethod
    def of(made: dict[str, Expression], schema: InputSchema, ordered: Ordered) -> "LaggedColumns":
        expressions, timeline = tuple(made.values()), ordered.timeline
        reach = max(1, *map(lags.reach, expressions))
        steps = timeline.steps(reach)
        count = len(steps.ticks)
        columns = dict(
            zip(timeline.names, np.pad(steps.columns, [(0, 0), (reach, 0)], constant_values=np.nan), strict=True)
        )
        values = np.array([lags.evaluate(e, columns, count, partial(_undefined, ordered, steps)) for e in expressions])
        # The first steps of a series would reach back into the one before.
        values[
            :, ranges(steps.starts, np.minimum(steps.starts + max(map(lags.reach, expressions)), steps.stops))[0]
        ] = np.nan
        pairs = zip(made, levels_in(schema, expressions), strict=True)
        features = tuple(Feature(name, "category" if levels else "number", levels) for name, levels in pairs)
        return LaggedColumns(features, expressions, steps, values)

    @property
    def complete(self) -> Array:
        return np.asarray(~np.isnan(self.values).any(axis=0))

    def cells(self, positions: Array) -> dict[str, Cells]:
        return {f.name: Cells.of(f, values) for f, values in zip(self.features, self.values[:, positions], strict=True)}


def _undefined(ordered: Ordered, steps: Steps, expression: Expression, bad: Array) -> None:
    """Of a part that reads one step. Across the start of a series it may be undefined for no row's fault."""
    positions = np.flatnonzero(bad) + len(steps.ticks) - len(bad)
    series = np.searchsorted(steps.stops, positions, "right")
    for position in positions[positions - steps.starts[series] >= lags.reach(expression)][:1]:
        row = min(int(np.searchsorted(steps.positions, position)), len(ordered.rows) - 1)
        names, values = ordered.timeline.names, steps.columns[:, position]
        given = " and ".join(
            f"{quoted(name)} is {values[names.index(name)]:.15g}" for name in lags.current_columns(expression)
        )
        detail = f"{quoted(expression.text)} has no finite value{' where ' if given else ''}{given}."
        raise Invalid("invalid_value", f"{ordered.place(row)}: {detail}")


@dataclass(frozen=True)
class _Regression:
    """A formula's plain plan and its columns, to be fitted on any of the steps."""

    plan: Plan
    columns: LaggedColumns
    timeline: Timeline
    series: Array
    """Of each step."""

    def fit(self, positions: Array) -> tuple[FittedModel, LaggedRegression]:
        cells, passes, series = self.columns.cells(positions), LocalPasses(), self.series[positions]
        if self.plan.request.group_by:
            table = table_of(cells | {_SERIES: Cells("number", series.astype(np.float64))})
            model = GroupedFit(self.plan, find_groups([_SERIES], table, passes, self.plan.limits), table, passes).run()
            encoder, coefficients = self._from_groups(model)
        else:
            model = finish(solve(self.plan, table_of(cells), passes))
            assert isinstance(model.estimator, Linear)
            encoder, coefficients = model.encoder, model.estimator.coefficients[None]
            too_few_rows(np.array([len(positions)]), encoder.width + encoder.spec.intercept)
        levels, values = tuple(f.levels for f in self.columns.features[:-1]), self.columns.values[:, positions]
        found = LaggedRegression(encoder, self.columns.made, self.timeline.names, levels, coefficients, np.zeros(0))
        seen, squares = np.zeros(coefficients.shape, bool), np.zeros(len(coefficients))
        for rows in np.array_split(np.arange(len(series)), len(series) * encoder.width // BLOCK_CELLS + 1):
            terms, owners = np.nonzero(found.encoded(values[:-1, rows])[0].design.matrix())
            seen[series[rows[owners]], terms] = True
            errors = values[-1, rows] - found.fitted(values[:-1, rows], series[rows])[0]
            squares += np.bincount(series[rows], errors**2, len(squares))
        sigma = np.sqrt(squares / np.bincount(series, minlength=len(squares)))
        return model, replace(found, coefficients=np.where(seen, coefficients, np.nan), sigma=sigma)

    def _from_groups(self, model: FittedModel) -> tuple[Encoder, Array]:
        """The groups' reported coefficients, as one matrix over terms that are not centred and have every level."""
        assert model.groups
        spec, table = with_every_level(model.spec), model.groups.coefficients
        spec = replace(
            spec,
            variables=tuple(variable._replace(centre=0.0) for variable in spec.variables),
            response=self.plan.spec.response,
            offset=self.plan.spec.offset,
        )
        places = np.array([spec.names.index(name) for name, _ in table.names], np.intp)
        coefficients, series = np.full((len(self.timeline.stops), len(spec.terms)), np.nan), _series_of(model.groups)
        coefficients[series[table.groups]] = 0
        coefficients[series[table.groups], places[table.terms]] = np.nan_to_num(table.figures[0])
        return Encoder(self.plan.schema, spec), coefficients


def _series_of(groups: Groups) -> Array:
    return np.asarray(groups.keys.values[0], np.intp)


def fit_formula(plan: Plan, schema: InputSchema, ordered: Ordered, passes: Passes) -> SeriesFit:
    timeline, (spec, made) = ordered.timeline, lags.without_time(plan.spec)
    check_cells(
        timeline.count_steps(max(map(lags.reach, made.values()))), max(len(made), len(timeline.names)), plan.limits
    )
    columns = LaggedColumns.of(made, schema, ordered)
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

    folds = folds_for(plan.request.validation, complete, steps, needed)
    turns = np.arange(len(folds.series)) - np.searchsorted(folds.series, folds.series)
    figures, count = np.full((3, len(series)), np.nan), int(turns.max(initial=-1)) + 1
    for turn in range(count):
        passes.stage(f"backtest {turn + 1} of {count}", turn / (count + 1))
        own, origins, stops = (part[turns == turn] for part in (folds.series, folds.origins, folds.stops))
        training, testing = (ranges(*ends)[0] for ends in ((steps.starts[own], origins), (origins, stops)))
        # The first rows alone may be too few for the terms. Their fold then goes unscored.
        with suppress(Invalid):
            recurrence = regression.fit(training[complete[training]])[1]
            figures[:, testing] = recurrence.one_step(steps, testing, series[testing], series[testing], LEVEL)
    passes.stage("fitting all rows", count / (count + 1))
    model, recurrence = regression.fit(np.flatnonzero(complete))
    found = SeriesFit(recurrence, OneStep.of(timeline, rows, figures[:, complete]), model.report, failures, None, {})
    return _with_groups(found, model.groups, len(steps.starts)) if model.groups else found


def _with_groups(found: SeriesFit, groups: Groups, count: int) -> SeriesFit:
    """The regression's groups are those series that had rows enough."""
    series, train = _series_of(groups), {name: np.full(count, np.nan) for name in groups.metrics["train"]}
    for name, values in train.items():
        values[series] = groups.metrics["train"][name]
    failures: dict[int, Notice] = {int(series[group]): notice for group, notice in groups.failures.items()}
    found.report.warnings[:] = [notice for notice in found.report.warnings if _SERIES not in notice.message]
    coefficients = replace(groups.coefficients, groups=series[groups.coefficients.groups])
    return replace(found, failures=found.failures | failures, coefficients=coefficients, train=train)
