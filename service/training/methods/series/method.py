"""The method of a model with `time`: order the rows, fit each series' equation, and backtest it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from service.copying import copied
from service.errors import Notice, listed
from service.evaluation.backtest import against_naive, one_step_rows
from service.evaluation.evaluate import predict_table
from service.evaluation.predictions import Predicted, Predictions
from service.evaluation.scores import Scores
from service.evaluation.splits import ALL_ROWS, Round, Validation
from service.evaluation.validate import HeldOut
from service.features.encoder import Encoder
from service.features.schema import InputSchema
from service.features.spec import ModelSpec, Variable
from service.model.estimators.series.estimator import Series, with_ranges
from service.model.fitted import FittedModel
from service.rows.grouping import Grouping, with_key_levels
from service.rows.series.ordering import Ordered, about_gaps, arrange
from service.rows.series.reading import read_values, refuse_missing
from service.tabular.table import Table
from service.training.methods.base import Fit, Method, Observations, Trial
from service.training.methods.series.automatic import fit_automatic
from service.training.methods.series.lagged import fit_formula
from service.training.methods.series.new_rows import extended_table
from service.training.report import assemble
from service.training.request import request_of
from service.training.resolve import resolve


@dataclass(frozen=True)
class TimeSeries(Method):
    """An equation for each series. It is always backtested, from origins of its own, and then uses every row."""

    def fit(self, rows: Round = ALL_ROWS) -> Fit:
        return self._backtested[0]

    def divide(self, validations: Sequence[Validation], grouping: Grouping) -> list[Round]:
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
        whole = extended_table(model, new)
        whole = replace(whole, info=model.row_rule.described(whole.info))
        plan = resolve(request_of(model), whole, new.passes, new.limits)
        return _spelled_as(model.schema, TimeSeries(plan, whole, new.passes).fit())

    @cached_property
    def _backtested(self) -> tuple[Fit, Predicted]:
        plan, groups = self.plan, self.grouping.groups
        self.passes.stage("ordering the rows")
        schema, ordered = self._read()
        timeline, count = ordered.timeline, len(groups)
        found = (fit_formula if plan.request.formula else fit_automatic)(plan, schema, ordered, self.passes)
        backtest, tested = one_step_rows(ordered, found.tested, found.figures)
        scores, groups = Scores.of(backtest, count), replace(groups, failures=found.failures)
        dropped, notices = self.table.info.rows - int(np.isfinite(timeline.columns).all(axis=0).sum()), []
        if dropped:
            gappy = listed(f.name for f in schema.columns if (c := self.table.info.find(f.name)) and c.missing)
            message = f"Left out for a missing value in {gappy}: {dropped:,} rows, and any that lag them."
            notices.append(Notice("rows_dropped", message))
        fit = copied(
            found,
            Fit,
            encoder=Encoder(schema, ModelSpec((), (), Variable.of(schema.target))),
            estimator=Series(timeline, found.recurrence, tested, backtest.predicted),
            groups=groups,
            notices=[*notices, *about_gaps(timeline)],
            held_out=HeldOut((), slice(None), scores),
            rows_dropped=dropped,
            time=timeline.axis(),
        )
        return fit.warned(against_naive(scores, ~groups.failed(np.arange(count)), timeline.season)), backtest

    def _read(self) -> tuple[InputSchema, Ordered]:
        request, groups = self.plan.request, self.grouping.groups
        schema = replace(self.plan.schema, features=self.plan.schema.features + groups.features)
        columns = read_values(schema, with_key_levels(self.table, request.group_by))
        if request.missing == "error":
            refuse_missing(schema, columns)
        series = groups.keys.find(columns[len(schema.inputs) : -2], columns.shape[1])
        ordered = arrange(schema, columns, series, request.season)
        return with_ranges(schema, ordered.timeline.columns), ordered


def _spelled_as(before: InputSchema, fit: Fit) -> Fit:
    """The fit with the spellings of the version before: a table in memory has no text to learn them from."""
    pairs = zip(fit.encoder.schema.columns, before.columns, strict=True)
    *features, time, target = (new._replace(spelling=old.spelling) for new, old in pairs)
    schema = InputSchema(tuple(features), target, time=time)
    return replace(fit, encoder=Encoder(schema, fit.encoder.spec), groups=replace(fit.groups, features=schema.keys))
