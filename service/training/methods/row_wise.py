"""What the methods share whose rows stand on their own, so that any of them can be held out."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from service.evaluation.predictions import Predictions
from service.evaluation.splits import Round, Validation, divide
from service.evaluation.validate import HeldOut, held_out_predictions
from service.model.fitted import FittedModel
from service.rows.selection import Selection
from service.tabular.table import Table
from service.training.methods.base import Fit, Method, Trial
from service.training.methods.series.advice import to_forecast
from service.training.report import assemble
from service.training.serial_correlation import about_order, assumes_independence
from service.training.smearing import learn_smearing


@dataclass(frozen=True)
class RowWise(Method):
    """A method whose models predict each row from that row alone."""

    @abstractmethod
    def calibrated(self, fit: Fit, held_out: HeldOut) -> Fit:
        """The fit with conformal intervals from the held-out residuals, where it has no intervals of its own."""

    def selection(self) -> Selection:
        return replace(
            Selection.of(self.table.info, self.plan.schema, self.plan.request.missing), codings=self.plan.codings
        )

    def divide(self, validations: Sequence[Validation], rival: Method) -> list[Round]:
        """The rounds, in which rows are held out within either side's groups, and either side's clusters stay whole."""
        sides, selection = (self, rival), self.selection()
        clusters = [
            each for side in sides if getattr(side.plan.options, "cluster", None) for each in side.plan.codings.clusters
        ]
        selection = replace(selection, codings=replace(selection.codings, clusters=tuple(clusters)))
        grouping = max((side.grouping for side in sides), key=lambda found: bool(found.groups.features))
        return divide(validations, selection, grouping.finder, self.table, self.passes)

    def trial(self, rows: Round) -> Trial:
        fit = self.fit(rows)
        return Trial(fit, self.as_it_is(assemble(fit), self.table, rows))

    def as_it_is(self, model: FittedModel, table: Table, rows: Round) -> Predictions:
        return held_out_predictions(model, table, rows, self.passes, self.plan.schema.target.levels)

    def completed(self, fit: Fit, rows: Round) -> Fit:
        fit = self.calibrated(fit, fit.held_out) if fit.held_out else fit
        if not (fit.encoder.spec.is_plain_target or fit.estimator.keeps_rows or fit.encoder.schema.is_complex):
            model = assemble(replace(fit, held_out=None))
            fit = replace(fit, smearing=learn_smearing(model, rows.marked(self.table), self.passes, rows.training))
        dates = [column.name for column in self.table.info.columns if column.type == "datetime" and not column.problem]
        is_mixed = bool(fit.encoder.spec.smooths) or self.plan.request.pool
        classical = assumes_independence(fit.results.metrics["train"], self.plan.options, is_mixed)
        if dates and classical.any():
            model, table = assemble(replace(fit, held_out=None)), rows.marked(self.table)
            advice = cache(partial(to_forecast, self.plan, self.table))
            return fit.warned(about_order(model, classical, dates, rows.training, table, self.passes, advice))
        return fit
