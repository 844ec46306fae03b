"""The method of a model without groups or time."""

from contextlib import suppress
from dataclasses import dataclass, replace

from service.errors import Invalid
from service.evaluation.splits import ALL_ROWS, Round
from service.evaluation.validate import HeldOut
from service.model.fitted import FittedModel
from service.rows.selection import Selection
from service.training.fit_warnings import of_one_fit
from service.training.methods.base import Fit, Observations
from service.training.methods.regression.assembly import finish
from service.training.methods.regression.blocks import EncodedRows
from service.training.methods.regression.separation import PENALISED, SeparatedLevels, with_light_penalty
from service.training.methods.regression.solved import solve
from service.training.methods.regression.update import updated
from service.training.methods.regression.update_state import fingerprint
from service.training.methods.row_wise import RowWise


@dataclass(frozen=True)
class Regression(RowWise):
    """One fit of the plan's solver on all the rows."""

    def fit(self, rows: Round = ALL_ROWS) -> Fit:
        plan, table = self.plan, rows.marked(self.table)
        try:
            return finish(solve(plan, table, self.passes, rows.training, rows.split))
        except Invalid as error:
            # A round's rows alone may separate a rare level. Without it, that level's held-out rows go unscored.
            if isinstance(error, SeparatedLevels) and rows.testing and plan.request.solver != "auto":
                with suppress(Invalid):
                    return self.fit(replace(rows, training=(*rows.training, error.others)))
            if error.code != "separation" or plan.request.solver != "auto":
                raise
        made = finish(solve(with_light_penalty(plan), table, self.passes, rows.training, rows.split))
        return made.warned(of_one_fit([PENALISED]))

    @staticmethod
    def update(model: FittedModel, new: Observations) -> Fit:
        return updated(model, new)

    def calibrated(self, fit: Fit, held_out: HeldOut) -> Fit:
        return replace(fit, conformal=held_out.conformal([0]).get(0)) if fit.needs_conformal else fit

    def completed(self, fit: Fit, rows: Round) -> Fit:
        """A model that held some rows out has still had most of the table, so sending all of it again is a repeat."""
        if rows.training and fit.update_state:
            selection = Selection.of(self.table.info, fit.encoder.schema, self.plan.request.missing, fit.encoder)
            found = fingerprint(EncodedRows(self.table, self.passes, selection.lenient()))
            fit = replace(fit, update_state=replace(fit.update_state, fingerprints=found[None]))
        return super().completed(fit, rows)
