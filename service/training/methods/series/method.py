"""The method of a model with `time`: order the rows, fit each series' equation, and backtest it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from service.copying import copied
from service.errors import Invalid, Notice, listed
from service.evaluation.backtest import OverHorizon, one_step_rows
from service.evaluation.evaluate import predict_table
from service.evaluation.predictions import Predicted, Predictions
from service.evaluation.scores import Scores
from service.evaluation.splits import ALL_ROWS, Round, Validation
from service.evaluation.validate import HeldOut
from service.features.encoder import Encoder
from service.features.schema import Feature, InputSchema
from service.features.spec import ModelSpec, Variable
from service.limits import Limits
from service.model.estimators.series.estimator import Series, series_of, with_ranges
from service.model.fitted import FittedModel
from service.model.groups import Groups
from service.numerics.calendars.calendar import named_step
from service.rows.grouping import find_groups
from service.rows.passes import Passes
from service.rows.series.advice import for_repeats
from service.rows.series.limit import about_cells
from service.rows.series.notices import about_clock, about_gaps, about_odd_rows, about_pauses
from service.rows.series.ordering import Layout, Ordered, RepeatedTime, arrange, arrange_steps
from service.rows.series.reading import read_values, refuse_missing
from service.rows.series.transactions import find_bins, summed
from service.tabular.table import Table
from service.training.methods.base import Fit, Method, Observations, Trial
from service.training.methods.series.automatic import fit_automatic
from service.training.methods.series.lagged import fit_formula
from service.training.methods.series.new_rows import Extended, caught_up, extended_table
from service.training.methods.series.request import derived_for
from service.training.report import assemble
from service.training.request import request_of
from service.training.resolve import resolve


@dataclass(frozen=True)
class TimeSeries(Method):
    """An equation for each series. It is always backtested, from origins of its own, and then uses every row."""

    extended: Extended | None = None
    """In an update, what is known of the table beyond its rows."""

    def fit(self, rows: Round = ALL_ROWS) -> Fit:
        return self._backtested[0]

    def divide(self, validations: Sequence[Validation], rival: Method) -> list[Round]:
        return [ALL_ROWS]

    def trial(self, rows: Round) -> Trial:
        fit, backtest = self._backtested
        return Trial(fit, Predictions.held(assemble(fit), backtest))

    def as_it_is(self, model: FittedModel, table: Table, rows: Round) -> Predictions:
        return predict_table(model, table, self.passes, self.plan.limits)

    @staticmethod
    def takes_updates(model: FittedModel) -> bool:
        return True

    @staticmethod
    def update(model: FittedModel, new: Observations) -> Fit:
        """The model's own rows and the new ones are fitted as its request asks."""
        return TimeSeries._fit_extended(model, extended_table(model, new), new.passes, new.limits)

    def with_later_rows(self, fit: Fit, request: dict[str, Any], earlier: FittedModel) -> Fit | None:
        model = assemble(fit, request, self.plan.request.formula)
        if (whole := caught_up(model, earlier)) is None:
            return None
        longer = self._fit_extended(model, whole, self.passes, self.plan.limits)
        compared = longer.held_out and fit.held_out and replace(fit.held_out, scores=longer.held_out.scores)
        return replace(longer, held_out=compared, row_rule=fit.row_rule, rows_excluded=fit.rows_excluded)

    @staticmethod
    def _fit_extended(model: FittedModel, whole: Extended, passes: Passes, limits: Limits) -> Fit:
        request, timeline = request_of(model, whole.table.info), series_of(model).timeline
        # The table has the time in one column, and counts that are summed already.
        target = None if request.formula else model.target.name
        request = request.model_copy(update={"time": timeline.names[-2], "target": target, "aggregate": None})
        table = replace(whole.table, info=model.row_rule.described(whole.table.info))
        plan = resolve(request, table, passes, limits)
        return _following(model, TimeSeries(plan, table, passes, whole).fit())

    @cached_property
    def _backtested(self) -> tuple[Fit, Predicted]:
        plan = self.plan
        self.passes.stage("ordering the rows")
        schema, groups, ordered, dropped = self._read()
        timeline, count = ordered.timeline, len(groups)
        found = (fit_formula if plan.request.formula else fit_automatic)(plan, schema, ordered, self.passes)
        tested = found.backtest.one_step(timeline)
        backtest = one_step_rows(timeline, tested.rows, tested.figures)
        backtest = replace(backtest, positions=ordered.rows[backtest.positions])
        ahead = OverHorizon.of(timeline, found.backtest, plan.limits)
        scores, groups = Scores.of(backtest, count), replace(groups, failures=found.failures)
        fit = copied(
            found,
            Fit,
            encoder=Encoder(schema, ModelSpec((), (), Variable.of(schema.target))),
            estimator=Series(timeline, found.recurrence, found.backtest),
            groups=groups,
            notices=list(self._about_rows(schema, groups, ordered, dropped)),
            held_out=HeldOut((), slice(None), scores),
            rows_dropped=dropped + (0 if timeline.aggregation else sum(map(len, ordered.odd.values()))),
            time=timeline.axis(),
            horizon=ahead.metrics(),
        )
        return fit.warned(ahead.against_naive(scores, ~groups.failed(np.arange(count)))), backtest

    def _about_rows(self, schema: InputSchema, groups: Groups, ordered: Ordered, dropped: int) -> Iterator[Notice]:
        timeline, info = ordered.timeline, self.table.info
        yield from self.extended.notices if self.extended else ()
        if dropped:
            gappy = listed(f.name for f in schema.columns if (column := info.find(f.name)) and column.missing)
            message = f"Left out for a missing value in {gappy}: {dropped:,} of the rows, and any that lag those."
            yield Notice("rows_dropped", message)
        yield from about_odd_rows(ordered, self.extended.given if self.extended else info.rows, groups.where)
        yield from about_clock(timeline)
        yield from about_cells(timeline, self.plan.request.window, self.plan.limits)
        yield from about_gaps(timeline)
        yield from about_pauses(timeline)

    def _read(self) -> tuple[InputSchema, Groups, Ordered, int]:
        """The one way from a table to a timeline. With it come its schema, groups and count of incomplete rows."""
        request, limits, derived = self.plan.request, self.plan.limits, derived_for(self.plan.request)
        source, groups = derived.applied(self.table), self.grouping.groups
        schema = replace(self.plan.schema, features=self.plan.schema.features + groups.features)
        layout = Layout(request.season, named_step(request.step or ""), request.window, derived.time_parts)
        aggregation = self.extended and self.extended.aggregation
        if how := aggregation.how if aggregation else request.aggregate:
            bins = aggregation.bins if aggregation else find_bins(schema.columns[-2], source, layout.step)
            steps = summed(schema, source, how, bins, limits, request.window)
            groups = find_groups(request.group_by, table := steps.table, self.passes, limits).groups
            schema = replace(schema, features=schema.inputs + _as_declared(groups.features, schema.keys))
            groups, rows = replace(groups, features=schema.keys), read_values(schema, groups, table)
            ordered = arrange_steps(schema, rows, len(groups), layout, aggregation or steps.aggregation, limits)
            dropped = 0 if aggregation else steps.dropped
        else:
            try:
                ordered = arrange(schema, read_values(schema, groups, source), len(groups), layout)
            except RepeatedTime as error:
                time, taken = source.info.column(schema.columns[-2].name), [schema.target.name, *derived.time_parts]
                cures = for_repeats(source, time, error.times, request.group_by, taken)
                raise Invalid(error.code, f"{error.detail} {cures}") from None
            dropped = source.info.rows - int(np.isfinite(ordered.timeline.columns).all(axis=0).sum()) - ordered.unused
        if request.missing == "error" and not aggregation:
            refuse_missing(schema, source, ordered.timeline.end)
        return with_ranges(schema, ordered.timeline.columns), groups, ordered, max(dropped, 0)


def _as_declared(features: Sequence[Feature], before: Sequence[Feature]) -> tuple[Feature, ...]:
    """The features with the spellings that they had before: a table in memory has no text to learn them from."""
    return tuple(
        new._replace(spelling=old.spelling and replace(old.spelling, timezone=new.timezone))
        for new, old in zip(features, before, strict=True)
    )


def _following(model: FittedModel, fit: Fit) -> Fit:
    """The fit as the model's next version, which reads later tables as the model does."""
    *features, time, target = _as_declared(fit.encoder.schema.columns, model.schema.columns)
    schema, series = InputSchema(tuple(features), target, time=time), cast(Series, fit.estimator)
    return replace(
        fit,
        encoder=Encoder(schema, fit.encoder.spec),
        estimator=replace(series, timeline=replace(series.timeline, time_parts=series_of(model).timeline.time_parts)),
        groups=replace(fit.groups, features=schema.keys),
    )
